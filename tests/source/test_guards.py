"""A guard counts only where it is shown for the target."""

import ast
import textwrap

import nbformat
import pytest

from torchmatrix.source.evaluation import Target
from torchmatrix.source.guards import guard_of
from torchmatrix.source.spots import Spot

HEAD = """\
import contextlib, inspect, sys, torch
import torch as th
from packaging import version
from packaging.version import Version as V
from distutils.version import LooseVersion
"""
MEASURED = {"torch.new": True, "torch.old": False, ".old": False, "torch.load(mmap)": True}


def guard(folder, source, release="2.10.0", error=None, call="torch.old"):
    """That of the call or the read of `old`, which is the same with columns and without."""
    text, file = HEAD + textwrap.dedent(source), folder / "train.py"
    file.write_text(text)
    nodes = (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Call))
    node = next(n for n in nodes if ast.unparse(n).split("(")[0].endswith(("old", "getattr")))
    line = Spot(str(file), node.lineno)
    exact = Spot(str(file), node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
    target = Target(release, MEASURED.get, error, "it is not `safe`")
    (answer,) = {guard_of([spot], call, target) for spot in (line, exact)}
    return answer


@pytest.mark.parametrize(
    ("test", "skipping"),
    [
        ('th.__version__ < "2"', ["2.0.1", "2.10.0"]),
        ('torch.__version__ < "1.12"', ["1.9.1", "2.0.1", "2.10.0"]),  # a plain `str` before 1.10
        ('str(torch.__version__) < "2.4"', []),
        ('torch.__version__ < "2.4"', ["2.10.0"]),
        ("torch.__version__ < (2, 4)", ["2.10.0"]),
        ("float(torch.__version__[:3]) < 2.1", ["2.10.0"]),
        ('float(torch.__version__.rsplit(".", 1)[0]) < 2.4', []),
        ('tuple(map(int, torch.__version__.split(".")[:2])) < (2, 4)', ["2.10.0"]),
        ('[int(n) for n in torch.__version__.split(".")] < [2]', ["2.0.1", "2.10.0"]),
        ('version.parse(torch.__version__) < V("2.1")', ["2.10.0"]),
        ("V(torch.__version__).major == 1", ["2.0.1", "2.10.0"]),
        ('LooseVersion(torch.__version__) < LooseVersion("2.4")', ["2.10.0"]),
        ('torch.__version__.startswith("1.") and sys.argv', ["2.0.1", "2.10.0"]),
        ('torch.__version__.startswith("1.") or sys.argv', []),
        ('LooseVersion(torch.__version__) < "2.0"', ["2.0.1", "2.10.0"]),
        ('torch.__version__ > "1" and str(sys.platform) == "linux"', []),
        ('sys.version < "2"', []),
        ('V("2") < V("1")', []),
    ],
)
def test_a_test_of_the_version_is_evaluated_as_python_would(test, skipping, tmp_path):
    releases = ["1.9.1", "2.0.1", "2.10.0"]
    source = f"if {test}:\n    torch.old()"
    assert [release for release in releases if guard(tmp_path, source, release)] == skipping


@pytest.mark.parametrize(
    ("source", "is_guard"),
    [
        ('NEW = torch.__version__ >= "2"\ndef f():\n if NEW: return\n torch.old()', True),
        ('NEW = torch.__version__ >= "2"\ndef f(NEW):\n if NEW: return\n torch.old()', False),
        ('NEW = torch.__version__ >= "2"\ndef f():\n if NEW: print()\n torch.old()', False),
        ('N = torch.__version__ > "2"\ndef f():\n global N; N = 0\nif not N: torch.old()', False),
        ('if torch.__version__ >= "2": raise SystemError\ntorch.old()', False),
        ('new = False\nif torch.__version__ >= "2": new = True\nif not new: torch.old()', True),
        ('v = torch.__version__\nv = v[0]\nif v == "1": torch.old()', True),
        ('major, *_ = torch.__version__.split(".")\nif major == "1": torch.old()', True),
        ('def since(v): return V(th.__version__) >= V(v)\nsince("2") or torch.old()', True),
        ("model_version = 2\nif model_version == 1: torch.old()", False),
        ('SET_ELSEWHERE = False\nif th.__version__ > "1" and SET_ELSEWHERE: th.old()', False),
        ('torch.new() if hasattr(torch, "new") else torch.old()', True),
        ('torch.new() if hasattr(torch, "unmeasured") else torch.old()', False),
        ('torch.new() if hasattr(sys, "new") else torch.old()', False),
        ('if hasattr(layer, "old"): layer.old()', True),
        ('if hasattr(config, "old"): layer.old()', False),
        ('if "mmap" not in inspect.signature(torch.load).parameters: torch.old()', True),
        ("try: from torch import new\nexcept ImportError: torch.old()", True),
        ("try: from torch import unmeasured\nexcept ImportError: torch.old()", False),
        ("try:\n import torch.old; HAS = 1\nexcept ImportError: HAS = 0\nif HAS: th.old()", True),
        ("try:\n import torch.new; HAS = 1\nexcept ImportError: HAS = 0\nif HAS: th.old()", False),
        ("a = b\nb = a\nif a: torch.old()", False),
    ],
)
def test_a_line_is_silenced_only_if_the_target_does_not_reach_it(source, is_guard, tmp_path):
    assert guard(tmp_path, source) == ("is not reached" if is_guard else None)


@pytest.mark.parametrize(
    ("source", "error", "is_guard"),
    [
        ("try: torch.old()\nexcept TypeError: pass", "TypeError", True),
        ("try: torch.old()\nexcept TypeError: pass", "RuntimeError", False),
        ("try: torch.old()\nexcept TypeError: pass", None, False),
        ("try: torch.old()\nexcept (OSError, LookupError): pass", "KeyError", True),
        ("try: torch.old()\nexcept TypeError: raise", "TypeError", False),
        ("try: torch.old()\nexcept TypeError: sys.exit(1)", "TypeError", False),
        ("try: torch.old()\nexcept Exception: pass", "TypeError", True),
        ("try: torch.old()\nexcept Exception: start_afresh()", "UnpicklingError", False),
        ("try: torch.old()\nexcept Exception: torch.old(safe=False)", "UnpicklingError", True),
        ("try:\n for _ in data: torch.old()\nexcept Exception: pass", "TypeError", False),
        ("try:\n def f(): torch.old()\nexcept TypeError: pass", "TypeError", False),
        ("try: pass\nexcept TypeError: torch.old()", "TypeError", False),
        ("with contextlib.suppress(AttributeError): torch.old()", "AttributeError", True),
        ("try: torch.old()\nexcept Exception: torch.old(place='cpu')", "UnpicklingError", False),
        ("try: torch.old(safe=1)\nexcept TypeError: torch.old(safe=0)", "TypeError", False),
        ("try: torch.old(safe=1)\nexcept TypeError: torch.old()", "TypeError", True),
        ('if th.__version__ < "2": th.old(safe=1)\nelse: th.old(safe=0)', "TypeError", False),
        ('if th.__version__ < "2": th.old(safe=1)\nelse: th.old()', "TypeError", True),
        ("while 1:\n try: torch.old(); break\n except TypeError: pass", "TypeError", False),
        ("try: torch.old(); import math\nexcept TypeError: pass\nmath.pi", "TypeError", False),
        ("try: torch.old(); ok = 1\nexcept TypeError: ok = 0\nprint(ok)", "TypeError", True),
        ('getattr(torch, "old", None)', "AttributeError", True),
        ('getattr(torch, "old")', "AttributeError", False),
    ],
)
def test_a_handler_must_be_for_the_error_of_the_change(source, error, is_guard, tmp_path):
    assert bool(guard(tmp_path, source, error=error)) == is_guard


@pytest.mark.parametrize(
    ("source", "is_guard"),
    [
        ("if OLD: train()\nelse: pass", True),
        ("if OLD: train()\nelse: train()", False),
        ("if OLD: train()\ndef other(): train()", False),
        ("if OLD: model()\nelse: model()", False),
        ("if OLD: import legacy", True),
        ("if OLD: from legacy import name", True),
        ("if OLD: import legacy\nimport legacy", False),
    ],
)
def test_a_callers_guard_counts_only_if_there_is_no_other_way_in(source, is_guard, tmp_path):
    main, legacy = tmp_path / "main.py", tmp_path / "legacy.py"
    main.write_text(
        f'import torch\nOLD = torch.__version__ < "2"\ndef train(): torch.old()\n{source}'
    )
    legacy.write_text("import torch\ntorch.old()")
    inner = Spot(str(legacy), 2) if "legacy" in source else Spot(str(main), 3)
    assert bool(guard_of([inner, Spot(str(main), 4)], "torch.old", Target("2.0.1"))) == is_guard


def test_a_constant_may_come_from_another_module_or_cell(tmp_path):
    flag = 'import torch\nOLD = torch.__version__ < "2"'
    (tmp_path / "compat.py").write_text(flag)
    assert guard(tmp_path, "from compat import OLD\nif OLD: torch.old()")
    cells = [f"%matplotlib inline\n{flag}", "!ls \\\n  -l\nif OLD:\n    %time torch.old()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, tmp_path / "train.ipynb")
    spots = [Spot(f"{tmp_path}/train.ipynb:cell 2", 4)]
    assert guard_of(spots, "torch.old", Target("2.0.1"))
    assert not guard_of(spots, "torch.old", Target("1.13.1"))
