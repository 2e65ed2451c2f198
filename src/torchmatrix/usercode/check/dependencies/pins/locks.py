"""The lock files of uv, Poetry, PDM and Pipenv, and the standard's pylock.toml."""

import json
import re
from typing import Any

import tomli

from torchmatrix.usercode.check.dependencies.pins.pin import Style, is_version
from torchmatrix.usercode.check.dependencies.pins.sheet import Sheet

_NOT_FROM_AN_INDEX = {"git", "vcs", "path", "directory", "archive", "url", "file", "editable"}


def read_toml_lock(sheet: Sheet) -> None:
    lock, at = tomli.loads(sheet.text), 0
    for package in lock.get("package") or lock.get("packages") or lock.get("distribution") or []:
        name, source = package["name"], package.get("source", {})
        at = _after(rf"(?m)^\s*name *= *['\"]{re.escape(name)}['\"]", sheet.text, at)
        if "virtual" in source:  # the project itself
            continue
        is_legacy = source.get("type") == "legacy"  # Poetry's word for another index
        index = source.get("url") if is_legacy else source.get("registry", package.get("index"))
        is_direct = not is_legacy and bool(_NOT_FROM_AN_INDEX & {*package, *source})
        version = package.get("version", "")
        _add(sheet, name, version, at, marker=_marker(package), index=index, is_direct=is_direct)


def read_pipenv_lock(sheet: Sheet) -> None:
    lock, at = json.loads(sheet.text), 0
    sources = {one["name"]: one["url"] for one in lock.get("_meta", {}).get("sources", [])}
    sheet.found.indexes += list(sources.values())[:1]
    for group in (group for name, group in lock.items() if name != "_meta"):
        for name, package in group.items():
            at = _after(rf'"{re.escape(name)}"\s*:\s*\{{', sheet.text, at)
            if str(file := package.get("file")).endswith(".whl") and "version" not in package:
                sheet.add_requirement(file, max(at, sheet.text.find(file, at)))
                continue
            _add(
                sheet,
                name,
                package.get("version", "").lstrip("="),
                at,
                marker=package.get("markers"),
                index=sources.get(package.get("index")),
                is_direct=bool(_NOT_FROM_AN_INDEX & {*package}),
            )


def _add(sheet: Sheet, name: str, version: str, at: int, **more: Any) -> None:
    if is_version(version):
        end = _after(rf"version\W+{re.escape(version)}", sheet.text, at)
        sheet.add(name, f"=={version}", end - len(version), end, Style.LOCK, **more)
    else:
        sheet.add(name, "", at, at, Style.LOCK, **more)


def _after(pattern: str, text: str, start: int) -> int:
    match = re.compile(pattern).search(text, start)
    return match.end() if match else start


def _marker(package: dict[str, Any]) -> str | None:
    marker = package.get("resolution-markers") or package.get("marker") or package.get("markers")
    if isinstance(marker, dict):  # Poetry's, by group
        marker = list(marker.values())
    return " or ".join(f"({one})" for one in marker) if isinstance(marker, list) else marker
