"""What the triggers of several files share."""

BY_NORM = "torch.nn.utils.clip_grad_norm_"
BY_VALUE = "torch.nn.utils.clip_grad_value_"


def gradients(call):
    return [p.grad for p in call.listed(0, "parameters") if p.grad is not None]


PICKLING = ["torch.Tensor.__reduce_ex__", "torch.nn.Parameter.__reduce_ex__", "torch.save"]
