"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch

from torchmatrix import case


@case("`float()` of a loss, after its backward", causes={"2.8": "scalar-conversion-warns"})
def test_float_of_loss_after_backward(observe):
    loss = torch.ones(2, requires_grad=True).sum()
    loss.backward()
    observe("logged", float(loss))
