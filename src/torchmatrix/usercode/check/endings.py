"""What ended a watched run, or a part of it, before its time."""

import re
import signal
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix import processes
from torchmatrix.changes.coverage import Omission
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.launch.launcher import Ended
from torchmatrix.usercode.runs.ending import remoteness

Entry = Mapping[str, Any]

_TRACEBACK = re.compile(
    r"(?m)^Traceback \(most recent call last\):\n(?P<frames>(?: .*\n)+)"
    r"(?P<type>[\w.]+)(?::|$)(?P<text>.*(?:\n.+)*)"
)
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_HYDRAS_ADVICE = re.compile(r"Set the environment variable HYDRA_FULL_ERROR=1.*")
_UNITTESTS = re.compile(r"(?m)^Ran (\d+) tests? in .*\n\nOK(?: \(skipped=(\d+)\))?$")
_BY_THE_PARENT = (-signal.SIGTERM, -signal.SIGINT, -9, -13)  # Windows lacks SIGKILL and SIGPIPE


@dataclass(frozen=True)
class Crash:
    """An error that nothing handled."""

    error: str
    text: str
    place: str | None
    is_on_import: bool = False

    @classmethod
    def of(cls, entry: Entry) -> "Crash":
        error = entry["error"]
        return cls(error["type"], error["text"], entry["place"], entry["is_on_import"])

    def __str__(self) -> str:
        verb = "died on an import, with" if self.is_on_import else "raised"
        where = f" at {self.place}" if self.place else ""
        return f"{verb} {self.error}{where}{essence(self.text, ': ')}"


def crash_of(ended: Ended, messages: Sequence[Entry]) -> Crash | None:
    """A framework such as Hydra catches the error, prints it and exits."""
    if errors := [dict(entry) for entry in messages if "error" in entry]:
        return Crash.of(min(errors, key=remoteness))
    stderr = str(ended.stderr).replace("\r\n", "\n")
    if not ended.exit_code or not (printed := list(_TRACEBACK.finditer(stderr))):
        return None
    last, here = printed[-1], Path.cwd()
    if _HYDRAS_ADVICE.sub("", stderr[last.end() :]).strip():  # it went on after that error
        return None
    frames = [(here / file, line) for file, line in _FRAME.findall(last["frames"])]
    own = [
        f"{file.relative_to(here)}:{line}"
        for file, line in frames
        if file.is_relative_to(here) and "site-packages" not in file.parts and file.is_file()
    ]
    error, place = last["type"].rpartition(".")[2], own[-1] if own else None
    return Crash(error, last["text"], place, error in ("ImportError", "ModuleNotFoundError"))


def why_cut_short(
    ended: Ended, crash: Crash | None, timeout: float | None, *, is_pytest: bool
) -> str | None:
    if ended.obstacle:
        return ended.obstacle
    if crash:
        return f"it {crash}"
    if ended.exit_code == 0 or ended.is_stuck_at_exit:
        return None
    if ended.exit_code is None:
        last = processes.last_line(str(ended.stdout)[-200:])
        if ended.is_hung:
            return f"it did nothing for {DEFAULT_TIMEOUT:g} s ({last}); --timeout allows more"
        return (
            f"it timed out after {timeout:g} s ({last}); --timeout allows more, and --max-steps "
            "ends a training early"
        )
    streams = [ended.stderr, ended.stdout]
    if is_pytest and ended.exit_code != 4:  # its summary, unless it refuses an option
        streams.reverse()
    last = _last_words(str(streams[0]).strip() or str(streams[1]))
    return f"{'pytest' if is_pytest else 'it'} ended with {_how(ended.exit_code)}: {last[:200]}"


def side_failures(entries: Sequence[Entry], with_torch: Collection[int]) -> Iterator[Omission]:
    """From probe/check/side_failures.py. `with_torch` are the processes that imported it."""
    heard_of = {entry["heard_of"] for entry in entries if "heard_of" in entry}
    errors = [entry for entry in entries if "error" in entry and entry["task"] not in heard_of]
    for entry in errors:
        yield Omission(f"the rest of {entry['who']}", f"it {Crash.of(entry)}", True)
    if any(entry["who"] == "a child process" for entry in errors):
        return
    for entry in (entry for entry in entries if "child" in entry):
        code = entry["exit_code"]
        if code not in _BY_THE_PARENT and (entry["is_python"] or entry["child"] in with_torch):
            yield Omission("the rest of a child process", f"it ended with {_how(code)}", code < 0)


def tests_run_and_skipped(entries: Sequence[Entry], ended: Ended) -> tuple[int, int] | None:
    """None if it was no test suite."""
    counts = [(entry["ran"], entry["skipped"]) for entry in entries]
    for total, skipped in _UNITTESTS.findall(str(ended.stderr)):
        counts.append((max(int(total) - int(skipped or 0), 0), int(skipped or 0)))
    return (sum(n for n, _ in counts), sum(n for _, n in counts)) if counts else None


def _last_words(output: str) -> str:
    before, *advice = _HYDRAS_ADVICE.split(output)
    if advice:
        return essence(before.strip().rpartition("\n\n")[2].replace(":\n", ": "))
    return processes.last_line(output).strip("= ")


def _how(code: int) -> str:
    return f"signal {-code}" if code < 0 else f"exit code {code}"
