from types import SimpleNamespace

from torchmatrix.probe.check.conditions import BACKWARD
from torchmatrix.probe.check.marks import noting, trigger

COMPILED = SimpleNamespace(place=None, first_retained=None)  # of the last `torch.compile`


# `check` runs compiled code uncompiled, so no node shows which part of a graph was compiled.
@noting("compiled-backward-donates-buffers", calls="torch.compile")
@noting("compiled-gradient-requires-grad", calls="torch.compile")
def note_compiling(call):
    if not call.keywords.get("disable"):
        COMPILED.place, COMPILED.first_retained = call.place, None


@trigger("compiled-backward-donates-buffers", calls=BACKWARD)
def compiled_graph_is_retained_later(call):
    """After `torch.compile`, a backward retains its graph, and the first one did not."""
    if COMPILED.place is None or call.is_in_backward:
        return None
    if COMPILED.first_retained is None:
        COMPILED.first_retained = call.backward.retains_graph
    if call.backward.retains_graph and not COMPILED.first_retained:
        return f"it retains its graph, and the first backward since {compiled_at()} did not"
    return None


@trigger("compiled-gradient-requires-grad", calls=BACKWARD)
def compiled_function_creates_graph(call):
    """After `torch.compile`, a backward has `create_graph=True`."""
    if COMPILED.place and call.backward.creates_graph:
        return f"it has `create_graph=True`, and may pass through {compiled_at()}"
    return None


def compiled_at():
    return f"the `torch.compile` at {COMPILED.place.at or COMPILED.place.library}"
