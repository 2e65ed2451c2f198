"""Open a saved file as containers that hold arrays."""

from __future__ import annotations

import ast
import io
import json
import mmap
import zipfile
from typing import IO, Any

from torchmatrix.probe.saved.arrays import Array, numpy_dtype, strides_of
from torchmatrix.probe.saved.pickles import load_archive, load_pickle

_NPY = b"\x93NUMPY"
_SAFETENSORS = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}


def may_hold_values(start: bytes) -> bool:
    """By its first nine bytes, since a checkpoint can have any name."""
    is_pickle = start[:1] == b"\x80" and start[1:2] in (b"\2", b"\3", b"\4", b"\5")
    return is_pickle or start.startswith((_NPY, b"PK\3\4")) or start[4:9] == b"\0\0\0\0{"


def load(file: IO[bytes]) -> Any:
    """The arrays can be read for as long as the file is open."""
    data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    start = bytes(data[:9])
    if start.startswith(_NPY):
        return _npy(data)
    if start[4:9] == b"\0\0\0\0{":
        return _safetensors(data)
    if not start.startswith(b"PK"):
        return load_pickle(file)
    archive = zipfile.ZipFile(file)
    names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        return {name[:-4]: _npy(memoryview(archive.read(name))) for name in names}
    (pickled,) = (name for name in names if name.split("/")[1:] == ["data.pkl"])
    if any(name.split("/")[1:2] == ["code"] for name in names):
        raise ValueError("TorchScript's code is no value")
    return load_archive(archive, pickled)


def _npy(data: memoryview) -> Any:
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    header = ast.literal_eval(bytes(data[start:end]).decode())
    shape, code = header["shape"], header["descr"]
    if code == "|O":
        return load_pickle(io.BytesIO(data[end:]))
    if code[:2] == "<U":
        return bytes(data[end:]).decode("utf-32-le").replace("\0", " ")
    strides = strides_of(shape, by_columns=header["fortran_order"])
    return Array(numpy_dtype(code) or code, shape, lambda: data[end:], strides)


def _safetensors(data: memoryview) -> dict[str, Array]:
    end = 8 + int.from_bytes(data[:8], "little")

    def array(entry: dict[str, Any]) -> Array:
        kind, start = entry["dtype"].rstrip("0123456789"), end + entry["data_offsets"][0]
        dtype = "bool" if kind == "BOOL" else _SAFETENSORS[kind] + entry["dtype"][len(kind) :]
        return Array(dtype, entry["shape"], lambda: data[start:])

    header = json.loads(bytes(data[8:end]))
    return {name: array(entry) for name, entry in header.items() if name != "__metadata__"}
