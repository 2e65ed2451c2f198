"""The command line."""

import argparse
import atexit
import contextlib
import functools
import gc
import importlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import IO, NoReturn

from torchmatrix import __version__
from torchmatrix.cli.idle_options import given_options, report_idle_options
from torchmatrix.errors import CannotMeasure, TorchmatrixError
from torchmatrix.masking import start_masking, stop_masking
from torchmatrix.text import printable

INTERRUPTED = 130
_CLEAN_UP_SECONDS = 30
_RUN_OWN_CODE = ("check", "upgrade", "run", "test", "bisect")

COMMANDS = {
    "matrix": "run the cases on each build, and report what changes",
    "check": "what an upgrade does to your code: from its text, or from one run",
    "upgrade": "edit your code for a new torch, and prove that it computes the same",
    "run": "run your script on each build, and group what it does",
    "test": "run your pytest suite on each build",
    "bisect": "find the first release on which your script differs",
    "diff": "what changes between two releases",
    "show": "one case with its remedy and a script, or the releases that have a name",
    "search": "find cases by API, by words or by an error message",
    "explore": "generate programs to find changes that nobody has reported",
    "report": "write the HTML report from stored results",
    "builds": "list the builds that a selection resolves to",
    "merge": "join the results of several runs or shards",
    "publish": "write results to reports/",
    "cache": "show or free the disk that torchmatrix uses",
}


def main(arguments: Sequence[str] | None = None) -> int:
    _prepare_process()
    try:
        command = _parse(sys.argv[1:] if arguments is None else list(arguments))
        _remove_abandoned_copies()
        exit_code = command()
        sys.stdout.flush()
        return exit_code
    except TorchmatrixError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except OSError as error:
        from torchmatrix.disks import explain_os_error  # `--help` starts sooner

        return _fail(explain_os_error(error), CannotMeasure.exit_code)
    finally:
        stop_masking()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it quotes the arguments


def _parse(arguments: list[str]) -> Callable[[], int]:
    """The command with its typed options. `cli/diff.py` has `DiffOptions` and `run`."""
    parser = _Parser(
        prog="torchmatrix", description="PyTorch's autograd, measured on every release."
    )
    parser.add_argument("--version", action="version", version=f"torchmatrix {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if arguments[:1] == [name]:  # importing every command would make each slow to start
            if name in _RUN_OWN_CODE:
                _mask_secrets(arguments[1:])
            module = importlib.import_module(f"torchmatrix.cli.{name}")
            record = getattr(module, f"{name.title()}Options")
            record.add_to(command)
            command.usage, command.epilog = record.usage, record.epilog
            # Some commands pass arguments on to another program.
            parse = getattr(module, "parse", _pass_nothing_on)
            parsed, passed_on = parse(command, arguments[1:])
            report_idle_options(name, given_options(command, vars(parsed)))
            options = record.read(vars(parsed) | {"passed_on": passed_on})
            return functools.partial(module.run, options)
    parser.parse_args(arguments or ["--help"])
    parser.error("the command comes first")


def _pass_nothing_on(
    parser: argparse.ArgumentParser, given: list[str]
) -> tuple[argparse.Namespace, list[str]]:
    return parser.parse_args(given), []


def _mask_secrets(arguments: Sequence[str]) -> None:
    from torchmatrix.usercode.known_secrets import known_secrets  # other commands start sooner

    start_masking(known_secrets(arguments, os.environ))


def _remove_abandoned_copies() -> None:
    """A run that was killed leaves its copy of a project, with any secret in it."""
    from torchmatrix.files import cache_folder

    with contextlib.suppress(OSError):
        if any((cache_folder() / "staging").iterdir()):
            from torchmatrix.environments.store import Store

            Store().sweep()


def _prepare_process() -> None:
    # Children have sessions of their own, so it falls to us to end them when we are ended.
    last_signal = -math.inf

    def interrupt(*_: object) -> None:
        # `timeout` and nox signal twice, and the second must not cut the clean-up short.
        nonlocal last_signal
        if time.monotonic() - last_signal > _CLEAN_UP_SECONDS:
            last_signal = time.monotonic()
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
            signal.signal(number, interrupt)
    # Together these save about 8% of the time of `diff` and `search`.
    gc.set_threshold(50_000)  # results are many small objects, and hold no cycles
    atexit.register(gc.freeze)  # or Python searches them all once more as it exits
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    for stream in (sys.stdout, sys.stderr):
        for name in ("write", "flush"):
            setattr(
                stream, name, functools.partial(_despite_closed_pipe, stream, getattr(stream, name))
            )


def _despite_closed_pipe(stream: IO[str], method: Callable[..., object], *text: str) -> object:
    """A reader that leaves, as `| head` does, must not cost the report or the exit code."""
    try:
        return method(*text)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return method(*text)


def _fail(message: str, exit_code: int) -> int:
    print(f"torchmatrix: {printable(message)}", file=sys.stderr)
    return exit_code
