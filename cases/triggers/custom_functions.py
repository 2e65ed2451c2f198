"""What a custom `autograd.Function` is given, keeps and edits, and how long its node lives."""

import inspect
import weakref

import torch
from torch.autograd.function import BackwardCFunction

from torchmatrix.probe.check.conditions import edits_of, if_differentiated, tensors_in
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import of_call, of_function, only_if

APPLYING = "torch.autograd.Function.apply"
EDGE = "torch.autograd.graph.get_gradient_edge"
OUTPUTS = Memory()  # for the node of a gradient edge, the output that it was taken of


def inputs_of(call):
    return [argument for argument in call.arguments[1:] if torch.is_tensor(argument)]


def has_setup_context(function):
    return any("setup_context" in vars(kind) for kind in function.__mro__ if not is_torchs(kind))


def is_torchs(kind):
    return kind.__module__.startswith("torch.")


@trigger("graph-keeps-original-tensor", calls=APPLYING, cases=["saved-parameter-attributes"])
def backward_reads_attribute(call):
    """A custom Function's backward names an attribute that the program set on a saved input."""
    for name in (name for tensor in inputs_of(call) for name in vars(tensor)):
        reads = [of_function(call.owner.backward, "uses", one) for one in ("saved_tensors", name)]
        if_differentiated(call, only_if(f"its backward reads `{name}` of a saved tensor", *reads))


def if_view_is_edited(call, views, words):
    if views and call.grad_enabled:
        edits = list(map(edits_of, views))
        found = only_if(words, of_function(call.owner.forward, "uses", "mark_dirty"))
        call.on_return(lambda: any(count() for count in edits) and found)


@trigger("function-refuses-dirty-leaf-view", calls=APPLYING)
def view_of_leaf_is_edited(call):
    """A custom Function edits in place a view of a leaf that needs a gradient."""
    views = [x for x in inputs_of(call) if x.requires_grad and x._is_view() and x._base.is_leaf]
    if_view_is_edited(call, views, "it edits a view of a leaf that needs a gradient")


@trigger("function-frees-saved-dirty-view", calls=APPLYING)
def saved_view_is_edited(call):
    """A custom Function edits a view in place, and saves a tensor."""
    views = [x for x in inputs_of(call) if x.requires_grad and x._is_view()]
    saves = of_function(call.owner.forward, "uses", "save_for_backward")
    if_view_is_edited(call, views, only_if("it edits a view in place and saves it", saves))


@trigger("function-apply-takes-keywords", calls=APPLYING)
def keyword_is_passed(call):
    """`Function.apply` is given a keyword argument."""
    return call.keywords and not has_setup_context(call.owner) and "`apply` is given a keyword"


@trigger("setup-context-receives-defaults", calls=APPLYING)
def default_is_left(call):
    """A Function with `setup_context` is applied with an argument left at its default."""
    if has_setup_context(call.owner) and not is_torchs(call.owner):
        parameters = list(inspect.signature(call.owner.forward).parameters.values())
        for parameter in parameters[len(call.arguments) - 1 :]:
            if parameter.default is not parameter.empty and parameter.name not in call.keywords:
                return f"`{parameter.name}` is left at its default"
    return None


@trigger("collector-sees-function-context", calls=APPLYING, after=True)
def output_is_kept_on_context(call):
    """A custom Function stores its own output as an attribute of `ctx`."""
    for output in tensors_in(call.result):
        kept = vars(output.grad_fn) if isinstance(output.grad_fn, BackwardCFunction) else {}
        name = next((name for name, value in kept.items() if value is output), None)
        if name:
            return f"`{call.owner.__name__}` stores its output as `ctx.{name}`"
    return None


@trigger("custom-node-outlives-its-output", calls="torch.Tensor.grad_fn", after=True)
def custom_node_is_kept(call):
    """The program stores the `grad_fn` of a custom Function's output."""
    if isinstance(call.result, BackwardCFunction):
        return only_if("it stores the node of a custom Function", of_call(call, "is_stored"))
    return None


@noting("gradient-edge-as-output", calls=EDGE, after=True)
@noting("dead-function-node-raises", calls=EDGE, after=True)
@noting("gradient-edge-keeps-function-alive", calls=EDGE, after=True)
def note_edge(call):
    if isinstance(getattr(call.result, "node", None), BackwardCFunction):
        OUTPUTS[call.result.node] = weakref.ref(call.argument(0, "tensor"))


@trigger("gradient-edge-as-output", calls="torch.autograd.grad")
@trigger("dead-function-node-raises", calls="torch.autograd.grad")
@trigger("gradient-edge-keeps-function-alive", calls="torch.autograd.grad")
def edge_outlives_output(call):
    """`autograd.grad` starts from the gradient edge of a Function's deleted output."""
    outputs = call.given.get("outputs") if OUTPUTS else None
    for edge in outputs if type(outputs) in (list, tuple) else [outputs]:
        output = OUTPUTS.get(getattr(edge, "node", None))
        if output and output() is None:
            return "it starts from the edge of a custom Function's output that has been deleted"
    return None
