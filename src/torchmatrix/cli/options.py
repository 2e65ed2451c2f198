"""Options that several commands share."""

import argparse
import contextlib
import math
import sys
from collections.abc import Iterable
from pathlib import Path

from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.corpus.keywords import keyword_filter
from torchmatrix.display.output_folder import files_in
from torchmatrix.errors import BadRequest
from torchmatrix.text import printable

DEFAULT_OUTPUT = Path("torchmatrix-report")


def add_case_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        metavar="PATH",
        type=Path,
        action="append",
        default=[],
        help="a folder or file of your own cases, instead of the corpus; repeatable",
    )
    parser.add_argument(
        "-k", dest="keywords", metavar="EXPR", help="only the matching cases: 'hooks and not ddp'"
    )


def add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=DEFAULT_OUTPUT,
        help=f"where the report goes (default: {DEFAULT_OUTPUT})",
    )


def add_all_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", help="show every change in full, even those of wording"
    )


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def positive_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def corpus_from(options: argparse.Namespace) -> Corpus:
    return matching_keywords(load_corpus(options.cases), options)


def matching_keywords(corpus: Corpus, options: argparse.Namespace) -> Corpus:
    if not options.keywords:
        return corpus
    corpus = corpus.where(keyword_filter(options.keywords))
    if not corpus.cases:
        raise BadRequest(
            f"no case matches -k {options.keywords!r}; `torchmatrix search` finds cases"
        )
    return corpus


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(lines))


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
