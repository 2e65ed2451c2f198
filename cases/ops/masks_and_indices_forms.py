"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch

from torchmatrix import case


@case("A mask that is made with `byte()`", causes={"2.1": "masks-must-be-bool"})
def test_mask_from_byte(observe):
    padding = torch.tensor([1, 0])
    observe("scores", torch.ones(2).masked_fill_(padding.byte(), 0))
