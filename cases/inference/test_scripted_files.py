"""Serving a model that was saved as TorchScript."""

import io
import warnings

import torch
from torch import nn

from torchmatrix import case


def published_archive():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the file stands for one that somebody else published

        class Published(torch.jit.ScriptModule):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(1))

        return io.BytesIO(Published().save_to_buffer())


@case(
    "Can I still call `torch.jit.load`?",
    apis=["torch.jit.load"],
    causes={
        "2.10": "jit-load-is-deprecated",
        "2.14": "jit-load-future-warning",
        "2.16": "jit-load-is-removed",
    },
    no_remedy="The newest releases have no public reader for the format. Load the archive on an "
    "older release, save its `state_dict()`, and load that into the model's code.",
)
def test_loading_a_scripted_model(observe):
    """A server or a pipeline loads the exported model this way, and has none of its code."""
    observe("loaded", keys=list(torch.jit.load(published_archive()).state_dict()))
