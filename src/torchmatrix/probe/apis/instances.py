"""Build layers, optimisers, schedulers, loaders and the like, and list their attributes."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from typing import Any, Callable

import torch

from torchmatrix.probe.apis import rows
from torchmatrix.probe.apis.children import in_child
from torchmatrix.probe.apis.names import type_name
from torchmatrix.probe.apis.rows import Row
from torchmatrix.probe.apis.syntax import assigned_on_self

_HOMES = (
    "torch.nn.modules.",
    "torch.nn.parallel.",
    "torch.optim.",
    "torch.utils.data.dataloader.DataLoader",
    "torch.utils.data.dataset.",
    "torch.utils.data.distributed.",
    "torch.utils.data.sampler.",
    "torch.distributions.",
    "torch.amp.grad_scaler.GradScaler",
    "torch.cuda.amp.grad_scaler.GradScaler",
)
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_WANTED_THOUGH_OPTIONAL = {"total_steps", "num_replicas", "rank", "probs", "covariance_matrix"}


def instance_rows(classes: dict[str, type]) -> dict[str, Row]:
    wanted = {scope: kind for scope, kind in classes.items() if scope.startswith(_HOMES)}
    built = in_child({s: functools.partial(_attributes, kind) for s, kind in wanted.items()})
    listing = {}
    for scope, attributes in built.items():
        listing[f"{scope}():"] = Row(rows.INSTANCE)
        for base in wanted[scope].__mro__:
            file = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
            for name in assigned_on_self(file, base.__name__):
                if not hasattr(wanted[scope], name):
                    listing[f"{scope}():{name}"] = Row(rows.ELSEWHERE)
        for name, kind in attributes.items():
            listing[f"{scope}():{name}"] = Row(rows.ATTRIBUTE, kind)
    return listing


def _attributes(kind: type) -> dict[str, str]:
    if kind.__name__ == "DistributedDataParallel":
        _start_process_group()
    attributes = dict(vars(_built(kind)))
    for registry in _REGISTRIES:
        attributes.update(attributes.get(registry, {}))
    return {name: type_name(value) for name, value in attributes.items() if name.isidentifier()}


def _start_process_group() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    store = torch.distributed.FileStore("process-group", 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)


def _built(kind: type) -> Any:
    """With its defaults. A parameter that has none gets what its name suggests, else a number."""
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    needed = [
        name
        for name, one in list(parameters.items())[1:]
        if not one.kind.name.startswith("VAR")
        and (
            one.default is one.empty
            or name in _WANTED_THOUGH_OPTIONAL
            or "<req" in repr(one.default)
        )
    ]
    samples = _samples()
    others = [4, 0.5, torch.ones(2) / 2, torch.eye(2)]
    while True:
        other = others.pop(0)
        try:
            return kind(**{name: samples[name]() if name in samples else other for name in needed})
        except Exception:
            if not others:
                raise


@functools.lru_cache(maxsize=None)
def _samples() -> dict[str, Callable[[], Any]]:
    def layer() -> Any:
        return torch.nn.Linear(4, 4)

    @functools.lru_cache(maxsize=None)
    def shared_optimizer() -> Any:
        return optimizer()

    def optimizer() -> Any:
        return torch.optim.SGD(layer().parameters(), lr=0.1, momentum=0.9)

    return {
        **dict.fromkeys(["module", "model"], layer),
        **dict.fromkeys(["dataset", "data_source", "indices", "sampler"], lambda: [0, 1, 2, 3]),
        **dict.fromkeys(["milestones", "cutoffs"], lambda: [2]),
        **dict.fromkeys(["lr", "gamma", "base_lr", "swa_lr"], lambda: 0.1),
        **dict.fromkeys(["rank", "low"], lambda: 0),
        "params": lambda: [layer().weight],
        "optimizer": shared_optimizer,
        "schedulers": lambda: [torch.optim.lr_scheduler.StepLR(shared_optimizer(), 1)] * 2,
        "lr_lambda": lambda: abs,
        "datasets": lambda: [[0, 1]],
        "weights": lambda: [0.5, 0.5],
        "drop_last": lambda: False,
        "unflattened_size": lambda: (2, 2),
        "output_size": lambda: 2,
        "encoder_layer": lambda: torch.nn.TransformerEncoderLayer(4, 2, 4),
        "decoder_layer": lambda: torch.nn.TransformerDecoderLayer(4, 2, 4),
    }
