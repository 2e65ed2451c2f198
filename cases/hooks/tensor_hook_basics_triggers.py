import torch

from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import any_of, only_if

from .trigger_helpers import HOOKING, hook_does, hook_of

ON_DEFAULT_DEVICE = Memory()  # for a tensor, whether its hook makes a tensor and names no device


@noting("autograd-backward-leaves-function-modes", calls=HOOKING)
def note_default_device(call):
    earlier = ON_DEFAULT_DEVICE.get(call.owner, {})
    ON_DEFAULT_DEVICE[call.owner] = {**earlier, hook_does(hook_of(call), "leaves_device_out"): None}


@trigger("autograd-backward-leaves-function-modes", calls="torch.autograd.backward")
def hook_runs_under_mode(call):
    """`torch.autograd.backward` is called under a default device, and a hook makes a tensor
    without naming a device."""
    has_mode = getattr(torch._C, "_len_torch_function_stack", int)
    if ON_DEFAULT_DEVICE and not call.is_torchs and has_mode():
        words = "it runs under a default device, and a hook makes a tensor without naming one"
        noted = map(ON_DEFAULT_DEVICE.get, ON_DEFAULT_DEVICE.things())
        return only_if(words, any_of(question for questions in noted for question in questions))
    return None
