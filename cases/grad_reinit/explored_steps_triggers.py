from torchmatrix.probe.check.conditions import if_differentiated, needs_grad
from torchmatrix.probe.check.marks import trigger


@trigger(
    "step-accepts-group-without-gradients",
    calls=["torch.optim.AdamW.step", "torch.optim.Adadelta.step"],
)
def first_group_is_idle(call):
    """AdamW or Adadelta steps when no parameter of its first group has a gradient."""
    is_idle = all(p.grad is None for p in call.owner.param_groups[0]["params"])
    if is_idle and not call.argument(1, "closure"):
        return "no parameter of its first group has a gradient"
    return None


@trigger("bce-differentiates-target", calls="torch.nn.functional.binary_cross_entropy")
def trained_target(call):
    """The target of `binary_cross_entropy` needs a gradient."""
    if needs_grad(call, call.given["target"]):
        words = "its target needs a gradient"
        call.on_return(lambda: words if call.error else if_differentiated(call, words))
