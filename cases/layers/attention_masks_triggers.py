import torch

from torchmatrix.probe.check.conditions import (
    any_in,
    edits_of,
    elements_of,
    if_differentiated,
    if_edited_before_backward,
    is_on_cpu,
    needs_grad,
    values_of,
    when,
)
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import no, of_call, only_if


@trigger("cpu-attention-is-fused", calls="torch.nn.functional.scaled_dot_product_attention")
def attention_is_differentiated_twice(call):
    """Attention on the CPU, over heads and without dropout, is differentiated twice."""
    query = call.argument(0, "query")
    is_fused = needs_grad(call) and query.device.type == "cpu" and query.dim() == 4
    if is_fused and not call.argument(4, "dropout_p"):
        if_differentiated(call, "attention on the CPU is differentiated twice", order=2)


@trigger(
    "cpu-attention-is-fused",
    calls="torch.nn.MultiheadAttention.__call__",
    cases=["penalty-through-multihead-attention"],
)
def multihead_attention_is_differentiated_twice(call):
    """`MultiheadAttention` on the CPU, without dropout and with `need_weights=False`, is
    differentiated twice."""
    drops = call.owner.training and call.owner.dropout
    if not (drops or call.argument(5, "need_weights", True)):
        query = call.argument(1, "query")
        if torch.is_tensor(query) and query.device.type == "cpu":
            if_differentiated(call, "attention on the CPU is differentiated twice", order=2)


ATTENTION = "torch.nn.MultiheadAttention.__call__"
FUNCTION = "torch.nn.functional.multi_head_attention_forward"
SCALED = "torch.nn.functional.scaled_dot_product_attention"
EDITED = "its output is edited in place before backward"
# Where the query, the attention mask and the padding mask arrive.
PLACES = {
    ATTENTION: [(1, "query"), (6, "attn_mask"), (4, "key_padding_mask")],
    FUNCTION: [(0, "query"), (16, "attn_mask"), (14, "key_padding_mask")],
    "torch.nn.TransformerEncoderLayer.__call__": [
        (1, "src"),
        (2, "src_mask"),
        (3, "src_key_padding_mask"),
    ],
    "torch.nn.TransformerEncoder.__call__": [(1, "src"), (2, "mask"), (3, "src_key_padding_mask")],
}
MASKED = list(PLACES)


def query_and_masks(call):
    """None for each that is no tensor, and for all if a `forward` of the program's gets them."""
    if call.name != FUNCTION and not type(call.owner).forward.__module__.startswith("torch."):
        return None, None, None
    values = [call.argument(*place) for place in PLACES[call.name]]
    return [value if torch.is_tensor(value) else None for value in values]


def is_integer(mask):
    return mask is not None and mask.dtype != torch.bool and not mask.is_floating_point()


def hidden_by(mask):
    mask = values_of(mask)
    return mask.isneginf() if mask.is_floating_point() else mask.bool()


@trigger("padding-mask-is-added", calls=MASKED)
def padding_is_marked_by_numbers(call):
    """A padding mask that is neither bool nor uint8 marks the padding with positive numbers."""
    *_, padding = query_and_masks(call)
    is_numeric = padding is not None and padding.dtype not in (torch.bool, torch.uint8)
    return is_numeric and when(elements_of(padding).gt(0), f"its padding mask is {padding.dtype}")


@trigger("padding-mask-refuses-integers", calls=MASKED)
def padding_mask_is_integer(call):
    """A padding mask holds integers."""
    *_, padding = query_and_masks(call)
    return is_integer(padding) and f"its padding mask is {padding.dtype}"


@trigger("attention-mask-refuses-bytes", calls=MASKED)
def attention_mask_is_bytes(call):
    """An attention mask is uint8."""
    _, mask, _ = query_and_masks(call)
    return mask is not None and mask.dtype == torch.uint8 and "its attention mask is uint8"


@trigger("attention-mask-must-match-dtype", calls=[ATTENTION, FUNCTION])
def attention_mask_is_float64(call):
    """An attention mask is float64, and the input is not."""
    query, mask, _ = query_and_masks(call)
    if mask is not None and query is not None and mask.dtype == torch.float64 != query.dtype:
        return f"its attention mask is float64, and its input {query.dtype}"
    return None


@trigger("mixed-masks-warn", calls=MASKED)
def masks_differ_in_dtype(call):
    """The attention mask and the padding mask have different dtypes."""
    _, mask, padding = query_and_masks(call)
    if mask is not None and padding is not None and mask.dtype != padding.dtype:
        return f"one mask is {mask.dtype}, and the other {padding.dtype}"
    return None


@trigger("masked-rows-attend-to-nothing", calls=ATTENTION, cases=["attention-over-only-padding"])
def masks_hide_every_key(call):
    """With `need_weights=False`, the masks of `MultiheadAttention` hide every key from a query."""
    _, mask, padding = query_and_masks(call)
    attention = call.owner
    has_extra_key = attention.add_zero_attn or attention.bias_k is not None
    if call.argument(5, "need_weights", True) or has_extra_key:
        return None
    hidden = [hidden_by(one) for one in (mask, padding) if one is not None]
    if len(hidden) == 2 and mask.dim() == 2 and mask.size(-1) == padding.size(-1):
        hidden = [hidden[0] | hidden[1].unsqueeze(-2)]
    words = "its masks hide every key from a query"
    return hidden and when(any_in([one.all(-1) for one in hidden]), words)


@trigger("masked-rows-attend-to-nothing", calls=SCALED, cases=["fully-masked-attention-row"])
def mask_hides_every_key(call):
    """The mask of `scaled_dot_product_attention` hides every key from a query."""
    mask = values_of(call.argument(3, "attn_mask"))
    if type(mask) is torch.Tensor:  # a subclass, such as a causal bias, has no values
        hidden = mask.isneginf() if mask.is_floating_point() else mask.logical_not()
        return when(hidden.all(-1), "its mask hides every key from a query")
    return None


@trigger("cpu-flash-attention-takes-masks", calls=SCALED)
@trigger("attention-refuses-mask-with-causal", calls=SCALED)
def mask_with_is_causal(call):
    """On the CPU, `scaled_dot_product_attention` is given both a mask and `is_causal=True`."""
    has_both = is_on_cpu(call.argument(3, "attn_mask")) and call.argument(5, "is_causal")
    return has_both and "it passes both a mask and `is_causal=True`"


@trigger("is-causal-needs-mask", calls=ATTENTION)
def is_causal_without_mask(call):
    """`MultiheadAttention` is given `is_causal=True`, and no `attn_mask`."""
    query, mask, _ = query_and_masks(call)
    is_met = query is not None and mask is None and call.argument(8, "is_causal")
    return is_met and "it passes `is_causal=True` without a mask"


@trigger("attention-bias-flag-covers-output", calls="torch.nn.MultiheadAttention", after=True)
def attention_has_no_bias(call):
    """`MultiheadAttention` is built with `bias=False`, and its output's bias is not removed."""
    has_bias = getattr(call.owner, "in_proj_bias", True) is not None
    if has_bias:
        return None
    return only_if("it passes `bias=False`", no(of_call(call, "part_is_set", "bias")))


def could_be_fused(call, dimensions):
    has_dimensions = needs_grad(call) and call.argument(0, "query").dim() == dimensions
    return has_dimensions and not call.argument(4, "dropout_p")


@trigger("three-dimensional-attention-is-fused", calls=SCALED)
def attention_without_heads_twice(call):
    """Attention over inputs of three dimensions, without dropout, is differentiated twice."""
    if could_be_fused(call, 3):
        if_differentiated(call, "attention over 3D inputs is differentiated twice", order=2)


@trigger(
    "three-dimensional-attention-is-fused",
    calls=SCALED,
    after=True,
    cases=["edit-3d-attention-output"],
)
def output_without_heads_is_edited(call):
    """The output of 3D attention, without dropout, is edited in place before backward."""
    if could_be_fused(call, 3) and call.result is not None:
        edits = edits_of(call.result)
        # The fused kernel's output comes as a view, whose own node an edit would cut out.
        call.on_backward([call.result, call.result._base], lambda _: edits() and EDITED)


@trigger("fused-attention-saves-output", calls=SCALED, after=True)
def output_is_edited(call):
    """The output of attention on the CPU, without dropout, is edited in place before backward."""
    if could_be_fused(call, 4) and call.argument(0, "query").device.type == "cpu":
        if_edited_before_backward(call, call.result, EDITED)
