from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory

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


@trigger("rnn-reads-flat-weights-on-load", calls="torch.nn.RNNBase.__setstate__")
def unpickled_rnn_has_no_flat_weights(call):
    """An RNN is unpickled from a file that has no `_flat_weights`."""
    return "_flat_weights" not in call.argument(1, "d") and "its RNN has no `_flat_weights`"
