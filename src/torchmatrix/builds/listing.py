"""A project's wheels on a PEP 503 or PEP 691 index, on a page of links, or in a folder."""

import contextlib
import hashlib
import math
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import msgspec
import requests

from torchmatrix import __version__
from torchmatrix.builds import http
from torchmatrix.builds.tokens import hide_path, restore_path
from torchmatrix.builds.wheels import Wheel, is_wheel_of
from torchmatrix.errors import CannotMeasure, without_credentials
from torchmatrix.files import cache_folder, short_hash, write_atomically
from torchmatrix.progress import Progress
from torchmatrix.text import decode

IMPATIENT_TIMEOUT = 4.0

_ACCEPTED = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.01"
)

Reply = TypeVar("Reply")


class _PageListing(msgspec.Struct):
    """The wheels on one page."""

    digest: str  # of the page that it was read from
    wheels: list[Wheel]


class Unreachable(CannotMeasure):
    """A source that gave no usable answer."""


class Forbidden(Unreachable):
    """A source that answered with HTTP 403."""


def list_index(address: str, progress: Progress, *, patient: bool = True) -> list[Wheel]:
    return list_page(address.rstrip("/") + "/torch/", progress, patient=patient)


def list_page(
    address: str,
    progress: Progress,
    project: str = "torch",
    *,
    patient: bool = True,
    max_age: float = 0,
) -> list[Wheel]:
    """An answer from the last `max_age` seconds is taken without asking."""
    if not http.is_remote(address):
        return _list_folder(local_path(address), project)
    key = _key_of(address, project)
    listing = recall(key, _PageListing, max_age) or or_last_answer(
        key, lambda: _fetch(address, project, patient, key), _PageListing, progress
    )
    return [
        msgspec.structs.replace(wheel, url=http.with_credentials_of(address, wheel.url))
        for wheel in listing.wheels
    ]


def was_listed(address: str, project: str) -> bool:
    return recall(_key_of(address, project), _PageListing) is not None


def _key_of(address: str, project: str) -> str:
    return address if project == "torch" else f"{address}#{project}"  # a page can list several


def or_last_answer(
    address: str, ask: Callable[[], Reply], kind: type[Reply], progress: Progress
) -> Reply:
    """Ask a place, and fall back on its last answer if it cannot be reached."""
    try:
        answer = ask()
    except Unreachable as error:
        if (last := recall(address, kind)) is None:
            raise
        progress.note(f"{error}; using the list of releases that it last gave")
        return last
    remember(address, answer)
    return answer


def remember(key: str, answer: object) -> None:
    with contextlib.suppress(OSError):
        stored = hide_path(msgspec.json.encode(answer).decode(), key)
        write_atomically(_remembered(key), stored)


def recall(key: str, kind: type[Reply], max_age: float = math.inf) -> Reply | None:
    try:
        if max(0, time.time() - _remembered(key).stat().st_mtime) >= max_age:
            return None
        stored = decode(_remembered(key).read_bytes())
        return msgspec.json.decode(restore_path(stored, key), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def _remembered(key: str) -> Path:
    return cache_folder() / "listings" / f"list-{short_hash(without_credentials(key))}.json"


def check_hosts(wheels: Iterable[Wheel]) -> None:
    """Try each host that these wheels lie on, until it has once answered.

    It need not be the host that lists them, and a firewall may let through only that one.
    """
    on_hosts = {
        urlsplit(w.url).netloc.rpartition("@")[2]: w for w in wheels if http.is_remote(w.url)
    }
    for host, wheel in on_hosts.items():
        if not recall(key := f"{host} serves wheels", bool):
            with http.new_session(patient=False) as session:
                try:
                    http.size_of(wheel.url, session, IMPATIENT_TIMEOUT)
                except (requests.RequestException, ValueError) as error:
                    raise _unreachable(f"{host}, which holds its wheels,", error) from None
            remember(key, True)


def list_subfolders(address: str, *, patient: bool) -> list[str]:
    import pypi_simple

    response = _get(address, patient, accept="text/html")
    links = pypi_simple.RepositoryPage.from_html(response.content, response.url).links
    return [urlsplit(link.url).path.rstrip("/").rpartition("/")[2] for link in links]


def local_path(address: str) -> Path:
    if address.startswith("file:"):
        return Path(url2pathname(urlsplit(address).path))
    return Path(address).expanduser().absolute()


def _get(address: str, patient: bool, *, accept: str, allowed: int = 200) -> requests.Response:
    timeout = http.TIMEOUT if patient else IMPATIENT_TIMEOUT
    with http.new_session(patient=patient) as session:
        try:
            response = session.get(address, headers={"Accept": accept}, timeout=timeout)
            if response.status_code != allowed:
                response.raise_for_status()
        except (requests.RequestException, ValueError) as error:
            raise _unreachable(address, error) from None
    return response


def _fetch(address: str, project: str, patient: bool, key: str) -> _PageListing:
    response = _get(address, patient, accept=_ACCEPTED, allowed=404)
    digest = short_hash(__version__, response.url, hashlib.sha256(response.content).digest())
    last = recall(key, _PageListing)
    if last and last.digest == digest:  # reading PyPI's page again would take 0.2 s
        return last
    return _PageListing(digest, _wheels_on(response, address, project) if response.ok else [])


def _unreachable(address: str, error: Exception) -> Unreachable:
    kind = Forbidden if http.status_of(error) == 403 else Unreachable
    return kind(f"{address} did not answer ({http.explain(error)})")


def _wheels_on(page: requests.Response, address: str, project: str) -> list[Wheel]:
    import pypi_simple  # slow to import, and an unchanged page has no use for it

    try:
        packages = pypi_simple.ProjectPage.from_response(page, project).packages
    except (ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        raise _unreachable(address, error) from None
    return [
        Wheel(
            file=_file_name(package.url),
            url=_normalised(package.url),
            sha256=_valid_hash(package.digests.get("sha256", "")),
            size=package.size,
            requires_python=package.requires_python,
            yanked=package.is_yanked,
        )
        for package in packages
        if is_wheel_of(project, _file_name(package.url)) and http.is_remote(package.url)
    ]


def _file_name(url: str) -> str:
    """The file's name in a URL. On PyTorch's torch_stable.html, a link's text is not that."""
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _normalised(url: str) -> str:
    """The URL without credentials, and with `+` written `%2B`, as PyTorch's servers demand."""
    parts = urlsplit(url)
    parts = parts._replace(path=parts.path.replace("+", "%2B"))
    # Quoted, because the address becomes a line of a requirements file.
    return requests.utils.requote_uri(
        parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    )


def _valid_hash(digest: str) -> str | None:
    return digest.lower() if re.fullmatch(r"[0-9a-fA-F]{64}", digest) else None


def _list_folder(folder: Path, project: str) -> list[Wheel]:
    return [
        Wheel(file=path.name, url=path.as_uri(), size=path.stat().st_size)
        for path in sorted(folder.glob("*.whl"))
        if is_wheel_of(project, path.name) and path.is_file()
    ]
