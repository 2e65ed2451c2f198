"""What a user's script did on one build. It lives for one command, and is never stored."""

import functools
from collections import Counter
from dataclasses import dataclass, field, replace

from torchmatrix.builds.build import Build
from torchmatrix.changes.observation_text import gist
from torchmatrix.masking import masked
from torchmatrix.probe.observation import Message, Observation, is_measured
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.launch.capture import Printed
from torchmatrix.usercode.runs.screen import screen_lines
from torchmatrix.usercode.runs.steps import Block
from torchmatrix.usercode.runs.written import Written

STREAMS = ("stdout", "stderr")


@dataclass(eq=False)
class ScriptRun:
    """One run of a script, or the reason why there is none."""

    build: Build
    observation: Observation  # how it ended, and its warnings
    exit_code: int = 0
    printed: dict[str, Printed] = field(default_factory=lambda: dict.fromkeys(STREAMS, Printed()))
    error_place: str | None = None
    missing_module: str | None = None  # one outside torch, if its absence is the error
    warning_places: dict[str, str] = field(default_factory=dict)  # by the warning's tidied text
    writers: Counter[str] = field(default_factory=Counter)  # how many processes use each stream
    pids: set[str] = field(default_factory=set)
    lookalikes: set[str] = field(default_factory=set)  # its own lines that begin as torch's do
    has_torchs_logs: bool = False
    is_second_try: bool = False  # the first hung as it exited
    steps: dict[str, list[Block]] = field(default_factory=dict)  # each process's light log
    events: dict[str, bytes] = field(default_factory=dict)  # if its calls were recorded
    files: dict[str, Written] = field(default_factory=dict)  # in the order of writing
    ignored_files: set[str] = field(default_factory=set)  # the patterns that left one out
    packages: dict[str, str] = field(default_factory=dict)
    repeat: "ScriptRun | None" = None  # the second run on this build
    further: list["ScriptRun"] = field(default_factory=list)  # where two could agree by chance
    device = "cpu"  # the script chooses its own

    @property
    def has_measurements(self) -> bool:
        return is_measured(self.observation)

    @property
    def repeats(self) -> list["ScriptRun"]:
        return [self.repeat, *self.further] if self.repeat else []

    def shown_lines(self, stream: str) -> list[str]:
        return screen_lines(self.shown(stream))

    def shown(self, stream: str) -> str:
        return _shown(self.printed[stream])


@functools.lru_cache(maxsize=8)
def _shown(printed: Printed) -> str:
    """Masked first, since a report leaves out the middle of a long stream."""
    return str(replace(printed, head=masked(printed.head), tail=masked(printed.tail)))


def show_ending(run: ScriptRun) -> str:
    observation = run.observation
    if not run.has_measurements:
        return f"not measured: {observation['reason']}"
    if observation["outcome"] == "crashed":
        return f"crashes ({observation['reason']})"
    if observation["outcome"] == "returned" or observation["error"]["type"] == "SystemExit":
        return f"exits with code {run.exit_code}"
    place = f", at {run.error_place}" if run.error_place else ""
    return (
        f"raises {observation['error']['type']}{essence(observation['error']['text'], ': ')}{place}"
    )


def show_warning(run: ScriptRun, warning: Message) -> str:
    return f"{gist(warning)}, at {run.warning_places[warning['text']]}"
