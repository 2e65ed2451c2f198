"""Exporting a trained model to ONNX, with and without the packages that the exporter asks for."""

import inspect
from pathlib import Path

import torch
from torch import nn

from torchmatrix import case, remedy


def export(**options):
    model = nn.Linear(32, 32).eval()
    torch.onnx.export(model, torch.ones(1, 32), "model.onnx", **options)
    return sorted(path.name for path in Path().glob("model.*"))


def older_exporter():
    return {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}


@case(
    "Can I export to ONNX with nothing installed but torch?",
    apis=["torch.onnx.export"],
    causes={
        "2.0": "onnx-export-needs-onnx",
        "2.7": "onnx-export-warns-of-its-parts",
        "2.8": "older-onnx-exporter-is-deprecated",
        "2.9": "onnx-export-uses-onnxscript",
    },
    only_on="cpu",
    no_remedy="No code avoids it. Install `onnx` and `onnxscript` beside torch.",
)
def test_exporting_to_onnx(observe):
    """A training image writes the file, and another machine serves it."""
    observe("exported", files=export())


@case(
    "Can I export to ONNX with `onnx` installed?",
    apis=["torch.onnx.export"],
    causes={
        "2.7": "onnx-export-warns-of-its-parts",
        "2.8": "older-onnx-exporter-is-deprecated",
        "2.9": "onnx-export-uses-onnxscript",
    },
    only_on="cpu",
    library="onnx",
)
def test_exporting_with_onnx_installed(observe):
    """Most projects that export list `onnx` among their requirements, to check the file."""
    observe("exported", files=export())


@case(
    "Which files does an export to ONNX write, with `onnxscript` installed?",
    apis=["torch.onnx.export"],
    causes={
        "2.7": "onnx-export-warns-of-its-parts",
        "2.8": "older-onnx-exporter-is-deprecated",
        "2.9": "onnx-export-uses-onnxscript",
        "2.10": "onnx-export-warns-of-tree-specs",
        "2.14": "onnx-export-stops-warning",
    },
    only_on="cpu",
    library="onnxscript",
)
def test_files_of_an_onnx_export(observe):
    """The step that deploys the model copies `model.onnx`, and nothing else."""
    observe("exported", files=export())


@remedy(
    "Pass `dynamo=False` where it exists.",
    of=test_exporting_with_onnx_installed,
    price="That exporter is deprecated, and newer releases warn of it.",
)
def test_exporting_with_onnx_installed_remedy(observe):
    observe("exported", files=export(**older_exporter()))


@remedy(
    "Pass `dynamo=False` where it exists.",
    of=test_files_of_an_onnx_export,
    price="That exporter is deprecated, and newer releases warn of it.",
)
def test_files_of_an_onnx_export_remedy(observe):
    observe("exported", files=export(**older_exporter()))
