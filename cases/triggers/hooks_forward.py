"""Forward hooks that change one another, and those inside torch's own layers."""

from torch import nn
from torch.nn.modules import module as modules

from torchmatrix.probe.check.conditions import needs_grad, parameters_of
from torchmatrix.probe.check.functions import is_running
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import any_of, of_argument, only_if

ENCODER_LAYER = "torch.nn.TransformerEncoderLayer.__call__"
CHOSE_NESTING = Memory()  # encoders that were given `enable_nested_tensor`


@trigger(
    "forward-hooks-listed-before-running",
    calls="torch.utils.hooks.RemovableHandle.remove",
    cases=["forward-hook-removes-itself", "pre-hook-on-lazy-module"],
)
def hook_is_removed_among_others(call):
    """A forward hook or pre-hook removes a hook of its own kind while another is still to run."""
    hooks = call.owner.hooks_dict_ref() or {}
    if call.owner.id in hooks and not call.is_in_backward:
        *earlier, _ = hooks.values()
        return any(map(is_running, earlier)) and "a hook is removed while others are still to run"
    return None


@trigger(
    "forward-hooks-listed-before-running",
    calls="torch.nn.Module.register_forward_pre_hook",
    cases=["pre-hook-added-by-global-hook"],
)
def pre_hook_is_added_by_another(call):
    """A global pre-hook adds a pre-hook to a module."""
    if any(map(is_running, modules._global_forward_pre_hooks.values())):
        return "a global pre-hook adds this one"
    return None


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
