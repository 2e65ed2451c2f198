from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import by_name


@trigger(
    "grad-scaler-takes-device",
    calls=["read torch.amp.GradScaler", "import torch.amp.GradScaler"],
)
def device_scaler_is_used(call):
    """The program names `torch.amp.GradScaler`."""
    return by_name(call)
