"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch
from torch import nn

from torchmatrix import case


@case(
    "`torch.jit.script` as a decorator",
    causes={
        "2.10": "torchscript-is-deprecated",
        "2.14": "torchscript-future-warning",
        "2.16": "torchscript-is-removed",
    },
)
def test_script_as_decorator(observe):
    @torch.jit.script
    def swish(x, slope: float = 2.0):
        return x * (slope * x).sigmoid()

    x = torch.tensor([-1.0, 2.0], requires_grad=True)
    swish(x).sum().backward()
    observe("after backward", output=swish(x), grad=x.grad)


@case("`script_method` in a `ScriptModule`", causes={"2.16": "torchscript-is-removed"})
def test_script_method(observe):
    class Scaled(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.full((2,), 3.0))

        @torch.jit.script_method
        def forward(self, x):
            return x * self.weight

    model = Scaled()
    model(torch.ones(2)).sum().backward()
    observe("after backward", keys=list(model.state_dict()), grad=model.weight.grad)
