"""Inside a build: `make FOLDER` saves varied files, and `load FOLDER` really loads all below it."""

import argparse
import collections
import contextlib
import datetime
import fractions
import io
import json
import pickle
import sys
import tarfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn


class History(list):
    """A container of the project's own."""


def marked_safe():
    return [argparse.Namespace, collections.defaultdict, History, np.dtype]


def trained():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    optimiser = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimiser, [1])
    model(torch.eye(2)).sum().backward()
    optimiser.step()
    return [part.state_dict() for part in (model, optimiser, scheduler)]


def with_attribute(tensor):
    tensor.note = "kept"
    return tensor


def quantised(layer):
    return torch.quantization.quantize_dynamic(nn.Sequential(layer)).state_dict()


VALUES = {
    "weights.pth": lambda: nn.Linear(2, 1).state_dict(),
    "training.pth.tar": trained,
    "pytorch_model.bin": lambda: {"half": torch.ones(1).half(), "b": torch.ones(1).bfloat16()},
    "lightning.ckpt": lambda: {"pytorch-lightning_version": "1.5.0", "path": Path("runs")},
    "namespace.pt": lambda: {"args": argparse.Namespace(lr=1)},
    "numpy_scalar.pt": lambda: np.float64(0.5),
    "numpy_array.pt": lambda: np.arange(3000.0),
    "numpy_dtype.pt": lambda: np.dtype("float32"),
    "float.pt": lambda: 0.5,
    "set.pt": lambda: {1, 2},
    "frozenset.pt": lambda: frozenset([1]),
    "bytes.pt": lambda: b"\xff" * 5000,
    "empty_bytes.pt": lambda: b"",
    "bytearray.pt": lambda: bytearray(b"ab"),
    "complex.pt": lambda: 1j,
    "huge_integer.pt": lambda: 1 << 4000,
    "range.pt": lambda: range(3),
    "date.pt": lambda: datetime.date(2020, 1, 1),
    "fraction.pt": lambda: fractions.Fraction(1, 2),
    "counter.pt": lambda: collections.Counter("aab"),
    "defaultdict.pt": lambda: collections.defaultdict(None, a=1, b=2),
    "own_list.pt": lambda: History([1, 2]),
    "torch_values.pt": lambda: [torch.float32, torch.device("cpu"), torch.Size([1])],
    "torch_function.pt": lambda: torch.relu,
    "parameter.pt": lambda: nn.Parameter(torch.ones(1)),
    "noted_parameter.pt": lambda: with_attribute(nn.Parameter(torch.ones(1))),
    "noted_tensor.pt": lambda: with_attribute(torch.ones(1)),
    "sparse.pt": lambda: torch.eye(2).to_sparse(),
    "generator_state.pt": torch.get_rng_state,
    "quantised_linear.pt": lambda: quantised(nn.Linear(2, 1)),
    "quantised_lstm.pt": lambda: quantised(nn.LSTM(2, 1)),
    "scheduler.pt": lambda: torch.optim.lr_scheduler.StepLR(
        torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1), 1
    ),
}
SEQUENCE, IMAGE, CLASSES = torch.ones(3, 2, 4), torch.ones(2, 2, 4, 4), torch.tensor([[0, 1]])
# Each is called with these arguments once it is loaded.
LAYERS = {
    "convolution": lambda: (nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU()), IMAGE),
    "gelu": lambda: (nn.GELU(), IMAGE),
    "upsample": lambda: (nn.Upsample(scale_factor=2), IMAGE),
    "instance_norm": lambda: (nn.InstanceNorm2d(2), IMAGE),
    "group_norm": lambda: (nn.GroupNorm(1, 2), IMAGE),
    "pooling": lambda: (nn.Sequential(nn.MaxPool2d(2), nn.AvgPool2d(2), nn.Flatten()), IMAGE),
    "lstm": lambda: (nn.LSTM(4, 2), SEQUENCE),
    "gru": lambda: (nn.GRU(4, 2), SEQUENCE),
    "embedding": lambda: (nn.Embedding(2, 2), CLASSES),
    "embedding_bag": lambda: (nn.EmbeddingBag(2, 2), CLASSES),
    "cross_entropy": lambda: (nn.CrossEntropyLoss(), torch.eye(2), CLASSES[0]),
    "attention": lambda: (nn.MultiheadAttention(4, 2), SEQUENCE, SEQUENCE, SEQUENCE),
    "encoder": lambda: (nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4), 1), SEQUENCE),
    "weight_norm": lambda: (nn.utils.weight_norm(nn.Linear(4, 1)), SEQUENCE),
    "data_parallel": lambda: (nn.DataParallel(nn.Linear(4, 1)), SEQUENCE),
}


def write_tar(path):
    """torch's first format, in which torchvision's early weights were published."""
    members = {"sys_info": {}, "storages": 0, "tensors": 0, "pickle": {"epoch": 1}}
    with tarfile.open(path, "w") as archive:
        for name, value in members.items():
            data = pickle.dumps(value, 2) + (pickle.dumps([], 2) if name == "storages" else b"")
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def make(folder):
    for name, value in VALUES.items():
        torch.save(value(), folder / name)
    for name, layer in LAYERS.items():
        torch.save(layer(), folder / f"layer_{name}.pt")
    old = {"_use_new_zipfile_serialization": False}
    for name in ("weights.pth", "namespace.pt", "numpy_array.pt", "noted_tensor.pt"):
        torch.save(VALUES[name](), folder / f"old_{name}", **old)
    torch.save(LAYERS["gelu"](), folder / "layer_old_gelu.pt", **old)
    for protocol in (1, 3, 4, 5):
        torch.save(torch.ones(1), folder / f"protocol_{protocol}.pt", pickle_protocol=protocol)
        options = {"pickle_protocol": protocol}
        torch.save(LAYERS["gelu"](), folder / f"layer_gelu_{protocol}.pt", **options)
    torch.save(torch.ones(1), folder / "old_protocol_4.pt", pickle_protocol=4, **old)
    for name in ("weights.pth", "old_weights.pth"):
        (folder / f"cut_{name}").write_bytes((folder / name).read_bytes()[:-3])
    write_tar(folder / "first_format.pth")
    if hasattr(torch.jit, "script"):
        torch.jit.script(nn.Linear(2, 1)).save(str(folder / "scripted.ts"))


def attempt(path, way):
    """None if it works, and else the error."""
    allowing = contextlib.nullcontext()
    if way == "marked":
        allowing = torch.serialization.safe_globals(marked_safe())
    options = {"weights_only": way == "true"} if way in ("true", "false") else {}
    try:
        with allowing:
            value = (
                torch.jit.load(str(path)) if path.suffix == ".ts" else torch.load(path, **options)
            )
        if path.name.startswith("layer_"):
            value[0](*value[1:])
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[-300:]}"
    return None


def release_of(version):
    return [int(part) for part in version.split(".")[:2]]


def load(folder):
    ways = ["default"]
    ways += ["true", "false"] if hasattr(torch, "_weights_only_unpickler") else []
    ways += ["marked"] if hasattr(torch.serialization, "safe_globals") else []
    own = release_of(torch.__version__)
    # TorchScript from a newer release can abort the process, and `check` says that it cannot tell.
    paths = [p for p in folder.glob("*/*") if p.suffix != ".ts" or release_of(p.parent.name) <= own]
    print(json.dumps([[str(path), way, attempt(path, way)] for path in paths for way in ways]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"make": make, "load": load}[sys.argv[1]](Path(sys.argv[2]))
