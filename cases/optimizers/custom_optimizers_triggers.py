from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import OPTIMIZER

FUNCTIONAL = [f"torch.optim._functional.{name}" for name in ("adam", "adamw", "sgd")]


@trigger("functional-optimizers-need-maximize", calls=FUNCTIONAL)
def maximize_is_left_out(call):
    """The program calls a functional optimiser without `maximize`."""
    return not call.is_torchs and "maximize" not in call.keywords and "it passes no `maximize`"


@trigger("capture-check-is-added", calls=f"read {OPTIMIZER}._cuda_graph_capture_health_check")
@trigger("capture-check-has-alias", calls=f"read {OPTIMIZER}._cuda_graph_capture_health_check")
@trigger("capture-check-is-renamed", calls=f"read {OPTIMIZER}._cuda_graph_capture_health_check")
def capture_check_is_called(call):
    """The program calls an optimiser's `_cuda_graph_capture_health_check()`."""
    return "it calls `_cuda_graph_capture_health_check()`"
