"""Errors that reach the user as one message and an exit code."""

import re

from torchmatrix.masking import masked

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_URL = re.compile(r"(?i)(https?:[/\\]+|file://|url: (?=/))(\S*[^\s.,;:)'\"`])")
_PACKAGE_FILE = re.compile(r"[\w.+%!-]+\.(whl|tar\.gz|tar\.bz2|zip|conda)(\.metadata)?")
_PUBLIC_HOSTS = ("pypi.org", "download.pytorch.org")
_URL_QUERY = re.compile(r"(://[^\s?]+|url: /[^\s?]*)\?[^\s)'\"`]+")


class TorchmatrixError(Exception):
    """An error that reaches the user as its cause, a way out, and an exit code."""

    exit_code: int

    def __init__(self, cause: str, way_out: str | None = None) -> None:
        self.cause = redact(cause)
        super().__init__(f"{self.cause}; {way_out}" if way_out else self.cause)


class BadRequest(TorchmatrixError):
    """A request that cannot be carried out as it was given."""

    exit_code = 2


class CannotMeasure(TorchmatrixError):
    """Something that kept a valid request from being measured."""

    exit_code = 3


def redact(text: str) -> str:
    """`text` as it may be shown. Any part of a URL's path can be a token, so the host is left."""

    def shortened(url: re.Match[str]) -> str:
        host, *path = re.split(r"[/\\]", url[2])
        if url[1] == "file://" or host in _PUBLIC_HOSTS or not any(path):
            return url[0]
        return f"{url[1]}{host.rpartition('@')[2]}/{_package_file(url[2], '.../') or '...'}"

    return _URL.sub(shortened, without_credentials(masked(text)))


def without_addresses(text: str) -> str:
    """For a reason, which is stored with results: of a URL, at most the name of a file is left."""

    def named(url: re.Match[str]) -> str:
        if url[1] == "file://":
            return url[2].rstrip("/").rpartition("/")[2].partition("#")[0]
        return _package_file(url[2]) or "..."

    return re.sub(r"\b\w+://\S*[^\s.,;:)'\"`]", "...", _URL.sub(named, text))


def _package_file(address: str, prefix: str = "") -> str | None:
    name = re.split(r"[?#]", address)[0].partition("/")[2].rpartition("/")[2]
    return prefix + name if _PACKAGE_FILE.fullmatch(name) else None


def without_credentials(text: str) -> str:
    """Drop passwords and query tokens from the URLs in `text`. They still tell places apart."""
    return _URL_QUERY.sub(r"\1", _URL_CREDENTIALS.sub("", text))
