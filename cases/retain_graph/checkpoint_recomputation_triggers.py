import torch

from torchmatrix.probe.check.conditions import if_differentiated, is_under_autocast
from torchmatrix.probe.check.functions import with_closure
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import any_of, of_call, of_function, only_if

from .trigger_helpers import CHECKPOINT, function_of, is_non_reentrant

REENTRANT = "torch.utils.checkpoint.CheckpointFunction.apply"


@trigger("reentrant-checkpoint-restores-autocast", calls=REENTRANT)
def reentrant_under_autocast(call):
    """Backward passes through a reentrant checkpoint that ran under the CPU's autocast."""
    if is_under_autocast("cpu"):
        if_differentiated(call, "this checkpoint runs under the CPU's autocast")


@trigger("non-reentrant-checkpoint-restores-autocast", calls=CHECKPOINT)
def non_reentrant_under_autocast(call):
    """Backward passes through a non-reentrant checkpoint that ran under the CPU's autocast."""
    if is_non_reentrant(call) and is_under_autocast("cpu"):
        if_differentiated(call, "this checkpoint runs under the CPU's autocast")


@trigger("cpu-autocast-defaults-to-bfloat16", calls="torch.autocast")
def cpu_autocast_without_dtype(call):
    """A `with` block enters the CPU's autocast without naming a dtype."""
    is_default = call.given.get("device_type") == "cpu" and "dtype" not in call.given
    if is_default and call.given.get("enabled", True) and not call.is_torchs:
        return only_if(
            "it enters the CPU's autocast without naming a dtype", of_call(call, "is_entered")
        )
    return None


@trigger("checkpoint-restores-default-device", calls=CHECKPOINT)
def function_needs_default_device(call):
    """A non-reentrant checkpoint runs under a default device, and its function makes a tensor
    without naming a device."""
    has_mode = getattr(torch._C, "_len_torch_function_stack", int)
    if is_non_reentrant(call) and has_mode():
        makes = any_of(of_function(f, "leaves_device_out") for f in with_closure(function_of(call)))
        if_differentiated(call, only_if("its function makes a tensor on the default device", makes))
