import inspect
import weakref

from torch.autograd.function import BackwardCFunction

from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory

from .trigger_helpers import APPLYING, if_view_is_edited, inputs_of

EDGE = "torch.autograd.graph.get_gradient_edge"
OUTPUTS = Memory()  # for the node of a gradient edge, the output that it was taken of


def has_setup_context(function):
    return any("setup_context" in vars(kind) for kind in function.__mro__ if not is_torchs(kind))


def is_torchs(kind):
    return kind.__module__.startswith("torch.")


@trigger("function-refuses-dirty-leaf-view", calls=APPLYING)
def view_of_leaf_is_edited(call):
    """A custom Function edits in place a view of a leaf that needs a gradient."""
    views = [x for x in inputs_of(call) if x.requires_grad and x._is_view() and x._base.is_leaf]
    if_view_is_edited(call, views, "it edits a view of a leaf that needs a gradient")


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
