"""A module's `state_dict()`, and whole models that an older release pickled."""

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory

LOADING = "torch.nn.Module.load_state_dict"
UPSAMPLE, GELU, ENCODER = "torch.nn.Upsample", "torch.nn.GELU", "torch.nn.TransformerEncoderLayer"
UNPICKLED = Memory()  # for a layer, where that was


@noting("upsample-reads-new-option", calls=f"{UPSAMPLE}.__setstate__")
@noting("gelu-reads-new-option", calls=f"{GELU}.__setstate__")
@noting("encoder-layer-reads-new-option", calls=f"{ENCODER}.__setstate__")
def note_unpickled(call):
    if not is_inside("copy", "_reconstruct"):
        UNPICKLED[call.owner] = call.place


def lacks(call, option):
    place = UNPICKLED.get(call.owner)
    if place and option not in vars(call.owner):
        return place.says(f"it unpickles a `{type(call.owner).__name__}` that has no `{option}`")
    return None


@trigger("upsample-reads-new-option", calls=f"{UPSAMPLE}.__call__")
def unpickled_upsample_runs(call):
    """An `Upsample` that was unpickled without `recompute_scale_factor` is called."""
    return lacks(call, "recompute_scale_factor")


@trigger("gelu-reads-new-option", calls=f"{GELU}.__call__")
def unpickled_gelu_runs(call):
    """A `GELU` that was unpickled without `approximate` is called."""
    return lacks(call, "approximate")


@trigger("encoder-layer-reads-new-option", calls=f"{ENCODER}.__call__")
def unpickled_encoder_layer_runs(call):
    """A `TransformerEncoderLayer` that was unpickled without `norm_first` is called."""
    return lacks(call, "norm_first")


undetectable(
    "upsample-fills-in-new-option",
    "Once torch fills the option in, a program that sets it looks like one that does not.",
)


@trigger("state-dict-gives-future-warning", calls="torch.nn.Module.state_dict")
@trigger("state-dict-deprecates-positions", calls="torch.nn.Module.state_dict")
def arguments_come_by_position(call):
    """`state_dict()` is given arguments by position."""
    return len(call.arguments) > 1 and not call.is_torchs and "it passes arguments by position"


def saved_tensors(call):
    """Each tensor of the model that the checkpoint has a tensor for, with its key."""
    saved = call.given["state_dict"]
    for key, own in [*call.owner.named_parameters(), *call.owner.named_buffers()]:
        if isinstance(saved, dict) and torch.is_tensor(saved.get(key)):
            yield key, own, saved[key]


@trigger("scalar-refuses-longer-vector", calls=LOADING)
def vector_is_loaded_into_scalar(call):
    """The checkpoint has a vector of several numbers for a scalar of the model."""
    for key, own, saved in saved_tensors(call):
        is_lazy = isinstance(own, torch.nn.parameter.UninitializedParameter)
        if saved.dim() == 1 and len(saved) > 1 and not is_lazy and own.dim() == 0:
            return f"`{key}` is a scalar, and the checkpoint has {len(saved)} numbers for it"
    return None


@trigger("load-warns-on-meta-parameter", calls=LOADING)
def model_is_on_meta_device(call):
    """Real weights are copied into a model on the meta device."""
    for key, own, saved in () if call.given.get("assign") else saved_tensors(call):
        if own.device.type == "meta" and saved.device.type != "meta":
            return f"`{key}` is on the meta device"
    return None


@trigger("partial-load-keeps-batch-count", calls=LOADING)
def batch_count_is_missing(call):
    """A batch norm that averages by its count of batches loads weights that lack that count, and
    have no version on record."""
    saved = call.given["state_dict"]
    for path, layer in call.owner.named_modules():
        if isinstance(layer, _BatchNorm) and layer.momentum is None and layer.track_running_stats:
            key = f"{path}.num_batches_tracked".lstrip(".")
            is_versioned = (getattr(saved, "_metadata", None) or {}).get(path, {}).get("version")
            if key not in saved and not is_versioned and layer.num_batches_tracked > 0:
                return f"the weights have no `{key}`"
    return None


undetectable(
    "generator-can-be-pickled",
    "A generator is an object of C++, and pickling it calls nothing that can be watched.",
)


@trigger("rnn-reads-flat-weights-on-load", calls="torch.nn.RNNBase.__setstate__")
def unpickled_rnn_has_no_flat_weights(call):
    """An RNN is unpickled from a file that has no `_flat_weights`."""
    return "_flat_weights" not in call.argument(1, "d") and "its RNN has no `_flat_weights`"
