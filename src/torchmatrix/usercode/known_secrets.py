"""The credentials that a program is given, and may print with nothing to mark them."""

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from torchmatrix.credentials import credentials_in, is_credential, is_switch
from torchmatrix.text import decode

_MOST_READ = 2**20
_SUFFIXES = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".json", ".sh")
_MOST_LISTED, _MOST_NEAR, _LARGEST_NEAR = 1000, 50, 50_000
_MOST_FROM_A_FILE = 100  # each costs a pass over all output


def known_secrets(arguments: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Those in the arguments, the environment, `.env`, the scripts and what is beside them."""
    words = [word for argument in arguments for word in _words_of(argument)]
    for previous, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        is_value = previous.startswith("-") and "=" not in previous and not word.startswith("-")
        if is_value and not is_switch(previous) and is_credential(previous, word):
            yield word
        elif " " not in name and is_credential(name, value) and not _is_a_line(word, arguments):
            yield value
        yield from _found_in(word)
    for name, value in environment.items():
        yield from [value] if name != "PWD" and is_credential(name, value) else _found_in(value)
    modules = [f"{b.replace('.', '/')}.py" for a, b in pairwise(words) if a == "-m"]
    scripts = [*modules, *(word for word in words if word.endswith(".py"))]
    for file in {".env", *scripts, *_settings_near(scripts)}:
        with contextlib.suppress(OSError, ValueError):
            if Path(file).is_file():
                with Path(file).open("rb") as stream:
                    found = dict.fromkeys(
                        _found_in(decode(stream.read(_MOST_READ)), file.endswith(".py"))
                    )
                yield from list(found)[:_MOST_FROM_A_FILE]


def _settings_near(scripts: Sequence[str]) -> Iterator[str]:
    """Modules and settings in the current folder, a script's, and their folders of settings."""
    tops = dict.fromkeys([Path(), *(Path(script).parent for script in scripts)])
    for folder in (top / name for top in tops for name in ("", "conf", "config", "configs")):
        with contextlib.suppress(OSError, ValueError):
            listed = itertools.islice(folder.iterdir(), _MOST_LISTED)
            files = (
                f for f in listed if f.suffix in _SUFFIXES and f.stat().st_size < _LARGEST_NEAR
            )
            yield from map(str, sorted(files, key=lambda file: file.stat().st_size)[:_MOST_NEAR])


def _words_of(argument: str) -> list[str]:
    """The argument, and its words too if it may be a line for the shell."""
    line = argument.removeprefix("--command=")
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    with contextlib.suppress(ValueError):
        if " " in line:
            return [line, *lexer]
    return [argument]


def _is_a_line(word: str, arguments: Sequence[str]) -> bool:
    """In `--command 'API_KEY=x python train.py'`, the key ends at the space."""
    return f"--command={word}" in arguments or ("--command", word) in pairwise(arguments)


def _found_in(text: str, is_source: bool = False) -> Iterator[str]:
    """In source, a word with no quotes is a variable or part of a comment."""
    for start, end in credentials_in(text):
        is_word = re.fullmatch(r"[A-Za-z_.]+", text[start:end]) and text[start - 1] in " ="
        if not (is_source and is_word):
            yield text[start:end]
