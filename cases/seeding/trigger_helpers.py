"""What the triggers of several files share."""

from torchmatrix.probe.check.conditions import is_on_cpu, is_seeded


def if_drawn_on_cpu(call, words):
    """Only the result shows the device, since a trigger does not see `set_default_device`."""

    def check():
        if call.error:
            is_like = call.name.endswith(("_", "_like"))
            device = call.keywords.get("device") or (call.input.device if is_like else "cpu")
            return str(device) == "cpu" and words
        return is_on_cpu(call.result) and words

    if is_seeded(call.keywords.get("generator")):
        call.on_return(check)
