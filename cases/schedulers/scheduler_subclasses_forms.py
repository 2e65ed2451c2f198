"""Further forms of the code in these cases, on which the rules and edits are tried."""

import torch
from torch import nn
from torch.optim import lr_scheduler

from torchmatrix import case


def sgd():
    return torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0)


@case("Each scheduler against `_LRScheduler`", causes={"2.0": "scheduler-base-class-is-public"})
def test_schedulers_against_private_base(observe):
    for scheduler in (lr_scheduler.StepLR(sgd(), 1), lr_scheduler.ReduceLROnPlateau(sgd())):
        observe(type(scheduler).__name__, isinstance(scheduler, lr_scheduler._LRScheduler))


@case("A subclass of `LRScheduler`", causes={"2.0": "scheduler-base-class-is-public"})
def test_subclass_of_public_scheduler(observe):
    class Halving(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [lr / 2 for lr in self.base_lrs]

    observe("first epoch", lr=Halving(sgd()).get_last_lr())
