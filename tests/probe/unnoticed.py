"""Run by test_interceptor.py in a real build: what a program can tell of the interceptor.

It takes the reader, a folder, and the settings of `check`, and prints what differs.
"""

import copy
import inspect
import io
import json
import os
import pickle
import sys
import warnings
from pathlib import Path

import torch
import torch.fx
import torch.nn.functional as F

from torchmatrix.probe.check.starting import start_watching
from torchmatrix.probe.journal import Places
from torchmatrix.probe.trace.subjects import install
from torchmatrix.probe.trace.tracer import Tracer

warnings.simplefilter("ignore")
reader, folder, settings = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
TENSOR, LAYER = torch.ones(2), torch.nn.Linear(2, 2)
TESTS = [getattr(inspect, name) for name in dir(inspect) if name.startswith("is")]
TESTS = [test for test in TESTS if inspect.isfunction(test)]
QUESTIONS = {
    "kinds": lambda f: [test(f) for test in TESTS],
    "signature": lambda f: str(inspect.signature(f)),
    "unwrapped": lambda f: str(inspect.signature(f, follow_wrapped=False)),
    "spec": lambda f: repr(inspect.getfullargspec(f)),
    "code": lambda f: (inspect.getargs(f.__code__), repr(f.__defaults__), f.__kwdefaults__),
    "file": lambda f: inspect.getfile(inspect.unwrap(f)),
    "names": lambda f: (f.__name__, f.__qualname__, f.__doc__, hasattr(f, "__wrapped__")),
    "module": lambda f: (f.__module__, sorted(f.__dict__)),
    "dir": lambda f: sorted(dir(f)),
    "text": repr,
    "binding": lambda f: inspect.ismethod(type("Holder", (), {"it": f})().it),
    "copies": lambda f: (copy.copy(f) == f, copy.deepcopy([f])[0] == f),
    "pickled": lambda f: (pickle.loads(pickle.dumps(f)) == f, b"torchmatrix" in pickle.dumps(f)),
}


def everything():
    """Each function and method that a program can name, as it gets it."""
    holders = [m for name, m in sys.modules.items() if name.partition(".")[0] == "torch"]
    holders = [m for m in holders if inspect.ismodule(m) and "__file__" in vars(m)]
    holders += {
        v for m in holders for v in vars(m).values() if type(v) in (type, type(torch.Tensor))
    }
    for holder in [*holders, TENSOR, LAYER]:
        names = dir(holder) if holder is TENSOR or holder is LAYER else list(vars(holder))
        for name in names:
            try:
                value = getattr(holder, name)
            except Exception:
                continue
            if inspect.isroutine(value) and not (holder is TENSOR and name == "__reduce_ex__"):
                yield f"{id(holder)} {name}", value


def answers(function):
    found = {}
    for name, question in QUESTIONS.items():
        if name in ("copies", "pickled") and getattr(function, "__self__", None) is TENSOR:
            continue
        try:
            found[name] = question(function)
        except Exception as error:
            found[name] = type(error).__name__
    return found


def is_ours(value):
    return type(getattr(value, "__func__", value)).__module__.startswith("torchmatrix")


class Clamping(torch.nn.Module):
    def forward(self, x):
        return F.dropout(torch.clamp(x, 0), 0.0)


def doings():
    graph = torch.fx.symbolic_trace(Clamping())
    targets = [node.target for node in graph.graph.nodes][1:3]
    encoder = torch.nn.TransformerEncoderLayer(4, 2)
    saved = io.BytesIO()
    torch.save({"act": F.dropout, "model": encoder, "op": torch.clamp}, saved)
    with warnings.catch_warnings(record=True) as warned:
        warnings.filterwarnings("always", module="__main__")
        F.softmax(TENSOR)  # from Python, and from C++
        torch.add(TENSOR, TENSOR, out=torch.ones(5))
    return {
        "warnings": [[warning.filename, warning.lineno] for warning in warned],
        "fx": [targets[0] is torch.clamp, targets[1] is F.dropout, graph.code],
        "fx copied": pickle.loads(pickle.dumps(graph))(TENSOR).tolist(),
        "aliases": [F.conv2d is torch.conv2d, torch.stft is torch.functional.stft],
        "identity": [
            (copy.deepcopy(f) is f, pickle.loads(pickle.dumps(f)) is f)
            for f in (F.dropout, F.relu, torch.stft)
        ],
        "bytes": [pickle.dumps(f).hex() for f in (F.dropout, torch.optim.SGD.zero_grad)],
        "a model": type(pickle.loads(pickle.dumps(encoder))).__name__,
        "saved": b"torchmatrix" in saved.getvalue(),
        "module": [repr(type(torch)), answers(F)["pickled"]],
    }


def start():
    if reader == "check":
        start_watching(settings, folder, Places(str(folder), []))
    else:
        recording = {"role": "lead", "windows": {}, "record": str(folder), "functions": True}
        install(Tracer({"folder": str(folder), "max_steps": None, **recording}, Places(".", [])))


# A fork is watched, and this process never is.
plain, told = dict(everything()), folder / "told.json"
if not os.fork():
    start()
    ours = {key: value for key, value in everything() if key in plain and is_ours(value)}
    told.write_text(json.dumps({"doings": doings(), **{k: answers(v) for k, v in ours.items()}}))
    os._exit(0)
os.wait()
watched, differences = json.loads(told.read_text()), []
for key, theirs in watched.items():
    own = json.loads(json.dumps(doings() if key == "doings" else answers(plain[key])))
    about = plain.get(key, key)
    differences += [f"{about!r} {q}: {own[q]} {theirs[q]}" for q in own if own[q] != theirs[q]]
print(json.dumps({"watched": len(watched), "differences": differences}), flush=True)
os._exit(0)
