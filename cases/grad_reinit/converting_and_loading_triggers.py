from torchmatrix.probe.check.marks import trigger, undetectable


@trigger("assigning-load-keeps-requires-grad", calls="torch.nn.Module.load_state_dict")
def frozen_parameter_is_assigned(call):
    """`load_state_dict(assign=True)` replaces a frozen parameter."""
    if call.given.get("assign"):
        for name, parameter in call.owner.named_parameters():
            is_frozen = parameter.is_floating_point() and not parameter.requires_grad
            if is_frozen and name in call.given["state_dict"]:
                return f"it assigns to the frozen parameter `{name}`"
    return None


undetectable("swap-allows-live-accumulator", "A parameter does not show whether a graph holds it.")
