"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch
from torch import nn
from torch.optim.lr_scheduler import StepLR

from torchmatrix import case


@case(
    "The rates of a scheduler that is given `verbose`",
    causes={"2.2": "scheduler-verbose-is-deprecated", "2.7": "scheduler-verbose-is-removed"},
)
def test_schedule_with_verbose(observe):
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.5, verbose=True)
    optimizer.step()
    scheduler.step()
    observe("after an epoch", lr=scheduler.get_last_lr())


@case("A step size that an option sets", causes={"2.16": "step-size-must-be-int"})
def test_step_size_from_option(observe):
    optimizer, third = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0), 3 / 3
    scheduler = StepLR(optimizer, third, gamma=0.5)
    optimizer.step()
    scheduler.step()
    observe("after an epoch", lr=scheduler.get_last_lr())
