"""What a saved file asks of the torch that loads it. Its tensors and arrays are never read."""

from __future__ import annotations

import io
import os
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple, Sequence

from torchmatrix.probe.saved.arrays import width_of
from torchmatrix.probe.saved.opcodes import BrokenError, Made, TooLongError, Walk
from torchmatrix.probe.saved.pickles import OLD_FORMAT, STORAGES

# `torch.save` has written each of the first three, the newest first.
ARCHIVE, SERIES, TAR = "archive", "series", "tar"
TORCHSCRIPT, PICKLE, SAFETENSORS = "torchscript", "pickle", "safetensors"
EXPORTED, POINTER, EMPTY, FOREIGN = "exported", "pointer", "empty", "foreign"
NOT_TORCHS = (SAFETENSORS, FOREIGN)
DAMAGED, TOO_LONG = "damaged", "too long"

_MOST_OPCODES = 1_500_000  # a tensor takes about 25
_MOST_FOREIGN_OPCODES = 20_000  # a plain pickle is mostly a data set
_MOST_INFLATED = 1 << 26
_TAR_MEMBERS = {"pickle", "storages", "tensors"}
_BROKEN_ARCHIVE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError)


class Contents(NamedTuple):
    """It goes through JSON. Classes and functions are written `module:name`."""

    format: str
    fault: str = ""  # why only a part of it is known
    protocol: int = 0
    opcodes: Sequence[str] = ()
    globals: Sequence[str] = ()
    filled: Sequence[str] = ()  # the classes of mappings, other than the plain ones, that get items
    extended: Sequence[str] = ()  # and those of sequences
    layers: Sequence[tuple[str, Sequence[str]]] = ()  # for each class, what all of its objects have
    is_lightnings: bool = False


def contents_at(path: str | os.PathLike[str]) -> Contents:
    with Path(path).open("rb") as file:
        return contents_of(file)


def contents_of(file: IO[bytes]) -> Contents:
    """From where the file stands, which is where it is left."""
    start = file.tell()
    try:
        end = file.seek(0, io.SEEK_END)
        file.seek(start)
        head = file.read(512)
        file.seek(start)
        return _contents(file, head, end)
    finally:
        file.seek(start)


def _contents(file: IO[bytes], head: bytes, end: int) -> Contents:
    if not head:
        return Contents(EMPTY)
    if head.startswith(b"PK\3\4"):
        try:
            return _of_archive(file)
        except _BROKEN_ARCHIVE:
            return Contents(ARCHIVE, DAMAGED)
    if head.startswith(b"version https://git-lfs"):
        return Contents(POINTER)
    if head[4:9] == b"\0\0\0\0{":
        return Contents(SAFETENSORS)
    if head[257:262] == b"ustar":
        return _of_tar(file)
    return _of_pickles(file, end, has_protocol=head[:1] == b"\x80" and head[1:2] in b"\2\3\4\5")


def _of_archive(file: IO[bytes]) -> Contents:
    members = {one.filename.partition("/")[2]: one for one in zipfile.ZipFile(file).infolist()}
    if "constants.pkl" in members:
        return Contents(TORCHSCRIPT)
    if {"archive_format", "serialized_exported_program.json"} & _last_names(members):
        return Contents(EXPORTED)
    if (pickled := members.get("data.pkl")) is None:
        return Contents(FOREIGN)
    if pickled.compress_type == zipfile.ZIP_STORED:  # zipfile would read what it seeks over
        file.seek(pickled.header_offset + 26)
        start = file.seek(sum(struct.unpack("<HH", file.read(4))), io.SEEK_CUR)
        walk = Walk(file, start + pickled.file_size, _MOST_OPCODES)
    elif pickled.file_size > _MOST_INFLATED:
        return Contents(ARCHIVE, TOO_LONG)
    else:
        with zipfile.ZipFile(file).open(pickled) as member:
            walk = Walk(io.BytesIO(member.read(_MOST_INFLATED)), pickled.file_size, _MOST_OPCODES)
    contents = _followed(ARCHIVE, walk)
    is_whole = all(f"data/{key}" in members for key in walk.storages)
    return contents if is_whole else contents._replace(fault=DAMAGED)


def _last_names(members: dict[str, zipfile.ZipInfo]) -> set[str]:
    return {one.filename.rpartition("/")[2] for one in members.values()}


def _of_tar(file: IO[bytes]) -> Contents:
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            first = {getattr(archive.next(), "name", "") for _ in range(len(_TAR_MEMBERS) + 1)}
    except tarfile.TarError:
        return Contents(FOREIGN)
    return Contents(TAR if first >= _TAR_MEMBERS else FOREIGN)


def _of_pickles(file: IO[bytes], end: int, *, has_protocol: bool) -> Contents:
    """A plain pickle, or the series of five that is torch's old format."""
    start, walk = file.tell(), Walk(file, end, _MOST_FOREIGN_OPCODES)
    try:
        first = walk.follow()
    except (BrokenError, TooLongError):
        first = None
    if first not in (OLD_FORMAT, f"{OLD_FORMAT}L"):
        if not any(name.startswith(("torch.", "torch:")) for name in walk.globals):
            return Contents(FOREIGN)
        file.seek(start)
        contents = _followed(PICKLE, Walk(file, end, _MOST_OPCODES))
        return contents if has_protocol or not contents.fault else Contents(FOREIGN)
    walk.left = _MOST_OPCODES
    contents = _followed(SERIES, walk, pickles=4)
    if not contents.fault and file.tell() + sum(map(_bytes_of, walk.storages.values())) > end:
        return contents._replace(fault=DAMAGED)
    return contents


def _bytes_of(storage: tuple[str, int]) -> int:
    """In the old format, its size comes before its data."""
    kind, size = storage
    return 8 + size * width_of(STORAGES.get(kind.partition(":")[2][: -len("Storage")], "uint8"))


def _followed(form: str, walk: Walk, pickles: int = 1) -> Contents:
    values: list[Any] = []
    fault = ""
    try:
        values.extend(walk.follow() for _ in range(pickles))
    except BrokenError:
        fault = DAMAGED
    except TooLongError:
        fault = TOO_LONG
    return Contents(
        form,
        fault,
        walk.protocol,
        tuple(sorted(walk.opcodes)),
        tuple(walk.globals),
        tuple(walk.filled),
        tuple(walk.extended),
        tuple((kind, tuple(sorted(has))) for kind, has in walk.layers.items()),
        any(isinstance(one, Made) and "pytorch-lightning_version" in one.keys for one in values),
    )
