"""Show a file's new bytes as a patch, or put them in its place."""

import difflib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.source.editing.documents import CannotEdit


@dataclass(frozen=True)
class FileChange:
    """The bytes that a file had when it was read, and those that it is to have."""

    path: Path
    old: bytes
    new: bytes

    def patch(self, name: str) -> bytes:
        """A unified diff that `git apply` takes, in the file's own encoding."""
        names = _header_name(f"a/{name}"), _header_name(f"b/{name}")
        lines = difflib.diff_bytes(difflib.unified_diff, _lines(self.old), _lines(self.new), *names)
        ending = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + ending for line in lines)

    def write(self) -> None:
        """All at once, through any link, and with the file's own permissions and owner."""
        path = self.path.resolve()
        partial = path.with_name(f".{os.urandom(16).hex()}.partial")
        try:
            status = path.stat()
            if not (os.access(path, os.W_OK) and status.st_mode & 0o222):
                raise CannotEdit("The file is read-only.")
            partial.touch(0o600)
            partial.write_bytes(self.new)
            if hasattr(os, "geteuid") and os.geteuid() == 0:
                os.chown(partial, status.st_uid, status.st_gid)
            shutil.copymode(path, partial)
            if path.read_bytes() != self.old:
                raise CannotEdit("The file has changed since it was read.")
            partial.replace(path)
        except OSError as error:
            raise CannotEdit(f"The file cannot be written: {error.strerror}.") from None
        finally:
            if partial.exists():
                partial.unlink()


def _lines(content: bytes) -> list[bytes]:
    """As git splits them, which is at line feeds alone."""
    *whole, rest = content.split(b"\n")
    return [*(line + b"\n" for line in whole), *filter(None, [rest])]


def _header_name(name: str) -> bytes:
    raw = os.fsencode(name)
    if any(byte < 32 or byte in b'"\\' for byte in raw):
        escaped = (b"\\%03o" % b if b < 32 or b in b'"\\' else bytes([b]) for b in raw)
        return b'"' + b"".join(escaped) + b'"'
    return raw + (b"\t" if b" " in raw else b"")
