"""What the triggers of several files share."""


def functional(*names):
    return [f"torch.nn.functional.{name}" for name in names]


def target_of(call):
    return call.argument(1, "target")
