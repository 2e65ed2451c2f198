"""Give each process of a program a name that is the same in every run and on every build.

Its id is not, and neither is the order in which processes get going. So a parent numbers its
children as it starts them, and hands each its place in a variable.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from torchmatrix.probe.children import ENV_IN_POPEN, hand_on
from torchmatrix.probe.importing import after_import

_VARIABLE = "TORCHMATRIX_PARENT"
_SECONDS_FOR_SIBLINGS = 2
_ELASTIC = "TORCHELASTIC_RUN_ID"  # torchrun gives it to its workers
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's ids for the shells of sbatch and salloc start here
_own: dict[str, Any] = {}  # the name and rank of this process, once it has taken them
_forks = [0]  # how many this process has made, after the same of each ancestor
_identity_at_fork: list[tuple[int, ...]] = []


def process_name() -> str:
    """Such as `rank 1, child 2`. The main process has the empty name."""
    rank = os.environ.get("RANK", "")
    is_rank = rank.isdecimal() and _ELASTIC in os.environ
    parts = [_own.get("name", f"rank {rank}" if is_rank else "")]
    identity = _identity()
    if identity:
        parts.append("child " + ".".join(map(str, identity)))
    if _identity_at_fork == [identity]:  # it was not multiprocessing that forked
        parts.append("fork " + ".".join(map(str, _forks[:-1])))
    return _joined(*parts)


def rank_in(variables: Any) -> str:
    """Slurm's comes last, since all the workers of a torchrun inherit that of its task.

    The shell of sbatch has one too, but only what srun starts is a rank.
    """
    names = ["RANK", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK"]
    step = variables.get("SLURM_STEP_ID", "")
    if step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP:
        names.append("SLURM_PROCID")
    ranks = (variables.get(name, "") for name in names)
    return next((rank for rank in ranks if rank.isdecimal()), "")


def take_name(folder: Path, outer_rank: str, is_users: Callable[[FrameType], object]) -> bool:
    """Name this process and, later, its children. Returns whether the user's code started it.

    `is_users` says whether a stack holds code of the user's. A launcher's holds none.
    """
    parent = {"name": "", "rank": outer_rank, "pid": 0, "child": "", "by_user": False}
    parent.update(json.loads(os.environ.get(_VARIABLE, "{}")))
    name, rank = str(parent["name"]), rank_in(os.environ)
    if parent["pid"] == os.getpid():  # the same process, after an exec
        by_user = bool(parent.get("was_by_user"))
    elif parent["child"] is None:  # multiprocessing numbers its own
        by_user = True
    else:
        is_worker = _ELASTIC in os.environ and parent.get("is_elastic") is False
        is_rank = bool(rank) and (is_worker or rank != parent["rank"])
        if is_worker and name == f"rank {parent['rank']}":  # that was its launcher, under srun
            name = ""
        if not is_rank and parent["pid"] != os.getppid():
            _wait_for_older_siblings(folder)
        wanted = _joined(name, f"rank {rank}" if is_rank else str(parent["child"]))
        name = _claim(folder, wanted, "worker" if is_worker else "taken")
        by_user = bool(parent["by_user"])
    with contextlib.suppress(OSError):
        (folder / f"{os.getpid()}.named").touch()
    _own.update(name=name, rank=rank, is_elastic=_ELASTIC in os.environ)
    os.environ[_VARIABLE] = _for_child("", by_user=True, was_by_user=by_user)
    hand_on(_VARIABLE)
    after_import("subprocess", lambda module: _number_subprocesses(module.Popen, is_users))
    after_import("multiprocessing.util", _mark_spawned)
    if sys.platform != "win32":
        os.register_at_fork(before=_count_fork, after_in_child=_enter_fork)
    return by_user


def _identity() -> tuple[int, ...]:
    """The numbers that multiprocessing gives this process."""
    module = sys.modules.get("multiprocessing.process")
    process = getattr(module, "_current_process", None)
    if getattr(process, "_inheriting", False):  # it has only its name while it imports the script
        numbers = getattr(process, "name", "").rpartition("-")[2].split(":")
        return tuple(int(number) for number in numbers if number.isdecimal())
    return tuple(getattr(process, "_identity", ()))


def _count_fork() -> None:
    _forks[-1] += 1


def _enter_fork() -> None:
    _forks.append(0)
    _identity_at_fork[:] = [_identity()]


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _for_child(child: str | None, **more: object) -> str:
    name = _own["name"] if child is None else process_name()
    return json.dumps({**_own, "name": name, "pid": os.getpid(), "child": child, **more})


def _claim(folder: Path, wanted: str, suffix: str) -> str:
    """A shell numbers nothing, so the second Python that it starts finds its name taken."""
    for number in itertools.count(1):
        name = wanted if number == 1 else _joined(wanted, f"process {number}")
        try:
            (folder / f"{name}.{suffix}").touch(exist_ok=False)
        except FileExistsError:
            continue
        except OSError:  # the run is over
            pass
        break
    return name


def _wait_for_older_siblings(folder: Path) -> None:
    """After `python a.py & python b.py`, either could be the first to get here."""
    parent, deadline = os.getppid(), time.monotonic() + _SECONDS_FOR_SIBLINGS
    with contextlib.suppress(OSError, ValueError):  # only Linux lists them
        while time.monotonic() < deadline:
            siblings = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
            older = siblings[: siblings.index(str(os.getpid()))]
            if all((folder / f"{pid}.named").exists() for pid in older):
                return
            time.sleep(0.01)


def _number_subprocesses(popen: Any, is_users: Callable[[FrameType], object]) -> None:
    """Each package has its own count, since what a library starts depends on its release."""
    start = popen.__init__
    counts: Counter[str] = Counter()

    @functools.wraps(start)
    def numbered(self: Any, *arguments: Any, **options: Any) -> None:
        variables = os.environ if options.get("env") is None else options["env"]
        if len(arguments) <= ENV_IN_POPEN:
            package = _calling_package(sys._getframe(1))
            counts[package] += 1
            child = f"{package} subprocess {counts[package]}".strip()
            by_user = bool(is_users(sys._getframe(1)))
            options["env"] = {**variables, _VARIABLE: _for_child(child, by_user=by_user)}
        start(self, *arguments, **options)

    popen.__init__ = numbered


def _calling_package(frame: FrameType | None) -> str:
    while frame:
        package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if package not in ("subprocess", "os", "asyncio"):
            return "" if package in ("__main__", "__mp_main__") else package
        frame = frame.f_back
    return ""


def _mark_spawned(util: Any) -> None:
    spawn = util.spawnv_passfds

    def marked(*arguments: Any) -> Any:
        before = os.environ.get(_VARIABLE, "{}")
        os.environ[_VARIABLE] = _for_child(None)
        try:
            return spawn(*arguments)
        finally:
            os.environ[_VARIABLE] = before

    util.spawnv_passfds = marked
