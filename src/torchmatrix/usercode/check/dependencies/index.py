"""The user's package index: which wheels it has, and their bytes. All of it within bounds."""

import contextlib
import hashlib
import io
import os
import time
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import remotezip
import requests
from packaging.version import Version

from torchmatrix.builds import http
from torchmatrix.builds.listing import (
    IMPATIENT_TIMEOUT,
    Unreachable,
    list_page,
    local_path,
    was_listed,
)
from torchmatrix.builds.settings import PYPI, read_index_settings
from torchmatrix.builds.wheels import Wheel
from torchmatrix.errors import without_credentials
from torchmatrix.files import cache_folder, short_hash, write_atomically
from torchmatrix.progress import Progress
from torchmatrix.usercode.check.dependencies.pins import Pins

A_DAY = 24 * 3600
_LARGEST_DOWNLOAD = 30 * 10**6  # of a larger wheel, single files are fetched
_SMALL = 10**6  # quicker to download than to ask for parts of
_MOST_DOWNLOADED = 300 * 10**6  # in one check, and the most that is kept
_MOST_SECONDS = 60
_PUBLIC = ("pypi.org", "pypi.python.org", "download.pytorch.org")

Releases = dict[Version, list[Wheel]]


class NotLookedUp(Exception):
    """Why a question to the index has no answer."""


def wheel_cache() -> Path:
    return cache_folder() / "wheels"


class Index:
    """The places in which the project's own installer would look."""

    def __init__(self, pins: Pins, *, offline: bool = False) -> None:
        settings = read_index_settings()
        own = [one for one in pins.indexes if _is_own(one)] or [settings.index or PYPI]
        extra = [*filter(_is_own, pins.extra_indexes), *settings.extra_indexes]
        self._indexes = [] if settings.no_index else list(dict.fromkeys([*extra, own[0]]))
        self._links = settings.find_links
        self._silence: dict[str, str] = {}  # why a host is not asked again
        self._offline = offline
        self._downloaded, self._deadline = 0, time.monotonic() + _MOST_SECONDS

    @property
    def key(self) -> str:
        return short_hash(*map(without_credentials, [*self._indexes, *self._links]))

    def releases(self, name: str, named_index: str | None = None) -> Releases:
        """Oldest first. The name of a package on a private index goes to no later one."""
        indexes = [named_index] if named_index and _is_own(named_index) else self._indexes
        wheels = [wheel for page in self._links for wheel in self._list(page, name)]
        for index in indexes:
            listed = self._list(f"{index.rstrip('/')}/{name}/", name)
            wheels += listed
            if listed and http.is_remote(index):  # a folder is rather a cache, with few releases
                break
        found = defaultdict(list)
        for wheel in wheels:
            found[wheel.release].append(wheel)
        return dict(sorted(found.items()))

    @contextlib.contextmanager
    def open(self, wheel: Wheel, *, whole: bool) -> Iterator[zipfile.ZipFile]:
        """`whole` says that many of its files will be read."""
        try:
            with contextlib.ExitStack() as stack:
                yield stack.enter_context(self._archive(wheel, whole, stack))
        except (requests.RequestException, remotezip.RemoteZipError) as error:
            raise NotLookedUp(f"its wheel could not be fetched: {http.explain(error)}") from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
            raise NotLookedUp(f"{wheel.file} cannot be read") from None

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise NotLookedUp(
                f"over {_MOST_SECONDS} s were spent; the next check goes on from here"
            )

    def _list(self, page: str, name: str) -> list[Wheel]:
        if "$" in page:
            raise NotLookedUp("the address of the project's index holds a variable")
        host = urlsplit(page).hostname or ""
        is_silent = self._offline or host in self._silence
        try:
            if is_silent and http.is_remote(page) and not was_listed(page, name):
                raise NotLookedUp(self._silence.get(host, "--offline"))
            self.check_time()
            age = float("inf") if is_silent else A_DAY
            return list_page(page, Progress(), name, patient=False, max_age=age)
        except Unreachable as error:
            self._silence[host] = f"{host} did not answer {error.cause[error.cause.rfind('(') :]}"
            raise NotLookedUp(self._silence[host]) from None

    def _archive(self, wheel: Wheel, whole: bool, stack: contextlib.ExitStack) -> zipfile.ZipFile:
        if not http.is_remote(wheel.url):
            return zipfile.ZipFile(local_path(wheel.url))
        kept = wheel_cache() / f"{identity_of(wheel)}.whl"
        if zipfile.is_zipfile(kept):
            with contextlib.suppress(OSError):
                os.utime(kept)
            return zipfile.ZipFile(kept)
        if self._offline or urlsplit(wheel.url).hostname in self._silence:
            raise NotLookedUp(next(iter(self._silence.values()), "--offline"))
        self.check_time()
        session = stack.enter_context(http.new_session(patient=False))
        size = wheel.size or http.size_of(wheel.url, session, IMPATIENT_TIMEOUT)
        if size > (_LARGEST_DOWNLOAD if whole else _SMALL):
            with contextlib.suppress(remotezip.RangeNotSupported):
                options = {"session": session, "timeout": http.TIMEOUT}
                archive: zipfile.ZipFile
                archive = remotezip.RemoteZip(wheel.url, support_suffix_range=False, **options)
                return archive
        content = self._download(wheel, session)
        with contextlib.suppress(OSError):
            write_atomically(kept, content)
            _trim(kept.parent)
        return zipfile.ZipFile(io.BytesIO(content))

    def _download(self, wheel: Wheel, session: requests.Session) -> bytes:
        if self._downloaded > _MOST_DOWNLOADED:
            raise NotLookedUp("enough was downloaded for one check; the next goes on from here")
        content = bytearray()
        with session.get(wheel.url, stream=True, timeout=http.TIMEOUT) as response:
            response.raise_for_status()
            for block in response.iter_content(2**16):
                content += block
                self._downloaded += len(block)
                self.check_time()
                if len(content) > _LARGEST_DOWNLOAD:
                    raise NotLookedUp("its wheel is large, and the index serves no parts of it")
        if wheel.sha256 and hashlib.sha256(content).hexdigest() != wheel.sha256:
            raise NotLookedUp(f"{wheel.file} does not have the hash that the index lists")
        return bytes(content)


def identity_of(wheel: Wheel) -> str:
    """It is the same wherever the same file lies."""
    changed = None if http.is_remote(wheel.url) else local_path(wheel.url).stat().st_mtime_ns
    return short_hash(wheel.file, wheel.sha256 or (without_credentials(wheel.url), changed))


def _is_own(index: str) -> bool:
    """A project that names a public index is served by the user's mirror of it."""
    return urlsplit(index).hostname not in _PUBLIC


def _trim(folder: Path) -> None:
    total = 0
    for file in sorted(folder.glob("*.whl"), key=lambda one: -one.stat().st_mtime):
        total += file.stat().st_size
        if total > _MOST_DOWNLOADED:
            file.unlink(missing_ok=True)
