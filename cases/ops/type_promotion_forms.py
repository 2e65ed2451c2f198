"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch

from torchmatrix import case


@case(
    "`//` of positions",
    causes={"1.9": "floor-divide-warns", "1.13": "floor-divide-floors"},
)
def test_floor_division_of_positions(observe):
    positions = torch.arange(-3.0, 3.0)
    observe("pairs", 2 * (positions // 2))
