"""Full backward hooks and pre-hooks.

torch makes a `BackwardHook` for each call of a module that has one. Watching that costs other
modules nothing.
"""

import torch

from torchmatrix.probe.check.conditions import edits_of, name_later, needs_grad
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import Spot
from torchmatrix.probe.check.questions import any_of, no, of_argument, of_call, of_function, only_if

ENTERING = "torch.utils.hooks.BackwardHook.setup_input_hook"
LEAVING = "torch.utils.hooks.BackwardHook.setup_output_hook"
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


def inputs_of(call):
    return [argument for argument in call.arguments[1] if isinstance(argument, torch.Tensor)]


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


@trigger(
    "full-hook-searches-all-tensors", calls=ENTERING, cases=["full-hook-with-constant-first-input"]
)
def first_input_is_constant(call):
    """A module with a full backward hook has an input that needs a gradient, but not its first."""
    inputs = inputs_of(call)
    if needs_grad(call, inputs) and not inputs[0].requires_grad:
        return "the first input of a module with a full backward hook needs no gradient"
    return None


@trigger("full-hook-searches-all-tensors", calls=ENTERING, cases=["full-hook-under-no-grad"])
@trigger("full-hook-skipped-under-no-grad", calls=ENTERING)
def called_under_no_grad(call):
    """Under `no_grad`, a module with a full backward hook gets an input that needs a gradient."""
    if not call.grad_enabled and any(tensor.requires_grad for tensor in inputs_of(call)):
        return "under `no_grad`, a module with a full backward hook gets an input with a gradient"
    return None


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


undetectable(
    "full-hook-drops-grad-output",
    "It changes only when a tensor is freed, which is no call.",
    cases=["full-hook-keeps-grad-output"],
)


@trigger("full-hook-needs-output-gradient", calls=ENTERING, after=True)
def pass_bypasses_output(call):
    """Backward reaches the input of a module with a full backward hook, but not its output."""
    if_output_is_bypassed(call, "backward reaches the input of {}, but not its output", False)


@trigger("full-hook-warns-on-other-outputs", calls=LEAVING)
def output_is_no_tuple(call):
    """A module with a full backward hook returns neither a tensor nor a tuple."""
    output = call.arguments[1]
    if not isinstance(output, (torch.Tensor, tuple)):
        return f"a module with a full backward hook returns a `{type(output).__name__}`"
    return None


@trigger("full-hook-rebuilds-tuple-type", calls=LEAVING, cases=["full-hook-with-named-tuple"])
def output_is_named_tuple(call):
    """A module with a full backward hook returns a named tuple, and the caller does not rebuild
    it."""
    output = call.arguments[1]
    is_named = isinstance(output, tuple) and hasattr(output, "_make")
    if is_named and needs_grad(call, output):
        name = type(output).__name__
        words = f"a module with a full backward hook returns the named tuple `{name}`"
        return only_if(words, no(of_call(call, "goes_to", name, "_make")))
    return None


@trigger("full-hook-rebuilds-tuple-type", calls=LEAVING, cases=["full-hook-with-torch-return-type"])
def output_is_return_type(call):
    """A module with a full backward hook returns one of `torch.return_types`."""
    output = call.arguments[1]
    if type(output).__module__ == "torch.return_types" and needs_grad(call, output):
        return f"a module with a full backward hook returns what `{type(output).__name__}` gave it"
    return None


def constant_positions(call):
    """Those of the tensors that need no gradient, beside one that does."""
    arguments = call.arguments[1] if needs_grad(call, inputs_of(call)) else ()
    return [i for i, x in enumerate(arguments) if torch.is_tensor(x) and not x.requires_grad]


def if_constant_input(call, question, verb):
    asked = [of_argument(call.owner.module, at, question) for at in constant_positions(call)]
    words = f"a module with a full backward hook {verb} an input that needs no gradient"
    return asked and only_if(words, any_of(asked))


@trigger(
    "custom-function-views-constant-inputs",
    calls=ENTERING,
    cases=["full-hook-with-accumulator-input"],
)
def constant_input_is_edited(call):
    """A module with a full backward hook writes into an input that needs no gradient."""
    return if_constant_input(call, "edits", "edits")


@trigger(
    "custom-function-views-constant-inputs", calls=ENTERING, cases=["full-hook-and-mask-identity"]
)
def constant_input_is_kept(call):
    """A module with a full backward hook keeps an input that needs no gradient, or asks for its
    identity."""
    return if_constant_input(call, "goes_by_identity", "goes by the identity of")


undetectable(
    "custom-function-views-constant-inputs",
    "Asking whether two tensors are the same object is no call.",
    cases=["dirty-function-returns-its-input"],
)


@trigger("custom-function-view-keeps-subclass", calls=ENTERING)
def subclass_passes_through(call):
    """A tensor subclass enters a module with a full backward hook, and the caller does not put the
    class back."""
    inputs = inputs_of(call)
    kinds = [type(x) for x in inputs if not isinstance(x, torch.nn.Parameter)]
    kind = next((kind for kind in kinds if kind is not torch.Tensor), None)
    if kind and needs_grad(call, inputs):
        words = f"a `{kind.__name__}` enters a module with a full backward hook"
        return only_if(words, no(of_call(call, "goes_to", "as_subclass")))
    return None
