import torch
from torch import nn

from torchmatrix.probe.check.conditions import is_under_autocast, needs_grad, parameters_of
from torchmatrix.probe.check.marks import trigger

ATTENTION = "torch.nn.MultiheadAttention.__call__"
ENCODER_LAYER = "torch.nn.TransformerEncoderLayer.__call__"


def is_cast_on_cpu(batch):
    return torch.is_tensor(batch) and batch.device.type == "cpu" and is_under_autocast("cpu")


@trigger("cpu-autocast-leaves-mask-alone", calls=ATTENTION)
@trigger("cpu-autocast-casts-mask", calls=ATTENTION)
def attention_has_wide_mask(call):
    """Under autocast on the CPU, attention with `need_weights=False` has a bool or float32 mask."""
    query = call.argument(1, "query")
    if call.argument(5, "need_weights", True) or not is_cast_on_cpu(query):
        return None
    for mask in (call.argument(6, "attn_mask"), call.argument(4, "key_padding_mask")):
        # A bool mask takes the dtype that the query has before autocast narrows it.
        if torch.is_tensor(mask) and (mask, query)[mask.dtype == torch.bool].dtype == torch.float32:
            return "attention gets a mask under autocast on the CPU"
    return None


def may_fuse(call, attention, batch):
    return (
        not call.owner.training
        and is_cast_on_cpu(batch)
        and batch.dim() == 3
        and getattr(attention, "batch_first", False)
        and attention.num_heads % 2 == 0
        and not needs_grad(call, batch, parameters_of(call.owner))
    )


@trigger(
    "fast-path-misses-cpu-autocast", calls=ATTENTION, cases=["self-attention-under-cpu-autocast"]
)
@trigger("fused-attention-is-autocast", calls=ATTENTION)
def self_attention_infers_under_autocast(call):
    """A `batch_first` self-attention runs in evaluation, without gradients, under autocast on the
    CPU."""
    query = call.argument(1, "query")
    is_self = query is call.argument(2, "key") is call.argument(3, "value")
    is_plain = type(call.owner).forward is nn.MultiheadAttention.forward
    is_met = is_self and is_plain and may_fuse(call, call.owner, query)
    return is_met and "it evaluates self-attention under autocast on the CPU"


@trigger(
    "fast-path-misses-cpu-autocast", calls=ENCODER_LAYER, cases=["encoder-layer-under-cpu-autocast"]
)
@trigger("fused-encoder-is-autocast", calls=ENCODER_LAYER)
def encoder_layer_infers_under_autocast(call):
    """A `batch_first` encoder layer runs in evaluation, without gradients, under autocast on the
    CPU."""
    is_plain = type(call.owner).forward is nn.TransformerEncoderLayer.forward
    is_met = is_plain and may_fuse(call, call.owner.self_attn, call.argument(1, "src"))
    return is_met and "it evaluates an encoder layer under autocast on the CPU"
