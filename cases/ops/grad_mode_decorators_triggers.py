from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import of_call, only_if


@trigger("grad-mode-decorator-leaks", calls="torch.set_grad_enabled")
@trigger("grad-mode-decorator-restores", calls="torch.set_grad_enabled")
def grad_mode_decorates(call):
    """`set_grad_enabled` decorates a function with another mode than the present one."""
    if call.is_torchs or bool(call.argument(1, "mode")) == call.grad_enabled:
        return None
    return only_if("`set_grad_enabled` is used as a decorator", of_call(call, "is_decorator"))


undetectable(
    "no-grad-decorates-bare",
    "Where it works, no `no_grad` object is built that could be watched. Search for "
    "`@torch.no_grad` without parentheses.",
)
