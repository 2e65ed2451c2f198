"""Load a pickle with a stand-in for each class and function that it names, so that none is run."""

from __future__ import annotations

import functools
import io
import pickle
import struct
import zipfile
from typing import IO, Any, Callable

from torchmatrix.probe.saved.arrays import Array, numpy_dtype, strides_of, width_of

OLD_FORMAT = 0x1950A86A20F9469CFC6C  # what torch.save wrote first, before it wrote archives
STORAGES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"},
    **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8"},
    **{"Bool": "bool", "ComplexFloat": "complex64", "ComplexDouble": "complex128"},
    **{"QInt8": "int8", "QUInt8": "uint8", "QInt32": "int32"},
}


class StandIn:
    """What the pickle gave to a class or a function, which `origin` names."""

    origin = ""
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]

    def __new__(cls, *arguments: Any, **_: Any) -> Any:
        made = super().__new__(cls)
        made.arguments, made.state, made.items = arguments, None, {}
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, value: Any) -> None:
        self.items[len(self.items)] = value


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storage: Callable[[str], bytes]) -> None:
        super().__init__(file)
        self._storage = storage
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 holds bytes
            return lambda text, _: text.encode("latin-1")
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return lambda data: load_pickle(io.BytesIO(data))
        return type(name, (StandIn,), {"origin": f"{module}.{name}"})

    def persistent_load(self, saved: Any) -> Array:
        _, kind, key, _, size, *_ = saved
        dtype = self.dtypes[key] = STORAGES[kind.__name__[: -len("Storage")]]
        return Array(dtype, [size], lambda: self._storage(key))


def load_archive(archive: zipfile.ZipFile, pickled: str) -> Any:
    folder = pickled.rpartition("/")[0]
    storage = functools.lru_cache(maxsize=1)(lambda key: archive.read(f"{folder}/data/{key}"))
    return _Unpickler(io.BytesIO(archive.read(pickled)), storage).load()


def load_pickle(file: IO[bytes]) -> Any:
    """A plain one, or the series of them that is torch's old format."""
    places: dict[str, tuple[int, int]] = {}

    def storage(key: str) -> bytes:
        file.seek(places[key][0])
        return file.read(places[key][1])

    def load() -> Any:
        return _Unpickler(file, storage).load()

    first = load()
    if first != OLD_FORMAT:
        if file.read(1):
            raise ValueError("more follows the pickle")
        return first
    load(), load()  # the protocol, and the machine
    unpickler = _Unpickler(file, storage)
    value = unpickler.load()
    for key in load():
        length = struct.unpack("<q", file.read(8))[0] * width_of(unpickler.dtypes[key])
        places[key] = file.tell(), length
        file.seek(length, io.SEEK_CUR)
    return value


def plain(value: StandIn) -> Any:
    """The array or the container that it stands for, or else itself."""
    name, given = value.origin.rpartition(".")[2], value.arguments
    if name in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_qtensor"):
        array = given[0]._replace(offset=given[1], shape=given[2], strides=given[3])
        return {"integers": array, "scale": given[4]} if name == "_rebuild_qtensor" else array
    if name.startswith("_rebuild_parameter") or name == "TorchVersion":
        return given[0]
    if name.startswith("_rebuild_from_type"):
        return given[0](*given[2])
    if value.origin in ("collections.OrderedDict", "collections.defaultdict"):
        return value.items  # its state is a state dict's `_metadata`
    if name in ("set", "frozenset") and given:
        return set(given[0])
    if value.origin.startswith("numpy"):
        if name == "scalar":
            return _numpy_array((), given[0], False, given[1])
        if name == "_reconstruct":
            return _numpy_array(*value.state[1:])
        if name == "_frombuffer":
            return _numpy_array(given[2], given[1], given[3] == "F", given[0])
    return value


def _numpy_array(shape: Any, dtype: StandIn, by_columns: bool, data: Any) -> Any:
    name = dtype.state[1] != ">" and numpy_dtype(dtype.arguments[0])
    if not name:
        return data
    return Array(name, shape, lambda: data, strides_of(shape, by_columns=by_columns))
