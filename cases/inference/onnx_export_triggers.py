import os
from importlib.util import find_spec

from torchmatrix.probe.check.marks import trigger

EXPORT = "torch.onnx.export"


def takes_default_exporter(call):
    return not call.is_torchs and "dynamo" not in call.keywords


@trigger("onnx-export-needs-onnx", calls=EXPORT)
def onnx_is_missing(call):
    """A model is exported, and `onnx` is not installed."""
    return not (call.is_torchs or find_spec("onnx")) and "it exports without the package `onnx`"


@trigger("older-onnx-exporter-is-deprecated", calls=EXPORT)
def older_exporter_is_used(call):
    """A model is exported without `dynamo=True`."""
    return not (call.is_torchs or call.keywords.get("dynamo")) and "it uses the older exporter"


@trigger(
    "onnx-export-uses-onnxscript",
    calls=EXPORT,
    cases=["exporting-with-onnx-installed", "exporting-to-onnx"],
)
def onnxscript_is_missing(call):
    """A model is exported without `dynamo`, and `onnxscript` is not installed."""
    is_met = takes_default_exporter(call) and not find_spec("onnxscript")
    return is_met and "it leaves `dynamo` out, and `onnxscript` is not installed"


@trigger("onnx-export-uses-onnxscript", calls=EXPORT, cases=["files-of-an-onnx-export"])
def export_goes_to_a_path(call):
    """A model is exported to a path without `dynamo` or `external_data=False`, and `onnxscript` is
    installed."""
    is_path = isinstance(call.argument(2, "f"), (str, os.PathLike))
    is_split = is_path and call.keywords.get("external_data", True)
    is_met = is_split and takes_default_exporter(call) and find_spec("onnxscript")
    return bool(is_met) and "it exports to a path, and leaves `dynamo` out"
