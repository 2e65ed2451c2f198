"""The index settings that the user has given to uv and pip. uv's win."""

import configparser
import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import tomli

from torchmatrix.errors import BadRequest
from torchmatrix.files import read_text

PYPI = "https://pypi.org/simple/"


@dataclass(frozen=True)
class IndexSettings:
    """Where the user's pip and uv look for packages."""

    index: str | None  # None stands for PyPI
    extra_indexes: tuple[str, ...]
    find_links: tuple[str, ...]
    no_index: bool
    certificate: str | None
    proxy: str | None
    trusted_hosts: tuple[str, ...]  # each with or without a port


def read_index_settings() -> IndexSettings:
    settings = _pip_settings() | _uv_settings()
    return IndexSettings(
        index=settings.get("index-url") or None,
        extra_indexes=tuple(settings.get("extra-index-url", "").split()),
        find_links=tuple(settings.get("find-links", "").split()),
        no_index=settings.get("no-index", "").lower() in ("1", "true", "yes", "on"),
        certificate=settings.get("cert") or os.environ.get("SSL_CERT_FILE"),
        proxy=_with_scheme(settings["proxy"]) if settings.get("proxy") else None,
        trusted_hosts=tuple(
            host.rpartition("://")[2].rstrip("/")
            for host in settings.get("trusted-host", "").split()
        ),
    )


def proxy_variables() -> dict[str, str]:
    """pip's proxy, for the programs that take theirs from the environment."""
    proxy = read_index_settings().proxy
    return dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], proxy) if proxy else {}


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def pip_only_settings() -> dict[str, str]:
    """What pip was told and uv, which reads its own settings, was not."""
    known_to_uv = _uv_settings()
    return {name: value for name, value in _pip_settings().items() if name not in known_to_uv}


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    try:
        for path in _pip_files():
            with contextlib.suppress(BadRequest):  # pip too passes over a file that it cannot read
                parser.read_string(read_text(path), str(path))
    except configparser.Error as error:
        raise BadRequest(f"pip's configuration cannot be read: {error}") from None
    settings = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings.update({name.replace("_", "-"): value for name, value in parser.items(section)})
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name[4:].lower().replace("_", "-")] = value
    return settings


def _pip_files() -> list[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    folders = [
        platformdirs.site_config_path("pip", appauthor=False),
        Path("/etc"),
        Path.home() / ".pip",
        _config_home() / "pip",
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
        Path(sys.prefix),
    ]
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    return [folder / name for folder in folders] + ([Path(chosen)] if chosen else [])


def _uv_settings() -> dict[str, str]:
    settings: dict[str, str] = {}
    for path in filter(Path.is_file, _uv_files()):
        try:
            table = tomli.loads(read_text(path))
            settings |= _from_uv_table(table | table.get("pip", {}))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise BadRequest(f"{path} cannot be read: {error}") from None
    for variable, name in [
        ("UV_INDEX_URL", "index-url"),
        ("UV_DEFAULT_INDEX", "index-url"),
        ("UV_EXTRA_INDEX_URL", "extra-index-url"),
        ("UV_INDEX", "extra-index-url"),
        ("UV_FIND_LINKS", "find-links"),
        ("UV_INSECURE_HOST", "trusted-host"),
    ]:
        if os.environ.get(variable):
            entries = os.environ[variable].replace(",", " ").split()
            settings[name] = " ".join(map(_without_index_name, entries))
    return settings


def _from_uv_table(table: dict[str, Any]) -> dict[str, str]:
    indexes = [index for index in table.get("index", []) if not index.get("explicit")]
    defaults = [index["url"] for index in indexes if index.get("default")]
    extras = [index["url"] for index in indexes if not index.get("default")]
    settings = {
        "index-url": defaults[0] if defaults else table.get("index-url"),
        "extra-index-url": " ".join([*extras, *table.get("extra-index-url", [])]),
        "find-links": " ".join(table.get("find-links", [])),
        "trusted-host": " ".join(table.get("allow-insecure-host", [])),
        "no-index": "true" if table.get("no-index") else None,
    }
    return {name: value for name, value in settings.items() if value}


def _without_index_name(entry: str) -> str:
    name, equals, address = entry.partition("=")
    return address if equals and "/" not in name else entry


def _uv_files() -> list[Path]:
    if os.environ.get("UV_NO_CONFIG"):
        return []
    if os.environ.get("UV_CONFIG_FILE"):
        return [Path(os.environ["UV_CONFIG_FILE"])]
    return [Path("/etc/uv/uv.toml"), _config_home() / "uv" / "uv.toml"]


def _config_home() -> Path:
    variable = "APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".config")
