"""Requirements files, and conda's environment files, which can hold one."""

import re
from pathlib import Path
from typing import Any

from torchmatrix.environments.file_options import split_options
from torchmatrix.errors import BadRequest
from torchmatrix.usercode.check.dependencies.pins.pin import Style
from torchmatrix.usercode.check.dependencies.pins.sheet import Sheet

_COMMENT_OR_CONTINUATION = re.compile(r"(?m)(?:^|(?<=\s))#.*|\\\n")
_CONDA = re.compile(r"(?:(?P<channel>\S+)::)?(?P<name>[\w.-]+)(?P<limits>.*)")
_CONDA_VERSION = re.compile(r"\s*(==|=|)\s*(\d[\w.+!]*?)(\.?\*)?(?:[= ]+(\S+))?\s*")
_ON_PYPI = dict.fromkeys(["pytorch", "pytorch-cpu", "pytorch-gpu"], "torch")


def read_requirements(sheet: Sheet) -> list[Path]:
    """Returns the files that it includes."""
    text = _COMMENT_OR_CONTINUATION.sub(lambda match: " " * len(match[0]), sheet.text)
    if re.search(r"(?m)^# platform: [\w-]+$", sheet.text):  # from `conda list --export`
        for line in re.finditer(r"\S+", text):
            _add_conda(sheet, line[0], line.start(), is_private=False)
        return []
    lines = re.finditer(r"\S.*", text.replace("\t", " "))
    return [file for line in lines for file in _add_line(sheet, line[0], line.start())]


def read_conda(sheet: Sheet) -> list[Path]:
    import yaml  # slow to import

    try:
        top = _fields(yaml.compose(sheet.text, yaml.SafeLoader))
    except yaml.YAMLError:
        raise BadRequest("it is not valid YAML") from None
    is_private = any("/" in str(one.value) for one in _items(top.get("channels")))
    included = []
    for item in _items(top.get("dependencies")):
        if isinstance(item.value, str):
            _add_conda(sheet, item.value, _start_of(item), is_private=is_private)
        for line in _items(_fields(item).get("pip")):
            included += _add_line(sheet, str(line.value), _start_of(line))
    return included


def _add_line(sheet: Sheet, line: str, start: int) -> list[Path]:
    try:
        options = split_options(line.rstrip(), "")
    except BadRequest as error:
        sheet.complain(start, error.cause.removeprefix(": "))
        return []
    included = []
    for flag, value in options:
        if flag in (None, "--editable"):
            sheet.add_requirement(value, start + line.index(value))
        elif flag in ("--requirement", "--constraint") and "://" not in value:
            included.append(sheet.file.parent / value.removeprefix("file:").replace("\\", "/"))
        elif flag in ("--requirement", "--constraint"):
            sheet.complain(start, "a file at an address is not fetched")
        elif flag == "--index-url":
            sheet.found.indexes.append(value)
        elif flag == "--extra-index-url":
            sheet.found.extra_indexes.append(value)
    return included


def _add_conda(sheet: Sheet, text: str, start: int, *, is_private: bool) -> None:
    if not (match := _CONDA.fullmatch(text)) or text.startswith("_"):
        return
    specifier = limits = match["limits"].strip()
    if one := _CONDA_VERSION.fullmatch(limits):
        # `=1.13` allows any 1.13.x. With a patch or a build, only one release fits.
        sign, version, star, build = one.groups()
        is_exact = not star and (sign == "==" or build or version.count(".") > 1)
        specifier = f"=={version}" if is_exact else f"=={version}.*"
    name, end = _ON_PYPI.get(match["name"], match["name"]), start + len(text.rstrip())
    is_direct = is_private or "/" in (match["channel"] or "")
    try:
        sheet.add(name, specifier, end - len(limits), end, Style.CONDA, is_direct=is_direct)
    except ValueError:  # such as tzdata's `2023c`, or `1.12|1.13`
        sheet.add(name, "", end - len(limits), end, Style.CONDA, is_direct=is_direct)


def _fields(node: Any) -> dict[str, Any]:
    is_mapping = getattr(node, "id", None) == "mapping"
    return {str(key.value): value for key, value in node.value} if is_mapping else {}


def _items(node: Any) -> list[Any]:
    return list(node.value) if getattr(node, "id", None) == "sequence" else []


def _start_of(node: Any) -> int:
    return int(node.start_mark.index) + bool(getattr(node, "style", None))  # after a quote
