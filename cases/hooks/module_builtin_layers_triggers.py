from torch import nn

from torchmatrix.probe.check.conditions import needs_grad, parameters_of
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import any_of, of_argument, only_if

ENCODER_LAYER = "torch.nn.TransformerEncoderLayer.__call__"
CHOSE_NESTING = Memory()  # encoders that were given `enable_nested_tensor`


def has_forward_hook(module):
    return bool(module._forward_hooks or module._forward_pre_hooks)


def infers_on_fast_path(call, layer):
    attention, source = getattr(layer, "self_attn", None), call.argument(1, "src")
    return (
        not layer.training
        and getattr(attention, "batch_first", False)
        and type(layer).forward is nn.TransformerEncoderLayer.forward
        and source.dim() == 3
        and not needs_grad(call, source, parameters_of(layer))
    )


@trigger("encoder-layer-fast-path", calls=ENCODER_LAYER)
@trigger("encoder-fast-path-yields-to-hooks", calls=ENCODER_LAYER)
def hooked_child_in_inference(call):
    """A `TransformerEncoderLayer` with `batch_first=True` infers with a hook on a child."""
    layer = call.owner
    if not layer.training and any(map(has_forward_hook, layer.children())):
        return infers_on_fast_path(call, layer) and "an encoder layer infers with a hook on a child"
    return None


@noting("encoder-nests-padded-batches", calls="torch.nn.TransformerEncoder")
def note_choice(call):
    if "enable_nested_tensor" in call.given:
        CHOSE_NESTING[call.owner] = True


@trigger("encoder-nests-padded-batches", calls="torch.nn.TransformerEncoder.__call__")
def hooked_layer_gets_padded_batch(call):
    """A `TransformerEncoder` infers on a batch with a padding mask, and has a hook on a layer."""
    encoder = call.owner
    is_padded = call.argument(3, "src_key_padding_mask") is not None
    if encoder.training or not is_padded or call.argument(2, "mask") is not None:
        return None
    is_default = encoder not in CHOSE_NESTING and getattr(encoder, "use_nested_tensor", True)
    first = encoder.layers[0]
    if is_default and any(map(has_forward_hook, encoder.layers.modules())):
        is_nested = infers_on_fast_path(call, first) and not getattr(first, "norm_first", False)
        return is_nested and "an encoder infers on a padded batch, with a hook on a layer"
    return None


@trigger(
    "transformer-skips-attention-weights",
    calls=[ENCODER_LAYER, "torch.nn.TransformerDecoderLayer.__call__"],
)
def hook_reads_attention_weights(call):
    """A forward hook on the attention of a Transformer layer reads more than its first output."""
    attentions = (one for one in call.owner.children() if isinstance(one, nn.MultiheadAttention))
    hooks = [hook for attention in attentions for hook in attention._forward_hooks.values()]
    reads = any_of(of_argument(hook, 2, "reads_past_first_item") for hook in hooks)
    return hooks and only_if("a forward hook on this layer's attention reads its weights", reads)


@trigger("rnn-notices-replaced-weights", calls="torch.nn.RNNBase.__call__")
def cached_weight_is_stale(call):
    """An RNN runs with a parameter that was replaced other than by assignment."""
    rnn = call.owner
    cached = dict(zip(rnn._flat_weights_names, rnn._flat_weights))

    def check():
        stale = (n for n, weight in cached.items() if rnn._parameters.get(n, weight) is not weight)
        name = next(stale, None)
        return name and f"`{name}` was replaced since the RNN cached it"

    call.on_return(check)  # a pre-hook may be what replaces it
