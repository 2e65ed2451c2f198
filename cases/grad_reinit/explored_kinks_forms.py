"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch

from torchmatrix import case


@case("`clamp` with one bound", causes={"2.14": "clamp-bound-has-no-gradient"})
def test_clamp_with_one_bound(observe):
    x = torch.tensor([-1.0, 0.0, 1.0, 2.0], requires_grad=True)
    output = x.clamp(min=0) + 10 * torch.clip(x, max=1)
    output.sum().backward()
    observe("after backward", output=output, grad=x.grad)
