"""pyproject.toml, Pipfile, setup.cfg, setup.py and .python-version. None of them is run."""

import ast
import configparser
import re
from collections.abc import Iterator
from typing import Any

import tomli

from torchmatrix.errors import BadRequest
from torchmatrix.source.names import origin_of
from torchmatrix.source.trees import parent_of, tree_of
from torchmatrix.usercode.check.dependencies.pins.pin import PYTHON, Style
from torchmatrix.usercode.check.dependencies.pins.sheet import Sheet
from torchmatrix.usercode.launch.poetry import Poetry

_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|#.*""")
_LIMITED = re.compile(r"[A-Za-z][\w.-]*\s*(\[[\w, -]*\])?\s*(\(?[<>=!~]=?=?\s*\d|@\s*\w+[+:])")
_NOT_FROM_AN_INDEX = {"git", "path", "url", "file", "workspace"}


class _Places:
    """Where values stand in a file, which its parser does not tell. Each place is given once."""

    def __init__(self, sheet: Sheet) -> None:
        self._text = _COMMENT.sub(lambda match: match[1] or " " * len(match[0]), sheet.text)
        self._taken: set[int] = set()

    def of(self, value: str, before: str = "['\"]", after: str = "['\"]") -> int:
        # Quotes may be escaped in the file, and only a marker has any.
        head, semicolon, _ = value.partition(";")
        pattern = f"{before}({re.escape(head + semicolon)}){'' if semicolon else after}"
        starts = (match.start(1) for match in re.finditer(pattern, self._text))
        self._taken.add(start := next((one for one in starts if one not in self._taken), -1))
        if start < 0:
            raise BadRequest(f"{value[:60]!r} is not written plainly on one line")
        return start

    def under(self, key: str, value: str) -> int:
        """In `key = "value"`, or in a table, or a list of tables, under that key."""
        name = rf"(?m)(?:^[ \t]*|\.)['\"]?{re.escape(key)}['\"]?"
        table = r"(?: *= *[\[{]|\]|\.)(?:(?!\n\[)[\s\S])*?version *= *"
        return self.of(value, f"{name}(?: *= *|{table})['\"]")


def read_pyproject(sheet: Sheet) -> None:
    whole, places = tomli.loads(sheet.text), _Places(sheet)
    project, tools = whole.get("project", {}), whole.get("tool", {})
    uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
    indexes = _add_indexes(sheet, tools)
    sources = {name.lower().replace("_", "-"): one for name, one in uv.get("sources", {}).items()}
    for text in _strings(
        project.get("dependencies"),
        project.get("optional-dependencies"),
        whole.get("dependency-groups"),
        *(uv.get(f"{kind}-dependencies") for kind in ("dev", "constraint", "override")),
        tools.get("pdm", {}).get("dev-dependencies"),
        whole.get("build-system", {}).get("requires"),
    ):
        name = re.split(r"[^\w.-]", text)[0].lower().replace("_", "-")
        source = _listed(sources.get(name) or poetry.get("dependencies", {}).get(name, {}))[0]
        editable = len(text) - len(text.removeprefix("-e "))
        sheet.add_requirement(text[editable:], places.of(text) + editable, **_from(source, indexes))
    if python := project.get("requires-python"):
        start = places.under("requires-python", python)
        sheet.add(PYTHON, python, start, start + len(python), Style.STANDARD)
    groups = [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    for table in (poetry.get("dependencies", {}), poetry.get("dev-dependencies", {}), *groups):
        _add_table(sheet, places, table, indexes, Style.POETRY)


def read_pipfile(sheet: Sheet) -> None:
    whole, places = tomli.loads(sheet.text), _Places(sheet)
    indexes = {one["name"]: one["url"] for one in whole.get("source", [])}
    sheet.found.indexes += list(indexes.values())[:1]
    for table in ("packages", "dev-packages"):
        _add_table(sheet, places, whole.get(table, {}), indexes, Style.STANDARD)


def read_setup_cfg(sheet: Sheet) -> None:
    parser, places = configparser.RawConfigParser(strict=False), _Places(sheet)
    try:
        parser.read_string(sheet.text)
    except configparser.Error:
        raise BadRequest("it is not a valid configuration file") from None
    lists = [
        parser.get("options", key, fallback="") for key in ("install_requires", "tests_require")
    ]
    if parser.has_section("options.extras_require"):
        lists += parser["options.extras_require"].values()
    for listed in lists:
        for line in listed.split("\n" if "\n" in listed else ";"):
            text = line.partition("#")[0].strip()
            if text and not text.startswith(("file:", "%(")):
                sheet.add_requirement(text, places.of(text, r"[\s=;]", r"(?= *(?:\n|;|$))"))
    if python := parser.get("options", "python_requires", fallback="").partition("#")[0].strip():
        start = places.of(python, r"python_requires *[=:]\s*", "")
        sheet.add(PYTHON, python, start, start + len(python), Style.STANDARD)


def read_setup_py(sheet: Sheet) -> None:
    """Every string in a list that limits a version, and the bare names in `install_requires`."""
    if not (tree := tree_of(str(sheet.file))):
        raise BadRequest("it is not valid Python 3")
    keywords = {
        one.arg: origin_of(one.value) for one in ast.walk(tree) if isinstance(one, ast.keyword)
    }
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
            continue
        start = sheet.text.find(text.partition(";")[0], _start(sheet, node))
        holder = parent_of(node)
        is_listed = isinstance(holder, ast.List | ast.Tuple | ast.Set) or (
            isinstance(holder, ast.Call) and getattr(holder.func, "attr", "") == "append"
        )
        if start < 0:
            continue
        if node is keywords.get("python_requires"):
            sheet.add(PYTHON, text, start, start + len(text), Style.STANDARD)
        elif is_listed and (_LIMITED.match(text) or holder is keywords.get("install_requires")):
            sheet.add_requirement(text, start)


def read_python_version(sheet: Sheet) -> None:
    if match := re.search(r"(?m)^(\d\.\d+)[.\d]*$", sheet.text):
        sheet.add(PYTHON, f"=={match[1]}.*", *match.span(), Style.BARE)


def _start(sheet: Sheet, node: ast.Constant) -> int:
    """A node counts its column in bytes."""
    line = sheet.text[(begin := sheet.offset(node.lineno)) : begin + node.col_offset]
    return begin + len(line.encode()[: node.col_offset].decode(errors="ignore"))


def _add_table(
    sheet: Sheet, places: _Places, table: dict[str, Any], indexes: dict[str, str], style: Style
) -> None:
    for name, wanted in ((name, one) for name, listed in table.items() for one in _listed(listed)):
        more = _from(wanted, indexes)
        address = wanted.get("url") or wanted.get("file") or wanted.get("path") or wanted.get("git")
        if address and address.endswith(".whl"):
            sheet.add_requirement(address, places.of(address))
        elif address:
            start = places.of(address)
            sheet.add(name, "", start, start + len(address), Style.ADDRESS, **more)
        elif text := wanted.get("version"):
            specifier = "" if text == "*" else text
            if specifier and style is Style.POETRY:
                declared = Poetry(dependencies={PYTHON: text}).declared(sheet.file.parent)
                specifier = declared.requires_python
            start, platform = places.under(name, text), wanted.get("platform")
            marker = f"sys_platform == '{platform}'" if platform else wanted.get("markers")
            sheet.add(name, specifier, start, start + len(text), style, marker=marker, **more)


def _add_indexes(sheet: Sheet, tools: dict[str, Any]) -> dict[str, str]:
    """Returns their addresses by name."""
    uv, found = tools.get("uv", {}), sheet.found
    found.indexes += _strings(uv.get("index-url"))
    found.extra_indexes += _strings(uv.get("extra-index-url"))
    sources = [one for tool in ("poetry", "pdm") for one in tools.get(tool, {}).get("source", [])]
    listed = [one for one in (*uv.get("index", []), *sources) if "url" in one]
    for one in listed:
        if not one.get("explicit") and one.get("priority") != "explicit":
            is_main = one.get("default") or one.get("priority") in ("default", "primary")
            is_main = is_main or one.get("name") == "pypi"
            (found.indexes if is_main else found.extra_indexes).append(one["url"])
    return {one.get("name"): one["url"] for one in listed}


def _from(source: dict[str, Any], indexes: dict[str, str]) -> dict[str, Any]:
    named = source.get("index") or source.get("source")
    return {"index": indexes.get(named or ""), "is_direct": bool(_NOT_FROM_AN_INDEX & {*source})}


def _listed(wanted: Any) -> list[dict[str, Any]]:
    each = wanted if isinstance(wanted, list) else [wanted]
    return [one if isinstance(one, dict) else {"version": one} for one in each]


def _strings(*values: Any) -> Iterator[str]:
    """Those in lists, and in tables of lists."""
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            yield from (one for one in value if isinstance(one, str))
        elif isinstance(value, dict):
            yield from _strings(*value.values())
