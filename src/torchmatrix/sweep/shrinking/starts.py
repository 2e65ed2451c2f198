"""From a change in a row of the table to the scripts that show it."""

from collections.abc import Sequence
from dataclasses import replace

from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.trial import Trial
from torchmatrix.sweep.areas import CALLS
from torchmatrix.sweep.examples import Attempt
from torchmatrix.sweep.shrinking import edits
from torchmatrix.sweep.shrinking.search import (
    Asking,
    Pair,
    Shrunk,
    ask,
    explain,
    kind_of,
    shrink,
    symptom_of,
)
from torchmatrix.sweep.shrinking.specimen import COMPARES, Specimen, specimens_of, ways_to_look

_MOST_STARTS, _MOST_SAMPLES = 4, 6
_FAILURES = (words.RAISES, words.REFUSED)


def shrink_change(
    attempt: Attempt, listed: Pair, trials: Sequence[Trial]
) -> Asking[list[Shrunk] | None]:
    """`listed` is what the row says. None if no script shows it."""
    asked = [trial for trial in trials if attempt.question in trial["questions"]]
    extras = [COMPARES] * any(answer.state == words.WRONG for answer in listed)
    inputs = {
        repr(specimen): (specimen, trial.get("inputs", ""))
        for trial in asked
        if trial.get("inputs", "") in (attempt.inputs or [""])
        for one in specimens_of(trial, attempt.question)
        for specimen in [one.with_extras(*extras)]
    }
    specimens = sorted((specimen for specimen, _ in inputs.values()), key=edits.complexity)
    seen = yield from ask(specimens)
    showing = [(one, pair, inputs[repr(one)][1]) for one, pair in seen if _shows(one, pair, listed)]
    if not showing and any(_is_a_new_name(pair) for _, pair in seen):
        return []
    for specimen in () if showing else specimens:
        looked = yield from ask(ways_to_look(specimen))
        words_for_it = inputs[repr(specimen)][1]
        showing += [(one, pair, words_for_it) for one, pair in looked if _shows(one, pair, listed)][
            :1
        ]
    if not showing:
        return None

    starts: dict[object, tuple[Specimen, Pair]] = {}
    for specimen, pair, given in showing:
        is_silent = pair.old.state == pair.new.state  # else the error tells one cause from another
        which = (given or specimen.module + specimen.call) if is_silent else specimen.dtype
        starts.setdefault((symptom_of(pair), which), (specimen, pair))
    ordinary = [trial for trial in trials if trial.get("inputs", "") in ("", *attempt.inputs[:1])]
    samples = [one for t in ordinary[:_MOST_SAMPLES] for one in specimens_of(t, attempt.question)]
    found = []
    for start in list(starts.values())[:_MOST_STARTS]:
        specimen, pair = yield from shrink(*start, keeps_call=attempt.area == CALLS)
        if attempt.area == CALLS:  # its name is the whole call, and its op has a rule
            found.append(Shrunk(specimen, attempt.api, pair))
        else:
            near = [replace(one, steps=specimen.steps) for one in samples]
            found.append((yield from explain(specimen, pair, attempt.api, near)))
    return found


def _shows(specimen: Specimen, pair: Pair, listed: Pair) -> bool:
    return bool(kind_of(specimen, pair)) and all(
        own.state == other.state or (own.state in _FAILURES and other.state in _FAILURES)
        for own, other in zip(pair, listed, strict=True)
    )


def _is_a_new_name(pair: Pair) -> bool:
    """`StepLR` in a `SequentialLR` has not changed where `SequentialLR` came."""
    return pair.old.error == words.MISSING_NAME and pair.new.state == words.WORKS
