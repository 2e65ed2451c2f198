import torch

from torchmatrix.probe.check.conditions import needs_grad, parameters_of, values_of, when
from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory

ENCODER = "torch.nn.TransformerEncoder"
UNPICKLED = Memory()  # for an encoder, where that was


@noting("encoder-asks-for-new-option", calls=f"{ENCODER}.__setstate__")
def note_unpickled_encoder(call):
    if not is_inside("copy", "_reconstruct"):
        UNPICKLED[call.owner] = call.place


@trigger("encoder-asks-for-new-option", calls=f"{ENCODER}.__call__")
def unpickled_encoder_infers_on_padding(call):
    """A `batch_first` encoder that was unpickled without `use_nested_tensor` runs in evaluation,
    without gradients, on a batch with padding."""
    encoder, padding = call.owner, call.argument(3, "src_key_padding_mask")
    place, state = UNPICKLED.get(encoder), vars(encoder)
    if not place or "use_nested_tensor" in state or not state.get("enable_nested_tensor"):
        return None
    layer = encoder.layers[0]
    nests = (
        getattr(getattr(layer, "self_attn", None), "batch_first", False)
        and not (layer.training or getattr(layer, "norm_first", False))
        and call.argument(2, "mask") is None
        and not needs_grad(call, call.argument(1, "src"), parameters_of(layer))
    )
    words = "it unpickles a `TransformerEncoder` that has no `use_nested_tensor`"
    return nests and torch.is_tensor(padding) and when(values_of(padding).bool(), place.says(words))
