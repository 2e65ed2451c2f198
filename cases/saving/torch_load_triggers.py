import contextlib
import io
import itertools
import os
import pickletools
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

import torch

from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import any_of, of_call, only_if

ALLOWED = ["collections OrderedDict", "collections Counter", "_codecs encode"]
ALLOWED += [
    f"{m} {name}" for m in ("builtins", "__builtin__") for name in ("set", "bytearray", "complex")
]
ALLOWED += ["torch *", "torch.cuda *", "torch.* _rebuild*", "torch.* _get_layout*"]
ALLOWED += [
    "torch.nn.parameter Parameter",
    "torch.storage UntypedStorage",
    "torch.storage TypedStorage",
]
MOST_OPCODES = 500_000
LEGACY_HEADERS = 3  # a magic number, a version and the system's sizes, each a pickle


@contextlib.contextmanager
def opened(file):
    """The file at its start, or an empty one if reading would use it up."""
    if isinstance(file, (str, os.PathLike)) and Path(file).is_file():
        with Path(file).open("rb") as stream:
            yield stream
    elif isinstance(file, io.IOBase) and not file.closed and file.seekable():
        start = file.tell()
        try:
            yield file
        finally:
            file.seek(start)
    else:
        yield io.BytesIO()


def is_archive(stream):
    start = stream.tell()
    magic = stream.read(4)
    stream.seek(start)
    return magic == b"PK\x03\x04"


def members_of(file):
    with contextlib.suppress(OSError, zipfile.BadZipFile), opened(file) as stream:
        if is_archive(stream):
            return [name.partition("/")[2] for name in zipfile.ZipFile(stream).namelist()]
    return []


def opcodes_of(file):
    """Those of the main pickle, which is read and never run. A broken file has none."""
    broken = (OSError, ValueError, StopIteration, zipfile.BadZipFile)
    with contextlib.suppress(*broken), opened(file) as stream:
        if is_archive(stream):
            archive = zipfile.ZipFile(stream)
            stream = archive.open(next(n for n in archive.namelist() if n.endswith("/data.pkl")))
        else:
            for _ in range(LEGACY_HEADERS):
                list(itertools.islice(pickletools.genops(stream), 100))
        opcodes = itertools.islice(pickletools.genops(stream), MOST_OPCODES)
        return [
            (code.name, value) for code, value, _ in opcodes if code.name in ("PROTO", "GLOBAL")
        ]
    return []


def leaves_weights_only_out(call):
    is_chosen = call.keywords.get("weights_only") is not None or call.given.get("pickle_module")
    return not (is_chosen or call.is_torchs)


@trigger("load-warns-without-weights-only", calls="torch.load", cases=["loading-plain-weights"])
@trigger("load-stops-warning", calls="torch.load")
def weights_only_is_left_out(call):
    """`torch.load` is not given `weights_only`."""
    return leaves_weights_only_out(call) and "it leaves `weights_only` out"


@trigger(
    "load-defaults-to-weights-only",
    calls="torch.load",
    cases=[
        "loading-checkpoint-with-arguments",
        "loading-whole-model",
        "loading-numpy-scalar",
        "loading-newer-pickle-protocol",
    ],
)
@trigger("load-warns-without-weights-only", calls="torch.load")
def file_holds_more_than_weights(call):
    """`torch.load` is not given `weights_only`, and the file names a class or a function that is
    not on the allowed list, or has a pickle protocol above 3."""
    if not leaves_weights_only_out(call) or os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"):
        return None
    if "constants.pkl" in members_of(call.given["f"]):
        return None
    added = getattr(torch.serialization, "get_safe_globals", list)()
    safe = {
        entry[1] if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"
        for entry in added
    }
    for code, value in opcodes_of(call.given["f"]):
        if code == "PROTO" and value > 3:
            return f"the file has pickle protocol {value}"
        if code == "GLOBAL" and not any(fnmatchcase(value, one) for one in ALLOWED):
            name = value.replace(" ", ".").replace("__builtin__", "builtins")
            if name not in safe:
                return f"the file needs `{name}`"
    return None


@trigger("load-defaults-to-weights-only", calls="torch.load", cases=["loading-torchscript-archive"])
@trigger(
    "load-warns-without-weights-only", calls="torch.load", cases=["loading-torchscript-archive"]
)
def archive_is_loaded_by_default(call):
    """`torch.load` is given a TorchScript archive, and no `weights_only`."""
    return leaves_weights_only_out(call) and file_is_torchscript(call)


@trigger("load-refuses-torchscript", calls="torch.load")
def file_is_torchscript(call):
    """`torch.load` is given a TorchScript archive."""
    return "constants.pkl" in members_of(call.given["f"]) and "the file is a TorchScript archive"


@trigger("load-takes-weights-only", calls="torch.load")
def weights_only_is_passed(call):
    """`torch.load` is given `weights_only`."""
    is_passed = "weights_only" in call.keywords and not call.is_torchs
    return is_passed and "it passes `weights_only`"


@trigger("save-opens-file-in-cpp", calls="torch.save")
def folder_is_missing(call):
    """`torch.save` is given a path in a folder that does not exist, where the program handles
    `OSError` or its kin."""
    path = call.given["f"]
    if not isinstance(path, (str, os.PathLike)) or Path(path).parent.is_dir():
        return None
    errors = ("FileNotFoundError", "OSError", "IOError")
    is_handled = any_of(of_call(call, "expects", errors, frame=frame) for frame in range(3))
    return only_if("the folder does not exist", is_handled)


@trigger("typed-storage-is-deprecated", calls="torch.Tensor.storage")
def storage_is_taken(call):
    """The program calls `Tensor.storage()`."""
    return not call.is_torchs and "it calls `storage()`"


undetectable(
    "generator-can-be-pickled",
    "A generator is an object of C++, and pickling it calls nothing that can be watched.",
)
