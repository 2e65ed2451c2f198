import torch
from torch import nn


@torch.jit.script
def swish(x):
    return x * torch.sigmoid(x)


class TwoTasks(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(8, 16)
        self.heads = nn.ModuleList([nn.Linear(16, 1), nn.Linear(16, 1)])

    def forward(self, x, task):
        return self.heads[task](swish(self.body(x)))
