"""Running uv."""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
import tomli
import uv

from torchmatrix import processes
from torchmatrix.builds import http
from torchmatrix.builds.http import is_remote
from torchmatrix.builds.listing import local_path
from torchmatrix.builds.settings import pip_only_settings, proxy_variables, read_index_settings
from torchmatrix.errors import CannotMeasure, redact, without_addresses
from torchmatrix.protection.site import Site

_PROGRAM = uv.find_uv_bin()  # here, since two threads that look at once trip over `sysconfig`
# Settings that would change what is installed, or where. Those about the network are kept.
_IGNORED = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME)|UV_(PYTHON|SYSTEM_PYTHON|TORCH_BACKEND|CONSTRAINT"
    r"|OVERRIDE|EXCLUDE|EXCLUDE_NEWER|RESOLUTION|PRERELEASE|REQUIRE_HASHES|NO_VERIFY_HASHES"
    r"|NO_CACHE|COMPILE_BYTECODE|VENV_SEED|WORKING_DIR\w*|PROJECT)"
)

# uv would open 50, and look the host up for each. A name server can drop part of such a burst,
# and each lost answer is waited for, for 5 s.
_CONNECTIONS = "8"

_FAULTS = [
    (r"No space left|quota exceeded", "the disk is full; free space or lower --disk-budget"),
    (r"[Hh]ash mismatch", "a download does not have the hash that the index gives for it"),
    (
        r"end of file before|unexpected EOF|UnexpectedEof|error decoding response|body from conn",
        "a download was cut short; run again to resume",
    ),
]


class Conflict(CannotMeasure):
    """No versions satisfy the requirements, and trying again will not change that."""


@dataclass(frozen=True)
class Package:
    """One resolved package, ready to install."""

    name: str
    version: str
    requirement: str  # a line for a requirements file
    identity: str  # equal for packages whose installed files are equal
    size: int


_site: ContextVar[Site | None] = ContextVar("site", default=None)


@contextlib.contextmanager
def running_in(site: Site | None) -> Iterator[None]:
    """In this block, uv and the build backends that it starts run in the site."""
    before = _site.set(site)
    try:
        yield
    finally:
        _site.reset(before)


def run_uv(
    arguments: processes.Command,
    scratch: Path,
    *,
    companions: str | None = None,
    timeout: float | None = None,
    lines: Sequence[str] = (),
) -> str:
    """Run uv and return its output. Its cache goes in `scratch`, within the disk budget.

    `lines` are those of the requirements file that it is given.
    """
    variables = {name: value for name, value in os.environ.items() if not _IGNORED.fullmatch(name)}
    variables |= _index_variables(companions) | _index_named_in(lines) | proxy_variables()
    variables.setdefault("UV_CONCURRENT_DOWNLOADS", _CONNECTIONS)
    variables["UV_NO_WRAP"] = "1"  # the second half of a wrapped URL would not be known for one
    variables |= {"UV_CACHE_DIR": str(scratch / "uv-cache"), "UV_LINK_MODE": "hardlink"}
    command = [_PROGRAM, "--color=never", "--no-progress", *arguments]
    if arguments[0] == "pip" and pip_only_settings().get("no-index", "0") not in ("0", "false"):
        command.append("--no-index")
    if site := _site.get():
        command, variables = [*site.warden(scratch), *command], variables | site.variables()
    done = processes.run(command, variables=variables, folder=scratch, timeout=timeout)
    if done.returncode and "UnknownIssuer" in done.stderr:
        # pip trusts both its own certificates and the system's, and uv one or the other.
        variables |= {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1"}  # its name before uv 0.11
        done = processes.run(command, variables=variables, folder=scratch, timeout=timeout)
    if done.returncode:
        error = Conflict if "No solution found" in done.stderr else CannotMeasure
        raise error(_explain(done.stderr))
    return done.stdout


def resolve(
    requirements: Sequence[str],
    python_version: str,
    scratch_parent: Path,
    *,
    options: Mapping[str, Sequence[str]],
    companions: str | None = None,
    prereleases: bool = False,
) -> list[Package]:
    """Choose versions. `options` maps flags such as `--excludes` to the lines of their files."""
    with tempfile.TemporaryDirectory(dir=scratch_parent) as folder:
        scratch = Path(folder)
        arguments: list[str | Path] = ["pip", "compile", _listed(scratch / "in.txt", requirements)]
        arguments += ["--format=pylock.toml", "--python-version", python_version]
        arguments += ["--python", sys.executable]  # uv wants one, and PATH may have none
        arguments += ["--prerelease=allow"] if prereleases else []
        for flag, lines in options.items():
            arguments += [flag, _listed(scratch / f"{flag.strip('-')}.txt", lines)]
        lock = tomli.loads(run_uv(arguments, scratch, companions=companions, lines=requirements))
        _ask_for_sizes(lock.get("packages", []), companions)
        return [_package(entry, scratch) for entry in lock.get("packages", [])]


def install(
    packages: Sequence[Package],
    python: Path,
    scratch: Path,
    *,
    target: Path | None = None,
    companions: str | None = None,
    index_lines: Sequence[str] = (),
) -> None:
    lines = [*index_lines, *(package.requirement for package in packages)]
    listed = _listed(scratch / "install.txt", lines)
    arguments: list[str | Path] = ["pip", "install", "--no-deps", "--python", python, "-r", listed]
    if target:
        arguments += ["--target", target]
    run_uv(arguments, scratch, companions=companions, lines=lines)
    _redact_origins(target or python.parents[1])


def _redact_origins(folder: Path) -> None:
    """uv notes the URL that a package came from, with any token in its path."""
    for site in [folder, *folder.glob("lib/*/site-packages"), folder / "Lib" / "site-packages"]:
        for record in site.glob("*.dist-info/direct_url.json"):
            origin = json.loads(record.read_bytes())
            if "archive_info" in origin and (shown := redact(origin["url"])) != origin["url"]:
                record.write_text(json.dumps(origin | {"url": shown}), encoding="utf-8")


def _index_named_in(lines: Sequence[str]) -> dict[str, str]:
    """pip lets a file's index win over its settings, and uv does the opposite."""
    named = [line.split(maxsplit=1)[1] for line in lines if line.startswith("--index-url ")]
    return {"UV_DEFAULT_INDEX": os.path.expandvars(named[-1])} if named else {}


def _listed(path: Path, lines: Sequence[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _ask_for_sizes(entries: Sequence[dict[str, Any]], companions: str | None) -> None:
    """Fill in what an index does not list, as PyTorch's does not. The disk budget needs it."""
    wheels = [entry["wheels"][-1] for entry in entries if entry.get("wheels")]
    unsized = [w for w in wheels if not w.get("size") and is_remote(w.get("url", ""))]
    if not unsized:
        return
    settings = read_index_settings()

    def ask(wheel: dict[str, Any]) -> None:
        url = wheel["url"]
        for index in filter(None, [companions, settings.index, *settings.extra_indexes]):
            url = http.with_credentials_of(index, url)
        with contextlib.suppress(requests.RequestException, ValueError):  # the install will say
            wheel["size"] = http.size_of(url, session, http.TIMEOUT)

    with http.new_session(patient=False) as session, ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, unsized))


def _package(entry: dict[str, Any], scratch: Path) -> Package:
    name, version = entry["name"], entry.get("version", "")
    direct = entry.get("archive") or entry.get("directory") or entry.get("vcs")
    files = entry.get("wheels") or [direct or entry.get("sdist", {})]
    places = [
        file.get("url") or (scratch / file.get("path", "")).resolve().as_uri() for file in files
    ]
    requirement = f"{name} @ {places[0]}" if direct else f"{name}=={version}"
    if "vcs" in entry:
        requirement = f"{name} @ git+{places[0]}@{entry['vcs']['commit-id']}"
    if entry.get("directory", {}).get("editable"):
        requirement = f"-e {places[0]}"
    elif direct and "subdirectory" in direct:
        requirement += f"#subdirectory={direct['subdirectory']}"
    size = files[-1].get("size", 0)
    if not size and places[-1].startswith("file:"):
        size = local_path(places[-1]).stat().st_size
    identity = " ".join(sorted(place.rpartition("/")[2] for place in places))
    return Package(name, version, requirement, identity, size)


def _index_variables(companions: str | None) -> dict[str, str]:
    """The index settings as variables, since arguments would show a password to every user."""
    pip = pip_only_settings()
    extra_indexes = pip.get("extra-index-url", "").split()
    links = pip.get("find-links", "").split() or os.environ.get("UV_FIND_LINKS", "").split(",")
    if companions and is_remote(companions):
        extra_indexes = [companions, *extra_indexes, os.environ.get("UV_EXTRA_INDEX_URL", "")]
    elif companions:
        links.append(companions)
    links = [link for link in links if link and (is_remote(link) or local_path(link).exists())]
    variables = {
        "UV_DEFAULT_INDEX": pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(extra_indexes).strip(),
        # pip's rule. Under uv's, an extra index with one version of NumPy hides all others.
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra_indexes else "",
        "UV_FIND_LINKS": ",".join(x if is_remote(x) else local_path(x).as_uri() for x in links),
        "SSL_CERT_FILE": pip.get("cert", ""),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
    }
    return {name: value for name, value in variables.items() if value}


def _explain(stderr: str) -> str:
    for pattern, explanation in _FAULTS:
        if re.search(pattern, stderr):
            return explanation
    start = re.search(r"^\s*(error:|\u00d7)", stderr, re.MULTILINE)
    message = re.sub(r"[\u2500-\u25ff\u00d7]", " ", stderr[start.end() if start else 0 :])
    return " ".join(without_addresses(message).split())[:600] or "uv was ended before it finished"
