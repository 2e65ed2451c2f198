from torchmatrix.probe.check.conditions import (
    edits_of,
    if_edited_before_backward,
    needs_grad,
    op,
    tensors_in,
)
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import whole_of

from .trigger_helpers import EDITED


@trigger("relu-saves-output", calls=["torch.relu", "torch.Tensor.relu"], after=True)
def relu_output_is_edited(call):
    """The output of `relu` is edited in place, and backward then passes through it."""
    if_edited_before_backward(call, call.result, f"the output of `relu` {EDITED}")


@trigger(
    "inplace-hardtanh-saves-input",
    calls=["torch.nn.functional.relu6", "torch.nn.functional.hardtanh"],
    after=True,
)
def inplace_hardtanh_is_edited(call):
    """The output of an in-place `relu6` or `hardtanh` is edited again before backward."""
    if call.given.get("inplace"):
        if_edited_before_backward(call, call.result, f"its output {EDITED}")


@trigger(
    "softmax-stops-saving-input", calls=op("softmax", "log_softmax", "cross_entropy"), after=True
)
def logits_are_edited(call):
    """The input of `softmax`, `log_softmax` or `cross_entropy` is edited before backward."""
    if_edited_before_backward(call, call.input, f"its input {EDITED}")


@trigger("softplus-stops-saving-output", calls="torch.nn.functional.softplus", after=True)
def softplus_is_edited(call):
    """The output of `softplus` is edited in place, and backward then passes through it."""
    if_edited_before_backward(call, call.result, f"the output of `softplus` {EDITED}")


@trigger("norm-returns-saved-result", calls=[*op("norm"), "torch.linalg.norm"], after=True)
def norm_is_edited(call):
    """The result of a norm of the default order is edited in place before backward."""
    if call.argument(1, "p", call.keywords.get("ord")) in (None, "fro"):
        if_edited_before_backward(call, call.result, f"the result of `norm` {EDITED}")


@trigger("cumprod-saves-output", calls=op("cumprod"), after=True)
def cumprod_is_edited(call):
    """The output of `cumprod` is edited in place, and backward then passes through it."""
    if_edited_before_backward(call, call.result, f"the output of `cumprod` {EDITED}")


SPLITTING = op("chunk", "split", "split_with_sizes")
EDITING = [
    *(f"torch.Tensor.__{name}__" for name in ("iadd", "isub", "imul", "itruediv", "setitem")),
    *op("add_", "sub_", "mul_", "div_", "pow_", "neg_", "abs_", "exp_", "clamp_", "masked_fill_"),
    *op("relu_", "sigmoid_", "tanh_", "fill_", "copy_"),
]
ACTIVATIONS = [
    f"torch.nn.functional.{name}"
    for name in ("relu6", "leaky_relu", "elu", "silu", "hardswish", "hardtanh", "dropout")
]
USING = [
    *(f"torch.Tensor.__{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "matmul")),
    *op("sum", "mean", "matmul", "cat", "sigmoid", "tanh", "exp", "linear", "view", "reshape"),
]
PIECES = Memory()  # for each, how to count the edits of its whole since
PASSED_THROUGH = Memory()  # the views that a Function has returned


@noting("editing-restricted-views-raises", calls=SPLITTING, after=True)
@noting("chunks-notice-edited-base", calls=SPLITTING, after=True)
@noting("pieces-refuse-detach-in-place", calls=SPLITTING, after=True)
def note_pieces(call):
    if call.result and needs_grad(call) and call.result[0] not in PIECES:
        edits = edits_of(call.result[0])
        for piece in call.result:
            PIECES[piece] = edits


@noting("editing-restricted-views-raises", calls="torch.autograd.Function.apply", after=True)
def note_returned_views(call):
    for output in tensors_in(call.result):
        if output.requires_grad and output._is_view():
            PASSED_THROUGH[output] = True


@noting("editing-restricted-views-raises", calls="torch.Tensor.detach", after=True)
def note_detached_view(call):
    if call.owner in PASSED_THROUGH and call.result is not None:
        PASSED_THROUGH[call.result] = True  # an edit of it counts as one of the view


def is_edit(call):
    return call.grad_enabled and (call.name not in ACTIVATIONS or call.given.get("inplace"))


@trigger("editing-restricted-views-raises", calls=EDITING + ACTIVATIONS, cases=["edit-chunk"])
def piece_is_edited(call):
    """A piece from `chunk` or `split` of a tensor that is no leaf is edited in place."""
    is_piece = call.input in PIECES and not whole_of(call.input).is_leaf
    return is_piece and is_edit(call) and "it edits a piece from `chunk` or `split`"


@trigger(
    "editing-restricted-views-raises",
    calls=EDITING + ACTIVATIONS,
    cases=[
        "edit-function-view-output",
        "full-hook-on-inplace-relu",
        "full-hook-before-inplace-residual",
        "global-full-hook-before-inplace-op",
        "detached-edit-of-hooked-output",
    ],
)
def returned_view_is_edited(call):
    """A view that a custom Function or a full backward hook has handed on is edited in place."""
    if call.input in PASSED_THROUGH and is_edit(call):
        return "it edits a view that a custom Function or a full backward hook has handed on"
    return None


@trigger("chunks-notice-edited-base", calls=USING)
def piece_is_used_after_edit(call):
    """A piece from `chunk` or `split` is used after the whole tensor was edited in place."""
    if (
        PIECES
        and call.grad_enabled
        and any(PIECES.get(t, int)() for t in tensors_in(call.arguments))
    ):
        return "it uses a piece of a tensor that was edited in place after it was split"
    return None


@trigger("pieces-refuse-detach-in-place", calls=op("detach_"))
def piece_is_detached(call):
    """`detach_()` is called on a piece from `chunk` or `split`."""
    is_piece = call.input in PIECES
    return is_piece and "it detaches a piece from `chunk` or `split` in place"
