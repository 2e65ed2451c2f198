"""The steps that must be compared before a difference in the output can be called drift."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.output import diff_lines, shape_of, tokens_of
from torchmatrix.usercode.runs.script_run import STREAMS, ScriptRun
from torchmatrix.usercode.runs.steps import leaps
from torchmatrix.usercode.runs.wording import in_same_words, without_version
from torchmatrix.usercode.trace.events import Events, read_events

Spans = dict[str, list[tuple[int, int]]]  # for each process, first and last steps
_Place = tuple[str, int]  # a process, and a step of it
_Printed = tuple[_Place, str]

# A loss is printed in the step after its own, and a window's first step only takes the state over.
_STEPS_BEFORE_A_PRINT = 2
_FIRST_FEW = 30
_THE_END = sys.maxsize


class OutputSteps:
    """What two plain runs give otherwise, and when."""

    def __init__(self, rules: Rules, old: ScriptRun, new: ScriptRun) -> None:
        self.rules, self.old, self.new = rules, old, new
        self.differs = rules.prints_otherwise(old, new)
        self._lines = set(_altered(rules.diff(old, new))) if self.differs else set()

    @cached_property
    def spans(self) -> Spans:
        """Around each line that differs, and where the numbers of the training leap apart."""
        if not self.differs:
            return {}
        spans: Spans = defaultdict(list)
        places = self._places()
        if places is None:
            return {process: [(1, _THE_END)] for process in self.old.steps}
        for process, step in places:
            spans[process].append((max(1, step - _STEPS_BEFORE_A_PRINT), step))
        for process, blocks in self.old.steps.items():
            for leap in leaps(blocks, self.new.steps.get(process, [])):
                spans[process].append((max(1, leap.after), leap.step))
        return {process: sorted(some) for process, some in spans.items()}

    @property
    def first_spans(self) -> Spans:
        """Enough to find most causes, at little cost."""
        ends = {
            process: [s for s in some if s[1] != _THE_END] for process, some in self.spans.items()
        }
        return {process: some[:_FIRST_FEW] for process, some in ends.items()}

    @property
    def every_step(self) -> Spans:
        """For what is summed up or kept over many steps, and printed later."""
        last = max((end for some in self.spans.values() for _, end in some), default=0)
        last = _THE_END if self.rules.files.diffs(self.old, self.new) else last
        return {process: [(1, last)] for process in self.old.steps}

    def first_uncompared(self, record: Events, spans: Spans) -> int | None:
        """The first step of those spans that the record lacks."""
        missing = []
        for process, some in spans.items():
            ends = [int(end) for _, end in record.windows.get(process, []) if end < _THE_END]
            for first, last in some if process in record.windows else ():
                steps = [first, *(end for end in ends if first < end <= last)]
                missing += [step for step in steps if not record.covers(process, step)]
        return min(missing, default=None)

    def staying(self, leader: ScriptRun, followed: ScriptRun, record: Events) -> list[str]:
        """What still differs. Between windows, numbers that agreed in the plain runs may drift."""
        if not self.rules.prints_otherwise(leader, followed):
            return []
        altered = _altered(self.rules.diff(leader, followed))
        if record.is_whole or not altered:
            return altered or ["the output"]
        versions = set(_altered(self._stream_diff(leader, followed, with_version=True)))
        versions -= set(_altered(self._stream_diff(leader, followed)))
        shapes = [Counter(_shape(x) for x in altered if x[0] == sign) for sign in "-+"]
        files = self.rules.files
        in_files = [
            line
            for name, lines in files.diffs(leader, followed).items()
            if name in files.diffs(self.old, self.new)
            for line in _altered(lines)
        ]
        return in_files + [
            line
            for line in altered
            if line not in versions
            and (line in self._lines or shapes[0][_shape(line)] != shapes[1][_shape(line)])
        ]

    def _places(self) -> set[_Place] | None:
        """Where the lines that differ were printed. None if Python did not print one of them.

        When a file was written is unknown, so it must come out alike in the followed run.
        """
        runs = self.old, self.new
        old, new = map(_prints_of, runs)
        indexes = {"-": _by_word(old - new), "+": _by_word(new - old)}
        places: set[_Place] = set()
        for line in _altered(self._stream_diff(*runs)):
            # A word that no print holds stands for noise, such as a time.
            index = indexes[line[0]]
            holders = sorted((index[w] for w in _words(line[1:]) if w in index), key=len)
            if not (found := holders and set.intersection(*holders)):
                return None
            places |= found
        return places if places or self.rules.files.diffs(*runs) else None

    def _stream_diff(
        self, old: ScriptRun, new: ScriptRun, *, with_version: bool = False
    ) -> list[str]:
        diff = []
        for stream in STREAMS:
            one, other = (self.rules.lines(run, stream) for run in (old, new))
            other = in_same_words(one, other)
            if not with_version:
                one, other = without_version(one, old), without_version(other, new)
            diff += diff_lines(one, other)
        return diff


def _altered(diff: Iterable[str]) -> list[str]:
    return [line for line in diff if line[0] in "-+"]


def _shape(line: str) -> tuple[str, ...]:
    return shape_of(tokens_of(line[1:]))


def _words(text: str) -> list[str]:
    return tokens_of(text)[1::2]


def _prints_of(run: ScriptRun) -> set[_Printed]:
    return {((one.process, one.step), one.printed) for one in read_events(run.events).prints}


def _by_word(prints: Iterable[_Printed]) -> dict[str, set[_Place]]:
    index = defaultdict(set)
    for place, text in prints:
        for word in _words(text):
            index[word].add(place)
    return index
