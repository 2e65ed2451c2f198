import torch

from torchmatrix.probe.check.conditions import edits_of, name_later
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import Spot
from torchmatrix.probe.check.questions import any_of, of_function, only_if

from .trigger_helpers import ENTERING, LEAVING

REGISTERING = [f"torch.nn.Module.register_full_backward_{kind}" for kind in ("hook", "pre_hook")]
REGISTERED = Memory()  # for a module, the place of its last full backward hook or pre-hook
OUTPUTS = Memory()  # for one call of a module, the spot and the edits of each output


@noting("full-hook-without-input-grad", calls=REGISTERING)
@noting("full-hook-warns-without-input-grad", calls=REGISTERING)
@noting("backward-pre-hook-alone-does-not-warn", calls=REGISTERING)
@noting("backward-pre-hook-result-applied", calls=REGISTERING)
@noting("backward-pre-hook-result-without-input-grad", calls=REGISTERING)
@noting("full-hook-drops-grad-output", calls=REGISTERING)
@noting("full-hook-needs-output-gradient", calls=REGISTERING)
def note_registered(call):
    REGISTERED[call.owner] = call.place


def finding(call, words):
    """At the line that registered the hook. `{}` in the words is the module's name."""
    module = call.owner.module
    name = name_later(module)
    return REGISTERED.get(module, call.place).says(lambda: words.format(name()))


def if_backward_passes(call, words, *questions):
    found = only_if(finding(call, words), *questions)
    call.on_backward(call.result, lambda _: found)


def pre_hooks_of(call):
    return getattr(call.owner, "user_pre_hooks", ())


def a_pre_hook_returns(call):
    return any_of(of_function(hook, "returns_value") for hook in pre_hooks_of(call))


def has_constant_inputs(call):
    """After the module has run: torch notes which inputs it wrapped, if any needs a gradient."""
    return call.grad_enabled and call.owner.input_tensors_index is None


@trigger("full-hook-without-input-grad", calls=LEAVING, after=True)
def full_hook_without_input_grad(call):
    """Backward passes through a module with a full backward hook, none of whose inputs needs a
    gradient."""
    if call.owner.user_hooks and has_constant_inputs(call):
        if_backward_passes(call, "no input of the hooked module {} needs a gradient")


@trigger("full-hook-warns-without-input-grad", calls=LEAVING, after=True)
def any_full_hook_without_input_grad(call):
    """Backward passes through a module with a full backward hook or pre-hook, none of whose inputs
    needs a gradient."""
    if has_constant_inputs(call):
        if_backward_passes(call, "no input of the hooked module {} needs a gradient")


@trigger("backward-pre-hook-alone-does-not-warn", calls=LEAVING, after=True)
def pre_hook_alone_without_input_grad(call):
    """Backward passes through a module that has only backward pre-hooks, none of whose inputs
    needs a gradient."""
    if not call.owner.user_hooks and has_constant_inputs(call):
        if_backward_passes(call, "no input of the hooked module {} needs a gradient")


@trigger("backward-pre-hook-result-applied", calls=LEAVING, after=True)
def pre_hook_returns(call):
    """A full backward pre-hook returns a gradient."""
    if not has_constant_inputs(call) and pre_hooks_of(call):
        if_backward_passes(
            call, "the backward pre-hook of {} returns a gradient", a_pre_hook_returns(call)
        )


@trigger("backward-pre-hook-result-without-input-grad", calls=LEAVING, after=True)
def pre_hook_returns_without_input_grad(call):
    """A full backward pre-hook returns a gradient, and no input of its module needs one."""
    if has_constant_inputs(call) and pre_hooks_of(call):
        words = "the pre-hook of {} returns a gradient, and no input needs one"
        if_backward_passes(call, words, a_pre_hook_returns(call))


@noting("full-hook-drops-grad-output", calls=LEAVING, after=True)
@noting("full-hook-needs-output-gradient", calls=LEAVING, after=True)
def note_outputs(call):
    outputs = call.result if isinstance(call.result, tuple) else [call.result]
    for output in outputs if call.owner in OUTPUTS else ():
        if isinstance(output, torch.Tensor) and output.grad_fn is not None:
            OUTPUTS.get(call.owner).append((Spot(output), edits_of(output)))


def if_output_is_bypassed(call, words, after_first_pass):
    if call.owner not in OUTPUTS:
        OUTPUTS[call.owner] = []
    outputs, found, has_passed = OUTPUTS.get(call.owner), finding(call, words), False

    def check(backward):
        nonlocal has_passed
        # An edit takes the output's node out of the graph, and is another cause's matter.
        passes = any(edits() or spot.node_in(backward) is not None for spot, edits in outputs)
        has_passed = has_passed or passes
        return not passes and (has_passed or not after_first_pass) and found

    if call.owner.input_tensors_index is not None:
        call.on_backward([call.result[index] for index in call.owner.input_tensors_index], check)


@trigger(
    "full-hook-drops-grad-output",
    calls=ENTERING,
    after=True,
    cases=["full-hook-in-double-backward"],
)
def second_pass_reaches_input(call):
    """After a backward through a module with a full backward hook, another reaches its input but
    not its output."""
    if_output_is_bypassed(call, "a second backward reaches the input of {}, not its output", True)


@trigger("full-hook-needs-output-gradient", calls=ENTERING, after=True)
def pass_bypasses_output(call):
    """Backward reaches the input of a module with a full backward hook, but not its output."""
    if_output_is_bypassed(call, "backward reaches the input of {}, but not its output", False)
