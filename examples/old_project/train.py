"""A training from the days of torch 1.13, whose two tasks take turns."""

import torch
from model import TwoTasks
from torch.optim.lr_scheduler import ReduceLROnPlateau

torch.manual_seed(0)
inputs = torch.randn(64, 8)
targets = [inputs.sum(1, keepdim=True), inputs[:, :1] * inputs[:, 1:2]]

model = TwoTasks()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
scheduler = ReduceLROnPlateau(optimizer, verbose=True)

for epoch in range(10):
    total = 0.0
    for task, target in enumerate(targets):
        optimizer.zero_grad()
        loss = (model(inputs, task) - target).pow(2).mean()
        loss.backward()
        optimizer.step()
        total += loss.item()
    scheduler.step(total)
    print(f"epoch {epoch}: loss {total:.3f}")
