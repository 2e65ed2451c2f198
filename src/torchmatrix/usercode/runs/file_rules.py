"""When the files that two runs wrote are the same."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from torchmatrix.builds.build import Build
from torchmatrix.usercode.runs.file_names import FileNames
from torchmatrix.usercode.runs.noise import without_noise
from torchmatrix.usercode.runs.output import diff_lines
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.unsteady import Unsteady
from torchmatrix.usercode.runs.values import differences, is_partly_unseen
from torchmatrix.usercode.runs.wording import in_same_words, without_version
from torchmatrix.usercode.runs.written import Values, Written

FILE_LINE = re.compile(r"[-+ ]\[file ")  # how a line of a diff starts, if it is about a file
_ABOUT_THE_RUN = re.compile(r"(?i)(?<![a-z])(?:time|date|pid|port|memory)(?![a-z])")


@dataclass
class Varying:
    """What one file does not repeat on a build."""

    text: Unsteady = field(default_factory=Unsteady)
    arrays: set[str] = field(default_factory=set)
    has_other_bytes: bool = False  # and we cannot read it

    @property
    def results(self) -> dict[Build, str]:
        return self.text.results


class FileRules:
    """What counts in files. `clean` gives the lines of a text, by the rules for output."""

    def __init__(
        self,
        pairs: Sequence[tuple[ScriptRun, ScriptRun]],
        clean: Callable[[str, ScriptRun], list[str]],
    ) -> None:
        self.names = FileNames([(run.files, repeat.files) for run, repeat in pairs])
        self.varying: dict[str, Varying] = {}
        self._clean = clean
        self._files: dict[ScriptRun, dict[str, Written]] = {}
        self._diffs: dict[tuple[ScriptRun, ScriptRun], dict[str, list[str]]] = {}
        for run, repeat in pairs:
            for name, one, other in self._unlike(run, repeat):
                if one and other:
                    self._learn(self.varying.setdefault(name, Varying()), run, repeat, one, other)

    def of(self, run: ScriptRun) -> dict[str, Written]:
        if run not in self._files:
            self._files[run] = self.names.renamed(run.files)
        return self._files[run]

    def diffs(self, old: ScriptRun, new: ScriptRun) -> dict[str, list[str]]:
        """For each file that differs, lines that start with `-`, `+` or a space."""
        if (old, new) not in self._diffs:
            self._diffs[old, new] = {
                name: [f"{line[0]}[file {name}] {line[1:]}" for line in lines]
                for name, one, other in self._unlike(old, new)
                if (lines := self._diff(name, one, other, old, new))
            }
        return self._diffs[old, new]

    def unread(self, old: ScriptRun, new: ScriptRun) -> Iterator[str]:
        """The files that repeat on each build, and differ in bytes that we cannot judge."""
        for name, one, other in self._unlike(old, new):
            if one and other and name not in self.diffs(old, new):
                shared = one.arrays.keys() & other.arrays.keys()
                if one.text is None or other.text is None:
                    yield from [] if name in self.varying else [name]
                elif any(is_partly_unseen(one.arrays[key], other.arrays[key]) for key in shared):
                    yield name

    def sampled(self, old: ScriptRun, new: ScriptRun) -> Iterator[str]:
        for name, one, other in self._unlike(old, new):
            for key, values in one.arrays.items() if one and other else ():
                twin = other and other.arrays.get(key)
                if twin and values.step > 1 and values.checksum != twin.checksum:
                    yield name
                    break

    def _unlike(
        self, old: ScriptRun, new: ScriptRun
    ) -> Iterator[tuple[str, Written | None, Written | None]]:
        """A run that fails has not finished its files, and its error is the change."""
        if bool(old.exit_code) == bool(new.exit_code):
            ours, theirs = self.of(old), self.of(new)
            for name in sorted({*ours, *theirs}):
                one, other = ours.get(name), theirs.get(name)
                if not (one and other and one.checksum == other.checksum):
                    yield name, one, other

    def _learn(
        self, varying: Varying, run: ScriptRun, repeat: ScriptRun, one: Written, other: Written
    ) -> None:
        if one.text is None or other.text is None:
            varying.has_other_bytes = True
            return
        first, second = self._clean(one.text, run), self._clean(other.text, repeat)
        varying.text.learn_order(first, second)
        varying.text.learn(run.build, first, second, run.pids | repeat.pids)
        for key, before, after in differences(_counted(one), _counted(other)):
            varying.arrays.add(key)
            if not _ABOUT_THE_RUN.search(key):
                example = ", then ".join(f"'{key}{x or ' is missing'}'" for x in (before, after))
                varying.results.setdefault(run.build, example)

    def _diff(
        self, name: str, one: Written | None, other: Written | None, old: ScriptRun, new: ScriptRun
    ) -> list[str]:
        if not (one and other):
            return ["-is written" if one else "+is written"]
        if one.text is None or other.text is None:
            return []
        varying = self.varying.get(name, Varying())
        first, second = (
            without_version(varying.text.mask(self._clean(text, run)), run)
            for text, run in ((one.text, old), (other.text, new))
        )
        lines = diff_lines(first, in_same_words(first, second))
        lines = lines if any(line[0] != " " for line in lines) else []
        for key, before, after in differences(_counted(one), _counted(other)):
            if key not in varying.arrays:
                lines += [f"{sign}{key}{x}" for sign, x in (("-", before), ("+", after)) if x]
        return lines


def _counted(file: Written) -> dict[str, Values]:
    """Without a number whose name says that it is a duration or the like."""
    return {
        key: values
        for key, values in file.arrays.items()
        if values.size > 1 or without_noise([f"{key} 1.5"], set())[0].endswith("1.5")
    }
