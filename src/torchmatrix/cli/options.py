"""Options that several commands share."""

import argparse
import contextlib
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torchmatrix.cli.records import Options, flag, option, repeated
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.corpus.keywords import keyword_filter
from torchmatrix.display.output_folder import files_in
from torchmatrix.errors import BadRequest
from torchmatrix.text import printable

DEFAULT_OUTPUT = Path("torchmatrix-report")


class CaseOptions(Options):
    paths: tuple[Path, ...] = repeated(
        "PATH",
        "a folder or file of your own cases, instead of the corpus; repeatable",
        "--cases",
        type=Path,
    )
    keywords: str | None = option("EXPR", "only the matching cases: 'hooks and not ddp'", "-k")

    def corpus(self) -> Corpus:
        return self.matching(load_corpus(self.paths))

    def matching(self, corpus: Corpus) -> Corpus:
        if not self.keywords:
            return corpus
        corpus = corpus.where(keyword_filter(self.keywords))
        if not corpus.cases:
            raise BadRequest(
                f"no case matches -k {self.keywords!r}; `torchmatrix search` finds cases"
            )
        return corpus


def out_option(default: Path | None = DEFAULT_OUTPUT) -> Any:
    text = f"where the report goes (default: {DEFAULT_OUTPUT})"
    return option("DIR", text, type=Path, default=default)


def all_flag() -> Any:
    return flag("show every change in full, even those of wording")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def positive_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def print_lines(lines: Iterable[str]) -> None:
    if listed := list(lines):
        print("\n".join(listed))


def folder_to_write(out: Path, baseline: Path | None = None, *, interrupted: bool = False) -> Path:
    """`out`, or a folder in it where writing to `out` would lose something."""
    earlier = files_in(out)
    if interrupted and earlier:
        return beside(out, "interrupted", "the report of an earlier run")
    if baseline and baseline.resolve() in earlier:
        return beside(out, "new", "the baseline")
    return out


def beside(out: Path, name: str, kept: str) -> Path:
    print(
        printable(f"{out} holds {kept}, which is kept. This report goes to {out / name}."),
        file=sys.stderr,
    )
    return out / name
