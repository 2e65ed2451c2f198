"""A folder imports only from the rows below it, and features do not import each other."""

import ast
import re
import sys

import pytest
from support import ROOT

PACKAGE = ROOT / "src" / "torchmatrix"
FOLDERS = sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
ARCHITECTURE = (ROOT / "docs/contributing/architecture.md").read_text()
# From the table in the docs, top row first. In a row, a folder may import those after it.
PLACES = re.findall(r"^\| (\w+) \| `(\w+)/` \|", ARCHITECTURE, re.MULTILINE)
ORDER = [folder for _, folder in PLACES]
FEATURES = {folder for row, folder in PLACES if row == "Features"}


def imports(*paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def imports_of(folder):
    return list(imports(*(PACKAGE / folder).rglob("*.py")))


def test_the_docs_place_every_folder():
    assert sorted(ORDER) == FOLDERS
    assert {"matrix", "usercode", "explore", "sweep"} == FEATURES


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_below(folder):
    forbidden = {*ORDER[: ORDER.index(folder)], *(FEATURES if folder in FEATURES else ())}
    imported = {name[1] for name in imports_of(folder) if name[0] == "torchmatrix"}
    assert imported & forbidden - {folder} == set()


def test_the_modules_beside_the_folders_import_none_of_them():
    plain = [path for path in PACKAGE.glob("*.py") if not path.name.startswith("__")]
    assert {name[1] for name in imports(*plain) if name[0] == "torchmatrix"} & {*FOLDERS} == set()


@pytest.mark.parametrize("folder", sorted(set(FOLDERS) - {"probe"}))
def test_the_host_never_imports_torch(folder):
    assert "torch" not in {name[0] for name in imports_of(folder)}


def test_the_probe_needs_only_pytest_and_torch():
    outside = {name[0] for name in imports_of("probe") if name[:2] != ["torchmatrix", "probe"]}
    for_notebooks = {"IPython", "traitlets"}  # only probe/notebook.py, which nothing imports
    assert outside - sys.stdlib_module_names == {"pytest", "torch", *for_notebooks}
