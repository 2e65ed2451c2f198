"""Settings that change after a function was compiled. Each compilation costs seconds."""

import torch
from torch import nn

from torchmatrix import case, remedy


class Settings:
    penalty = 1.0


def penalised(weight):
    return weight.sum() * Settings.penalty


def gradient(loss_of):
    weight = torch.ones(1, requires_grad=True)
    loss_of(weight).backward()
    return weight.grad


@case(
    "Does a compiled function see a new value of a class's attribute?",
    apis=["torch.compile"],
    needs=["torch.compile"],
    causes={"2.4": "compiled-code-keeps-class-attribute", "2.12": "compiled-code-guards-classes"},
    sources=["https://github.com/pytorch/pytorch/issues/176851"],
    only_on="cpu",
)
def test_compiled_function_reads_class_attribute(observe):
    """A class holds the settings, and the training loop anneals one of them."""
    compiled = torch.compile(penalised, backend="eager")
    gradient(compiled)
    Settings.penalty = 2.0
    observe("after the change", grad=gradient(compiled), reference=gradient(penalised))


@remedy(
    "Keep the setting in a tensor, and change it with `fill_()`.",
    of=test_compiled_function_reads_class_attribute,
    needs=["torch.compile"],
    price="None, unless Python branches on it.",
)
def test_compiled_function_reads_class_attribute_remedy(observe):
    Settings.penalty = torch.tensor(1.0)
    compiled = torch.compile(penalised, backend="eager")
    gradient(compiled)
    Settings.penalty.fill_(2.0)
    observe("after the change", grad=gradient(compiled), reference=gradient(penalised))


class Tempered(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, logits):
        return logits.sum() / self.temperature


@case(
    "Does a compiled module see a new value of its attribute?",
    apis=["torch.compile", "torch.nn.Module"],
    needs=["torch.compile"],
    causes={"2.4": "compiled-code-guards-modules"},
    sources=["https://github.com/pytorch/pytorch/issues/124717"],
    only_on="cpu",
)
def test_compiled_module_reads_attribute(observe):
    """Training code anneals a temperature, or switches an adapter off, by assigning to it."""
    model = Tempered(1.0)
    compiled = torch.compile(model, backend="eager")
    gradient(compiled)
    model.temperature = 2.0
    observe("after the change", grad=gradient(compiled), reference=gradient(model))


@remedy(
    "Keep the setting in a tensor, and change it with `fill_()`.",
    of=test_compiled_module_reads_attribute,
    needs=["torch.compile"],
    price="None, unless Python branches on it.",
)
def test_compiled_module_reads_attribute_remedy(observe):
    model = Tempered(torch.tensor(1.0))
    compiled = torch.compile(model, backend="eager")
    gradient(compiled)
    model.temperature.fill_(2.0)
    observe("after the change", grad=gradient(compiled), reference=gradient(model))
