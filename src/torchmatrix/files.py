"""Where torchmatrix keeps things, and how it writes them."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from torchmatrix.errors import BadRequest
from torchmatrix.text import decode

PACKAGE = Path(__file__).parent


def cache_folder() -> Path:
    chosen = os.environ.get("TORCHMATRIX_CACHE")
    base = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("torchmatrix")
    # A folder of our own, so that nothing a user keeps in TORCHMATRIX_CACHE is ever evicted.
    return base.absolute() / "torchmatrix-1"


def shipped(name: str) -> Path:
    """The folder `cases` or `reports`: in the package in a wheel, at the root in a checkout."""
    in_wheel = PACKAGE / "shipped" / name
    return in_wheel if in_wheel.is_dir() else PACKAGE.parents[1] / name


def head_of(file: Path, size: int) -> bytes:
    """Its first bytes. There are none if it cannot be read."""
    try:
        if not file.is_file():  # reading a pipe would never end
            return b""
        with file.open("rb") as content:
            return content.read(size)
    except OSError:
        return b""


def read_text(path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> str:
    try:
        return re.sub(r"\r\n?", "\n", decode(read(path)))
    except OSError as error:
        raise BadRequest(f"cannot read {path}: {error.strerror}") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    """As far as it can be removed, and also where a run has taken its own rights away."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def hash_of_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        content = path.read_bytes()
        digest.update(f"{path.name!a} {len(content)}\n".encode() + content)
    return digest.hexdigest()[:12]


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
