from torchmatrix.probe.check.marks import trigger


@trigger("get-stream-takes-device", calls="torch.nn.parallel._functions._get_stream")
def stream_is_asked_for_by_number(call):
    """`_get_stream` is given a number."""
    is_number = isinstance(call.argument(0, "device"), int)
    return is_number and not call.is_torchs and "it passes a device's number"
