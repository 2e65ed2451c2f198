"""A folder imports only from the rows below it, and no imports go round in a circle."""

import ast
import graphlib
import re
import sys
from collections import defaultdict

import pytest
from support import ROOT

PACKAGE = ROOT / "src" / "torchmatrix"
FOLDERS = sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
ARCHITECTURE = (ROOT / "docs/contributing/architecture.md").read_text()
# From the table in the docs, top row first. In a row, a folder may import those after it.
PLACES = re.findall(r"^\| (\w+) \| `(\w+)/` \|", ARCHITECTURE, re.MULTILINE)
ORDER = [folder for _, folder in PLACES]
FEATURES = {folder for row, folder in PLACES if row == "Features"}


def imports(*paths, root=PACKAGE.parent):
    """Wherever they stand, so also those in functions and under `TYPE_CHECKING`."""
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = path.relative_to(root).parts[: -node.level] if node.level else ()
                module = node.module.split(".") if node.module else []
                yield from ([*base, *module, alias.name] for alias in node.names)


def imports_of(folder):
    return list(imports(*(PACKAGE / folder).rglob("*.py")))


def circle_in(folder, root=PACKAGE.parent):
    """Among the modules and subfolders of this folder. A subfolder imports what its files do."""
    here = list(folder.relative_to(root).parts)
    children = {path.stem for path in folder.iterdir()}
    graph = defaultdict(set)
    for path in folder.rglob("*.py"):
        importer = path.relative_to(folder).parts[0].removesuffix(".py")
        for name in imports(path, root=root):
            if name[: len(here)] == here:
                child = "".join(name[len(here) :][:1])
                graph[importer] |= {child if child in children else "__init__"} - {importer}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


@pytest.mark.parametrize(
    "folder",
    sorted({path.parent.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")}),
)
def test_no_imports_go_in_a_circle(folder):
    assert " imports ".join(circle_in(PACKAGE / folder)) == ""


@pytest.mark.parametrize(
    ("back", "circle"),
    [
        ("import top.other", set()),
        ("import top.a.two", {"a", "b"}),
        ("from top import a", {"a", "b"}),
        ("def late():\n    from top.a.two import name", {"a", "b"}),
        ("if TYPE_CHECKING:\n    from ..a import two", {"a", "b"}),
        ("from top import exported", {"a", "b", "__init__"}),
    ],
)
def test_a_circle_is_seen_however_it_is_written(back, circle, tmp_path):
    files = {
        "__init__.py": "from top.a.one import exported",
        "other.py": "",
        "a/one.py": "from top.b.one import name",
        "a/two.py": "",
        "b/one.py": "",
        "b/two.py": back,
    }
    for name, text in files.items():
        (tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "top" / name).write_text(text)
    assert set(circle_in(tmp_path / "top", tmp_path)) == circle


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
