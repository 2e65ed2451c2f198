"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch
from torch.nn import functional

from torchmatrix import case


@case("Dropout in place after `relu`", causes={"1.10": "relu-saves-output"})
def test_dropout_in_place_after_relu(observe):
    x = torch.tensor([-1.0, 2.0], requires_grad=True)
    output = functional.dropout(x.relu(), p=1e-9, inplace=True)
    output.sum().backward()
    observe("after backward", grad=x.grad)
