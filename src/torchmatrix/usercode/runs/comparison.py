"""When two runs of a script are the same."""

import re
from collections.abc import Iterator, Sequence

from torchmatrix.builds.build import Build
from torchmatrix.changes.kinds import Kind, classify, kind_of_ending
from torchmatrix.changes.observation_text import gist
from torchmatrix.probe.equality import same_but_for_warnings
from torchmatrix.probe.printing import NATIVE_LOG
from torchmatrix.usercode.runs.file_rules import FileRules
from torchmatrix.usercode.runs.noise import without_noise
from torchmatrix.usercode.runs.output import align, diff_lines, same_lines, shape_of, tokens_of
from torchmatrix.usercode.runs.screen import screen_lines
from torchmatrix.usercode.runs.script_run import STREAMS, ScriptRun
from torchmatrix.usercode.runs.unsteady import Unsteady
from torchmatrix.usercode.runs.wording import in_same_words, without_version

_LAST_LINES = 50
FILES = "files"


class Rules:
    """What counts when these runs are compared. What is unsteady on one build counts on none."""

    def __init__(self, runs: Sequence[ScriptRun], ignored: Sequence[re.Pattern[str]] = ()) -> None:
        self.ignored = ignored
        self.unused = set(ignored)
        self.noise: dict[str, set[str]] = {place: set() for place in (*STREAMS, FILES)}
        self.unsteady = {stream: Unsteady() for stream in STREAMS}
        self._lines: dict[tuple[ScriptRun, str], list[str]] = {}
        self._cleaned: dict[tuple[str, str], list[str]] = {}
        pairs = [(run, repeat) for run in runs for repeat in run.repeats]
        self._everything = [*runs, *(repeat for _, repeat in pairs)]
        self._head_lines = {stream: self._lines_before_cut(stream) for stream in STREAMS}
        for stream, unsteady in self.unsteady.items():
            lines = [[self._steady_or_not(run, stream) for run in pair] for pair in pairs]
            unsteady.is_unordered = any(run.writers[stream] > 1 for run in runs)
            for first, second in lines:
                unsteady.learn_order(first, second)
            for (run, repeat), (first, second) in zip(pairs, lines, strict=True):
                unsteady.learn(run.build, first, second, run.pids | repeat.pids)
        self.files = FileRules(pairs, lambda text, run: self._clean(text, run, FILES))

    @property
    def varying_results(self) -> list[tuple[str, Build, str]]:
        """The stream or the file, the build whose runs differ in it, and an example."""
        places = [(stream, one.results) for stream, one in self.unsteady.items()]
        places += [(name, one.results) for name, one in self.files.varying.items()]
        return [(place, *found) for place, results in places for found in results.items()]

    def lines(self, run: ScriptRun, stream: str) -> list[str]:
        """What is compared of a stream."""
        if (run, stream) not in self._lines:
            self._lines[run, stream] = self.unsteady[stream].mask(self._steady_or_not(run, stream))
        return self._lines[run, stream]

    def is_cut(self, stream: str) -> bool:
        """Whether a part of the stream is beyond the limit, and not the same to the byte."""
        runs = [run for run in self._everything if run.has_measurements]
        return self._head_lines[stream] is not None and len({r.printed[stream] for r in runs}) > 1

    def differing_streams(self, old: ScriptRun, new: ScriptRun) -> list[str]:
        return [s for s in STREAMS if not same_lines(self.lines(old, s), self.lines(new, s))]

    def diff(self, old: ScriptRun, new: ScriptRun) -> list[str]:
        """With another `repr` of an object only if nothing else differs."""
        side = self._in_same_words if self.prints_otherwise(old, new) else None
        lines = [
            line
            for s in self.differing_streams(old, new)
            for line in diff_lines(
                self.lines(old, s), side(old, new, s) if side else self.lines(new, s)
            )
        ]
        return lines + [line for some in self.files.diffs(old, new).values() for line in some]

    def altered(self, old: ScriptRun, new: ScriptRun) -> list[str]:
        """The streams and the files that differ by more than wording."""
        return [*self._altered_streams(old, new), *self.files.diffs(old, new)]

    def prints_otherwise(self, old: ScriptRun, new: ScriptRun) -> bool:
        return bool(self.altered(old, new))

    def _in_same_words(self, old: ScriptRun, new: ScriptRun, stream: str) -> list[str]:
        return in_same_words(self.lines(old, stream), self.lines(new, stream))

    def _words_an_object_otherwise(self, old: ScriptRun, new: ScriptRun) -> bool:
        return any(
            not same_lines(self._in_same_words(old, new, stream), self.lines(new, stream))
            for stream in STREAMS
        )

    def _altered_streams(self, old: ScriptRun, new: ScriptRun) -> Iterator[str]:
        """Of a run that fails, only what both got to print counts."""
        is_cut_short = bool(old.exit_code) != bool(new.exit_code)
        for stream in self.differing_streams(old, new):
            one = without_version(self.lines(old, stream), old)
            other = without_version(self._in_same_words(old, new, stream), new)
            if is_cut_short:
                pairs = [
                    (a, b)
                    for a, b in align(one, other)
                    if a and b and shape_of(tokens_of(a)) == shape_of(tokens_of(b))
                ]
                one, other = [a for a, _ in pairs], [b for _, b in pairs]
            if not same_lines(one, other):
                yield stream

    def kind(self, old: ScriptRun, new: ScriptRun, *, with_output: bool = True) -> Kind | None:
        if ending := kind_of_ending(old.observation, new.observation):
            return ending
        ending = classify(old.observation, new.observation)
        is_other_error = old.error_place != new.error_place and _error(old) != _error(new)
        if old.exit_code > 0 and (old.exit_code != new.exit_code or is_other_error):
            return Kind.BREAKS
        if not with_output:
            return ending or (Kind.WORDING if self._words_an_object_otherwise(old, new) else None)
        if self.prints_otherwise(old, new):
            return Kind.SILENT
        return ending or (Kind.WORDING if self.differing_streams(old, new) else None)

    def _lines_before_cut(self, stream: str) -> int | None:
        """How many lines every run has whole, if any run printed more than is kept."""
        cut = [run for run in self._everything if run.printed[stream].checksum is not None]
        counts = (len(self._clean(run.printed[stream].head, run, stream)) - 1 for run in cut)
        return min(counts, default=None)

    def _steady_or_not(self, run: ScriptRun, stream: str) -> list[str]:
        printed, most = run.printed[stream], self._head_lines[stream]
        head = self._clean(printed.head, run, stream)
        if most is None:
            return head
        return head[:most] + (self._clean(printed.tail, run, stream) or head)[1:][-_LAST_LINES:]

    def _clean(self, text: str, run: ScriptRun, stream: str) -> list[str]:
        if (text, stream) not in self._cleaned:
            lines, noise = screen_lines(text), self.noise[stream]
            own = [x for x in lines if not (log := NATIVE_LOG.match(x)) or log[0] in run.lookalikes]
            if len(own) < len(lines):
                run.has_torchs_logs = True
            for pattern in self.ignored:
                lines, own = own, [pattern.sub("", line) for line in own]
                if own != lines:
                    self.unused.discard(pattern)
            self._cleaned[text, stream] = without_noise(own, noise)
        return self._cleaned[text, stream]


def ends_alike(first: ScriptRun, second: ScriptRun) -> bool:
    both_crash = first.exit_code < 0 and second.exit_code < 0
    return same_but_for_warnings(first.observation, second.observation) and (
        both_crash or first.exit_code == second.exit_code
    )


def _error(run: ScriptRun) -> str | None:
    error = run.observation.get("error")
    return error and gist(error)
