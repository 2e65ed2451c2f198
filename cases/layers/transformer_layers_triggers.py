import inspect

import torch
from torch import nn

from torchmatrix.probe.check.conditions import (
    elements_of,
    is_under_autocast,
    needs_grad,
    parameters_of,
    values_of,
    when,
)
from torchmatrix.probe.check.functions import code_of
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import any_of, no, of_function, only_if

ATTENTION = "torch.nn.MultiheadAttention.__call__"
ENCODER = "torch.nn.TransformerEncoder.__call__"
DECODER = "torch.nn.TransformerDecoder.__call__"
ENCODER_LAYER = "torch.nn.TransformerEncoderLayer.__call__"
DECODER_LAYER = "torch.nn.TransformerDecoderLayer.__call__"
FUSED_PARTS = ("self_attn", "linear1", "linear2", "norm1", "norm2")


def is_torchs(function):
    return str(getattr(function, "__module__", "")).startswith("torch.")


def has_own_forward(module):
    return not is_torchs(module.forward)


def refuses(function, keyword):
    code = code_of(function)
    if code is None or is_torchs(function) or code.co_flags & inspect.CO_VARKEYWORDS:
        return False
    return keyword not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def layers_of(call):
    return () if has_own_forward(call.owner) else call.owner.layers


def lacking(modules, keyword):
    for module in modules:
        if refuses(module.forward, keyword):
            return f"`{type(module).__name__}.forward` does not take `{keyword}`"
    return None


@trigger("encoder-passes-is-causal", calls=ENCODER)
def encoder_layer_lacks_is_causal(call):
    """`TransformerEncoder` stacks a layer whose `forward` does not take `is_causal`."""
    return lacking(layers_of(call), "is_causal")


@trigger("decoder-passes-is-causal", calls=DECODER)
def decoder_layer_lacks_is_causal(call):
    """`TransformerDecoder` stacks a layer whose `forward` does not take the two causal hints."""
    return lacking(layers_of(call), "tgt_is_causal") or lacking(layers_of(call), "memory_is_causal")


@trigger("layer-passes-is-causal", calls=[ENCODER_LAYER, DECODER_LAYER])
def attention_lacks_is_causal(call):
    """A transformer layer has an attention, or an `_sa_block`, that does not take `is_causal`."""
    layer = call.owner
    if has_own_forward(layer):
        return None
    block = getattr(layer, "_sa_block", None)
    if block is not None and not is_torchs(block):
        return refuses(block, "is_causal") and "its `_sa_block` does not take `is_causal`"
    attentions = [getattr(layer, name, None) for name in ("self_attn", "multihead_attn")]
    return lacking(filter(None, attentions), "is_causal")


@trigger("encoder-reads-self-attn", calls=[ENCODER, DECODER])
def layer_has_no_batch_first(call):
    """The first layer of a transformer stack has no `self_attn` with a `batch_first`."""
    for layer in layers_of(call)[:1]:
        attention = getattr(layer, "self_attn", None)
        if not (isinstance(attention, nn.MultiheadAttention) or hasattr(attention, "batch_first")):
            return f"`{type(layer).__name__}` has no `self_attn.batch_first`"
    return None


@trigger("encoder-converts-masks-to-floats", calls=ENCODER)
def own_layer_gets_bool_mask(call):
    """`TransformerEncoder` is given a bool mask, which a layer of the program's own does more with
    than pass it on to torch's attention."""
    masks = [call.argument(2, "mask"), call.argument(3, "src_key_padding_mask")]
    if not any(torch.is_tensor(mask) and mask.dtype == torch.bool for mask in masks):
        return None
    for layer in filter(has_own_forward, layers_of(call)[:1]):
        words = f"a bool mask is passed on to `{type(layer).__name__}`"
        found = only_if(words, no(of_function(layer, "uses", "bool")))
        if type(getattr(layer, "self_attn", None)) is not nn.MultiheadAttention:
            return found
        names = ("src_mask", "src_key_padding_mask")
        return only_if(
            found, any_of(of_function(layer, "does_more_than_pass_on", n) for n in names)
        )
    return None


@trigger("encoder-warns-without-nested-tensors", calls="torch.nn.TransformerEncoder")
def layer_rules_out_nesting(call):
    """`TransformerEncoder` is given a layer that its nested tensors do not suit, and is not told to
    do without them."""
    layer = call.argument(1, "encoder_layer")
    if not call.argument(4, "enable_nested_tensor", True) or suits_nesting(layer):
        return None
    return "its layer cannot use nested tensors"


def suits_fast_path(layer):
    attention = getattr(layer, "self_attn", None)
    return (
        isinstance(layer, nn.TransformerEncoderLayer)
        and getattr(attention, "batch_first", False)
        and getattr(attention, "num_heads", 1) % 2 == 0
        and getattr(attention, "in_proj_bias", None) is not None
        and any(name in repr(layer.activation).lower() for name in ("relu", "gelu"))
    )


def suits_nesting(layer):
    return suits_fast_path(layer) and not getattr(layer, "norm_first", False)


def infers(call, module):
    if module.training:
        return False
    batch = call.arguments[1] if len(call.arguments) > 1 else None
    batch = call.keywords.get("src", call.keywords.get("query", batch))
    is_batched = torch.is_tensor(batch) and batch.dim() == 3
    return (
        is_batched
        and not is_under_autocast("cuda")
        and not needs_grad(call, batch, parameters_of(module))
    )


def nested_padding(call):
    """The padding of a batch that the encoder would turn into a nested tensor."""
    encoder, padding = call.owner, call.argument(3, "src_key_padding_mask")
    if encoder.training or not torch.is_tensor(padding) or call.argument(2, "mask") is not None:
        return None
    # Where nesting is off by default, only the attribute that came later tells of a choice.
    is_refused = not getattr(encoder, "use_nested_tensor", True)
    layers = layers_of(call)
    if is_refused or not (layers and suits_nesting(layers[0]) and infers(call, layers[0])):
        return None
    padding = values_of(padding).bool()
    has_gap = (padding[:, :-1] & ~padding[:, 1:]).any()
    return padding & ~has_gap


@trigger("encoder-drops-padding-in-evaluation", calls=ENCODER)
def encoder_infers_on_padding(call):
    """A `batch_first` encoder runs in evaluation, without gradients, on a batch with padding."""
    padding = nested_padding(call)
    return padding is not None and when(padding, "it evaluates a batch with padding")


@trigger("encoder-pads-to-input-length", calls=ENCODER)
def every_sequence_is_padded(call):
    """A `batch_first` encoder runs in evaluation, without gradients, on a batch in which every
    sequence ends in padding."""
    padding = nested_padding(call)
    words = "it evaluates a batch in which every sequence ends in padding"
    return padding is not None and when(padding[:, -1].all(), words)


def when_biased(mask):
    if not (torch.is_tensor(mask) and mask.is_floating_point()):
        return None
    mask = elements_of(mask)
    return when(mask.ne(0) & mask.gt(-1e4), "it evaluates with a mask that holds biases")


def layer_is_fused(call):
    layer = call.owner
    return infers(call, layer) and suits_fast_path(layer) and not has_own_forward(layer)


def attention_is_fused(call):
    attention, query = call.owner, call.argument(1, "query")
    is_self = query is call.argument(2, "key") is call.argument(3, "value")
    is_plain = getattr(attention, "batch_first", False) and not has_own_forward(attention)
    return is_self and is_plain and infers(call, attention)


@trigger(
    "fast-path-reads-bias-as-mask",
    calls=ENCODER_LAYER,
    cases=["attention-bias-in-encoder-evaluation"],
)
@trigger("fast-path-stops-warning", calls=ENCODER_LAYER)
def layer_infers_with_bias(call):
    """A `batch_first` encoder layer runs in evaluation, without gradients, with a float mask that
    holds biases."""
    return layer_is_fused(call) and when_biased(call.argument(2, "src_mask"))


@trigger("fast-path-reads-bias-as-mask", calls=ATTENTION, cases=["attention-bias-in-evaluation"])
@trigger(
    "attention-fast-path-checks-inputs", calls=ATTENTION, cases=["attention-bias-in-evaluation"]
)
def attention_infers_with_bias(call):
    """A `batch_first` self-attention runs in evaluation, without gradients, with a float mask that
    holds biases."""
    return attention_is_fused(call) and when_biased(call.argument(6, "attn_mask"))


@trigger("fast-path-refuses-attention-mask", calls=[ENCODER_LAYER, ATTENTION])
@trigger("fast-path-yields-to-attention-mask", calls=[ENCODER_LAYER, ATTENTION])
def infers_with_attention_mask(call):
    """A `batch_first` encoder layer or self-attention runs in evaluation, without gradients, with
    an attention mask."""
    if call.name == ATTENTION:
        has_mask = call.argument(6, "attn_mask") is not None
        is_met = has_mask and not call.is_torchs and attention_is_fused(call)
    else:
        is_met = call.argument(2, "src_mask") is not None and layer_is_fused(call)
    return is_met and "it evaluates with an attention mask"


@trigger("attention-fast-path-needs-bias", calls=ATTENTION)
@trigger("attention-fast-path-checks-inputs", calls=ATTENTION)
def attention_infers_without_bias(call):
    """A `batch_first` self-attention with `bias=False` runs in evaluation, without gradients."""
    is_fused = call.owner.in_proj_bias is None and attention_is_fused(call)
    return is_fused and "attention with `bias=False` runs in evaluation"


@trigger("fast-path-skips-custom-parts", calls=ENCODER_LAYER)
def layer_infers_with_own_part(call):
    """A `batch_first` encoder layer runs in evaluation, without gradients, and one of its parts has
    a `forward` of the program's own."""
    for name in FUSED_PARTS if layer_is_fused(call) else ():
        if has_own_forward(getattr(call.owner, name)):
            return f"it evaluates a layer whose `{name}` has a `forward` of its own"
    return None


undetectable(
    "causal-mask-is-static-method",
    "A static method cannot be watched. Search for `Transformer.generate_square_subsequent_mask`.",
)
