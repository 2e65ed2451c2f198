"""Tests of torch's version that go wrong on a target."""

import ast
import functools
from collections.abc import Iterator

from torchmatrix.builds.build import parse_version
from torchmatrix.changes.kinds import Kind
from torchmatrix.source.trees import body_around, root_of
from torchmatrix.source.version_tests import mistake_in, refusals, refuses, version_tests
from torchmatrix.usercode.check.scan.judging import Harm, Judge, Notice

_CASE = "torch.__version__"
_ADVICE = "Compare numbers: `tuple(map(int, torch.__version__.split('.')[:2])) >= (2, 4)`."


def notices_of_version_tests(tree: ast.AST, judge: Judge) -> Iterator[Notice]:
    for test in version_tests(tree):
        harms = judge.on_the_way(functools.partial(_harm, test, judge.start), also_silent=True)
        yield from judge.notices(test, harms, _CASE)


def notices_of_refusals(tree: ast.AST, judge: Judge) -> Iterator[Notice]:
    """In a function, one may only be about a feature that nobody uses."""
    for statement in refusals(tree):
        harms = judge.on_the_way(functools.partial(_refusal, statement))
        is_sure = body_around(statement) is root_of(statement)
        yield from judge.notices(statement.test, harms, _CASE, is_sure=is_sure)


def _refusal(statement: ast.If | ast.Assert, old: str, new: str) -> Harm | None:
    """To refuse old releases is the usual way to say what a project needs."""
    is_upgrade = parse_version(old) < parse_version(new)
    if not (is_upgrade and refuses(statement, new)) or refuses(statement, old):
        return None
    advice = ("Let the test accept the new release, once the code works there.",)
    return Harm(_CASE, Kind.BREAKS, "its own test of torch's version refuses it", advice=advice)


def _harm(test: ast.expr, start: str | None, old: str, new: str) -> Harm | None:
    mistake = mistake_in(test, new, start)
    if not mistake or mistake_in(test, old, start):
        return None
    kind, error = (Kind.BREAKS, "ValueError") if mistake.raises else (Kind.SILENT, None)
    return Harm(_CASE, kind, mistake.what, error=error, advice=(_ADVICE,))
