import inspect
import sys

import torch

from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.intercept.frames import OURS, whose

SCRIPTING = ["torch.jit.script"]
TRACING = [f"torch.jit.{name}" for name in ("trace", "trace_module", "save", "freeze")]


@noting("torchscript-is-deprecated", calls=SCRIPTING)
@noting("torchscript-future-warning", calls=SCRIPTING)
@noting("torchscript-is-removed", calls=SCRIPTING)
def keep_names_of_scripted_class(call):
    """torch looks up the names that a class uses in its caller's frame, which is now ours."""
    if len(call.arguments) == 1 and inspect.isclass(call.arguments[0]) and not call.keywords:
        depth = 0
        while whose(sys._getframe(depth)) is OURS:
            depth += 1
        call.keywords["_rcb"] = torch._jit_internal.createResolutionCallbackFromFrame(depth)


def uses_torchscript(call):
    return not call.is_torchs and f"it uses `{call.name}`"


@trigger("torchscript-is-deprecated", calls=SCRIPTING, cases=["scripting-a-function"])
@trigger("torchscript-future-warning", calls=SCRIPTING, cases=["scripting-a-function"])
@trigger("torchscript-is-removed", calls=SCRIPTING, cases=["scripting-a-function"])
def code_is_scripted(call):
    """`torch.jit.script` is used with no fallback."""
    return uses_torchscript(call)


@trigger("torchscript-is-deprecated", calls=TRACING, cases=["tracing-a-model"])
@trigger("torchscript-future-warning", calls=TRACING, cases=["tracing-a-model"])
@trigger("torchscript-is-removed", calls=TRACING, cases=["tracing-a-model"])
def model_is_traced(call):
    """`torch.jit.trace`, `trace_module`, `save` or `freeze` is used with no fallback."""
    return uses_torchscript(call)
