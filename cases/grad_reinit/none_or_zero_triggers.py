from torchmatrix.probe.check.marks import trigger


@trigger("sgd-maximize-negates-gradient-first", calls="torch.optim.SGD.step")
def maximize_with_weight_decay(call):
    """SGD steps with both `maximize` and `weight_decay`."""
    if any(group.get("maximize") and group["weight_decay"] for group in call.owner.param_groups):
        return "SGD steps with both `maximize` and `weight_decay`"
    return None
