"""The verdicts of a trial of triggers, as lines."""

from collections.abc import Collection, Iterator, Mapping

from torchmatrix.corpus.measuring.triggers import Verdict


def verdict_lines(
    verdicts: Mapping[str, Verdict],
    causes: Collection[str],
    *,
    words: bool = False,
    elsewhere: bool = False,
) -> Iterator[str]:
    for cause, verdict in verdicts.items():
        if cause in causes or verdict.faults:
            counts = f"fires in {len(verdict.fired)} runs, silent in {verdict.silent} of remedies"
            yield f"{'FAILS' if verdict.faults else 'holds'} {cause}: {counts}"
        lines = verdict.faults + (verdict.fired if words else [])
        lines += [f"also fires in {text}" for text in verdict.elsewhere if elsewhere]
        yield from (f"      {line}" for line in dict.fromkeys(lines))
    holding = sum(not verdicts[cause].faults for cause in causes)
    yield f"The triggers of {holding} of {len(causes)} causes hold."
