"""The pytest plugin. With a plan it measures cases; without, it checks published results."""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import importlib
import inspect
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

from torchmatrix.probe import isolation, lanes
from torchmatrix.probe.cases import Case, case_id, read_cases
from torchmatrix.probe.equality import same
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.observation import Observation, failed, flaky, is_measured, skipped
from torchmatrix.probe.plan import DEFAULT_TIMEOUT, PLAN_VARIABLE, Plan, can_fork, probe_command

# Before torch is imported: thread pools do not survive a fork, and change the order of sums.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
if sys.platform == "linux":  # one process needs no network, nor a host name that resolves
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"

_plan_file = os.environ.get(PLAN_VARIABLE)
_plan = Plan(**json.loads(Path(_plan_file).read_bytes())) if _plan_file else None
_device = _plan.device if _plan else os.environ.get("TORCHMATRIX_DEVICE", "cpu")
_timeout = _plan.timeout if _plan else DEFAULT_TIMEOUT
if _device == "cuda":
    # TF32 rounds products to three digits, which would read as changes. torch's own switches keep
    # their defaults, for the cases that ask about those.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    # So that an import which asks whether there is a GPU does not start CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
else:
    # Some of torch's defaults depend on whether it finds a GPU, even for tensors on the CPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

_NO_DISTRIBUTED = "this build has no torch.distributed"

Run = Callable[[], Observation]


@pytest.fixture
def observe() -> Any:
    """Record an event: `observe("weight hook", grad=grad)`."""
    from torchmatrix.probe.recorder import Recorder

    return Recorder()


@pytest.fixture
def device() -> str:
    return _device


def pytest_sessionstart() -> None:
    # Only the process that the host started: it leads a session, so its group holds nothing else.
    if _plan and sys.platform == "linux" and os.getsid(0) == os.getpid():
        isolation.end_with_parent()
        if os.getppid() != _plan.host:  # it was killed while pytest started
            os._exit(1)


def pytest_collection() -> None:
    """Import torch once for all forks. xdist's controller runs no case, and never gets here."""
    gc.disable()  # until `prepare_for_forks`: importing makes little garbage, and many objects
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import torch

        # From 2.1 the first optimiser imports this, which would cost each fork over a second.
        if hasattr(torch, "_disable_dynamo"):
            with contextlib.suppress(Exception):
                importlib.import_module("torch._dynamo")
        # For GPUs. It formats a traceback, which is too slow for each fork; those seed the CPU.
        torch.manual_seed(0)
    # Bytecode is trusted by the second, so it could hide a quick edit to a case.
    sys.dont_write_bytecode = True


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if _plan:
        wanted = set(_plan.cases)
        items[:] = [item for item in items if getattr(_case_of(item), "id", None) in wanted]
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    isolation.prepare_for_forks(len(items))


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    if not _plan or not can_fork():
        return None
    is_plain = not _plan.triggers and _forks_reach_the_device()
    shortcuts = {item: _shortcut(item) if is_plain else None for item in session.items}

    def work(items: Iterator[pytest.Item]) -> None:
        item = next(items, None)
        while item:
            if shortcut := shortcuts[item]:
                shortcut()
                item = next(items, None)
                continue
            following = next(items, None)
            # pytest tears down the fixtures that the next item it is told of does not use.
            told = None if not following or shortcuts[following] else following
            item.ihook.pytest_runtest_protocol(item=item, nextitem=told)
            item = following

    lanes.share(session.items, _plan.lanes, work)
    return True


def _shortcut(item: pytest.Item) -> Callable[[], None] | None:
    """A way to measure a plain case without pytest's set-up and reports.

    After a fork, each page that they write to costs a fault, and they write to hundreds.
    """
    from torchmatrix.probe.plain_cases import plain_arguments

    case = _case_of(item)
    if not case or not isinstance(item, pytest.Function) or _needs_absent_distributed(case):
        return None
    if (arguments := plain_arguments(item, _device, _parameters_of(item))) is None:
        return None
    run = functools.partial(isolation.in_fork, _prepared(item, case, arguments), _timeout, _device)

    def measure() -> None:
        try:
            _measure(case, run)
        except OSError:  # the long way says why
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    return measure


@pytest.hookimpl(trylast=True)
def pytest_unconfigure() -> None:
    """Exit at once, as torch is slow to unload. But if no case ran, pytest has yet to say why."""
    if _plan and Path(_plan.output).stat().st_size:
        sys.stdout.flush()
        os._exit(0)


def pytest_exception_interact(node: pytest.Item | pytest.Collector, call: Any) -> None:
    """Report a file that does not import, or a fixture that fails, as a fault of its cases."""
    if not _plan:
        return
    from torchmatrix.probe.recorder import without_places

    error = call.excinfo.value.__cause__ or call.excinfo.value
    reason = without_places(f"{node.path.name} failed: {type(error).__name__}: {error}")
    is_file = isinstance(node, pytest.Module)
    cases = _cases_in(node.path).values() if is_file else [_case_of(node)]
    for case in filter(None, cases):
        lacking = _needs_absent_distributed(case)
        _deliver(case, skipped(_NO_DISTRIBUTED) if lacking else failed(reason.splitlines()[0]))


def pytest_runtest_makereport(item: pytest.Item, call: Any) -> None:
    case = _case_of(item)
    if case and call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
        _deliver(case, skipped(str(call.excinfo.value)))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    case = _case_of(pyfuncitem)
    if case is None:
        return None
    if _needs_absent_distributed(case):
        pytest.skip(_NO_DISTRIBUTED)
    if isolation.RESULT_VARIABLE in os.environ:
        result = os.environ.pop(isolation.RESULT_VARIABLE)
        isolation.report(_prepared(pyfuncitem, case, pyfuncitem.funcargs), result)
    elif _plan and _plan.triggers:
        _deliver(case, _run_watched(pyfuncitem, case, _plan.triggers))
    elif _plan:
        _measure(case, functools.partial(_run_isolated, pyfuncitem, case))
    else:
        _check_against_published(pyfuncitem, case)
    return True


def _needs_absent_distributed(case: Case) -> bool:
    """Some builds for macOS lack it, which says nothing about their release."""
    distributed = getattr(sys.modules["torch"], "distributed", None)
    if distributed is None or distributed.is_available() is not False:
        return False
    if case.file is None or case.function is None:
        return False
    code = (
        ast.get_source_segment(case.file.text, s) for s in case.file.statements_for(case.function)
    )
    return any("torch.distributed" in (text or "") for text in code)


def _check_against_published(item: pytest.Function, case: Case) -> None:
    from torchmatrix.probe import published

    if case.library:
        pytest.skip("needs its library: run `torchmatrix matrix --downstream`")
    if case.only_on not in (None, _device):
        pytest.skip(f"runs only on {case.only_on}")
    expected, build = published.expectation(case, _device)
    published.check(_run_isolated(item, case), expected, build)


def _measure(case: Case, run: Run) -> None:
    _deliver(case, _run_twice(run, _plan.published.get(case.id) if _plan else None))


def _run_twice(run: Run, published: Observation | None) -> Observation:
    first = run()
    if not is_measured(first) or first["outcome"] == "unavailable":
        return first
    if published and same(first, published):
        return first
    second = run()
    if not is_measured(second):
        return second
    return first if same(first, second) else flaky()


def _run_watched(item: pytest.Function, case: Case, triggers: dict[str, Any]) -> Any:
    """A plain run, and under `watched` a run with these triggers."""
    from torchmatrix.probe.check.trial import watched_case

    settings = {**triggers, "causes": triggers["causes"][case.id]}
    plain = _run_isolated(item, case)
    run = functools.partial(watched_case, case, item.originalname, item.funcargs, settings)
    return {**plain, "watched": isolation.in_fork(run, _timeout)}


def _run_isolated(item: pytest.Function, case: Case) -> Observation:
    if can_fork() and _forks_reach_the_device():
        return isolation.in_fork(_prepared(item, case, item.funcargs), _timeout, _device)
    command = probe_command(sys.executable, [f"{item.path}::{item.name}"], item.config.rootpath)
    search_path = [os.environ.get("PYTHONPATH"), Path(__file__).parents[2], item.path.parent]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, search_path)))
    variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return isolation.in_fresh_process(command, variables, _timeout, _device)


@functools.lru_cache(maxsize=None)
def _forks_reach_the_device() -> bool:
    """A fork cannot use CUDA once its parent has started it, as importing a case's file may do."""

    def use_it() -> Observation:
        sys.modules["torch"].ones(1, device=_device)
        return {"outcome": "returned"}

    return _device == "cpu" or isolation.in_fork(use_it, _timeout, _device) == {
        "outcome": "returned"
    }


def _prepared(item: pytest.Function, case: Case, fixtures: dict[str, Any]) -> Run:
    from torchmatrix.probe.recorder import Recorder, record

    names = inspect.signature(item.obj).parameters
    arguments = {name: value for name, value in fixtures.items() if name in names}
    recorder = arguments.get("observe") or Recorder()
    return functools.partial(record, functools.partial(item.obj, **arguments), recorder, case.needs)


def _deliver(case: Case, observation: Observation) -> None:
    if _plan and case.id in _plan.cases:
        append_line(Path(_plan.output), [case.id, observation])


def _case_of(item: pytest.Item | pytest.Collector) -> Case | None:
    if not isinstance(item, pytest.Function) or item.cls:
        return None
    return _cases_in(item.path).get(case_id(item.originalname, _parameters_of(item)))


def _parameters_of(item: pytest.Function) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


@functools.lru_cache(maxsize=None)
def _cases_in(path: Path) -> dict[str, Case]:
    return {case.id: case for case in read_cases(path)}
