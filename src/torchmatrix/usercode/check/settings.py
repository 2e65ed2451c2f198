"""`[tool.torchmatrix]` in a project's pyproject.toml."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import tomli

from torchmatrix.errors import BadRequest
from torchmatrix.files import read_text
from torchmatrix.usercode.check.scan.files import Patterns, patterns_of, shown

_TEXTS, _LISTS = ("to", "from"), ("exclude", "accept")


@dataclass(frozen=True)
class Settings:
    """An option on the command line wins over its setting."""

    file: Path | None = None
    to: str | None = None
    start: str | None = None
    exclude: tuple[str, ...] = ()  # as lines of a .gitignore beside the file
    accept: tuple[str, ...] = ()

    @property
    def excluded(self) -> list[Patterns]:
        return [patterns_of(self.exclude, self.file.parent)] if self.file and self.exclude else []

    def check_accepted(self, causes: Collection[str]) -> None:
        for name in self.accept:
            if name not in causes and not name.startswith(("torch.", "dependency:")):
                (nearest,) = difflib.get_close_matches(name, causes, 1, cutoff=0)
                where = f"{shown(self.file or '')}, [tool.torchmatrix]"
                raise BadRequest(
                    f"{where}: no finding has the id {name!r}; the nearest is {nearest}"
                )


def read_settings(folder: Path) -> Settings:
    """From the nearest file that has the table, up to the root of the repository."""
    for one in (folder, *folder.parents):
        file = one / "pyproject.toml"
        text = read_text(file) if file.is_file() else ""
        if "torchmatrix" in text and (table := _table_in(text, file)) is not None:
            return _settings_of(table, file)
        if (one / ".git").exists():
            break
    return Settings()


def _table_in(text: str, file: Path) -> object:
    try:
        tools = tomli.loads(text).get("tool")
    except tomli.TOMLDecodeError as error:
        raise BadRequest(f"{shown(file)} is not valid TOML: {error}") from None
    return tools.get("torchmatrix") if isinstance(tools, dict) else None


def _settings_of(table: object, file: Path) -> Settings:
    where = f"{shown(file)}, [tool.torchmatrix]"
    if not isinstance(table, dict):
        raise BadRequest(f"{where}: it must be a table")
    for key, value in table.items():
        if key not in (*_TEXTS, *_LISTS):
            nearest = difflib.get_close_matches(key, [*_TEXTS, *_LISTS], 1, cutoff=0)[0]
            raise BadRequest(f"{where}: there is no setting {key!r}; the nearest is {nearest}")
        if key in _TEXTS and not (isinstance(value, str) and value.strip()):
            raise BadRequest(f'{where}: {key} must be text in quotes, such as "2.10"')
        if key in _LISTS and not (isinstance(value, list) and all(type(v) is str for v in value)):
            raise BadRequest(f'{where}: {key} must be a list of texts, such as ["..."]')
    exclude = tuple(
        one.removeprefix(".") if one[:2] == "./" else one for one in table.get("exclude", ())
    )
    return Settings(
        file, table.get("to"), table.get("from"), exclude, tuple(table.get("accept", ()))
    )
