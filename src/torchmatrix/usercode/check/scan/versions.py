"""Tests of torch's version that go wrong on a target."""

import ast
import functools
from collections.abc import Iterator

from torchmatrix.changes.kinds import Kind
from torchmatrix.source.version_tests import mistake_in, version_tests
from torchmatrix.usercode.check.scan.judging import Harm, Judge, Notice

_CASE = "torch.__version__"
_ADVICE = "Compare numbers: `tuple(map(int, torch.__version__.split('.')[:2])) >= (2, 4)`."


def notices_of_version_tests(tree: ast.AST, judge: Judge) -> Iterator[Notice]:
    for test in version_tests(tree):
        harms = judge.on_the_way(functools.partial(_harm, test, judge.start), also_silent=True)
        yield from judge.notices(test, harms, _CASE)


def _harm(test: ast.expr, start: str | None, old: str, new: str) -> Harm | None:
    mistake = mistake_in(test, new, start)
    if not mistake or mistake_in(test, old, start):
        return None
    kind, error = (Kind.BREAKS, "ValueError") if mistake.raises else (Kind.SILENT, None)
    return Harm(_CASE, kind, mistake.what, error=error, advice=(_ADVICE,))
