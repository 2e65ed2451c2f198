"""Options that do nothing beside certain others. The command runs, and says so."""

import argparse
import sys
from collections.abc import Collection, Mapping

from torchmatrix.text import printable

_SELECTING = (
    "--torch",
    "--quick",
    "--flavor",
    "--source",
    "--python",
    "--python-version",
    "--shard",
)
_RUNNING = ("--jobs", "--timeout", "--disk-budget", "--yes", "--device", "--fresh")
_UNCHECKED = tuple(flag for flag in _SELECTING + _RUNNING if flag not in ("--torch", "--source"))

# A command, an option that was given to it (or "" for always), and what then has no effect.
_IDLE = [
    ("publish", "--check", _UNCHECKED, "--check measures nothing"),
    ("publish", "--results", _SELECTING + _RUNNING, "--results measures nothing"),
    ("show", "--script", ("--all",), "--script prints only the script"),
    ("cache", "--clear", ("--trim",), "--clear removes all that is not in use"),
    ("check", "--json", ("--all",), "the JSON always holds everything"),
    ("run", "--json", ("--all",), "the JSON always holds everything"),
    ("test", "--json", ("--all",), "the JSON always holds everything"),
    ("bisect", "--by", ("--ignore",), "--by exit-code compares no output"),
    ("bisect", "", ("--jobs",), "each build depends on what the last one showed"),
]


def report_idle_options(command: str, given: Collection[str]) -> None:
    """`given` holds the long name of each option that differs from its default."""
    rows = [row[2:] for row in _IDLE if row[0] == command and row[1] in ("", *given)]
    if "--python" in given and not {"--torch", "--flavor", "--quick", "--locate"} & {*given}:
        rows.append((("--source", "--python-version"), "--python alone installs no torch"))
    if "--sweep" in given and "--json" in given:
        rows.append((("--all",), "the sweep's JSON always holds everything"))
    for flags, reason in rows:
        for flag in (flag for flag in flags if flag in given):
            say_no_effect(flag, reason)


def given_options(parser: argparse.ArgumentParser, parsed: Mapping[str, object]) -> set[str]:
    return {
        flag
        for action in parser._actions
        for flag in action.option_strings
        if parsed.get(action.dest, action.default) != action.default
    }


def say_no_effect(option: str, reason: str) -> None:
    print(printable(f"torchmatrix: {option} has no effect: {reason}."), file=sys.stderr)
