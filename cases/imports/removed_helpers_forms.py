"""Further forms of the code in these cases, on which the rules and edits are tried."""

import math

import torch

from torchmatrix import case


@case("`torch._six` as a module", causes={"2.0": "six-is-removed"})
def test_six_as_a_module(observe):
    from torch import _six

    observe("values", inf=_six.inf, nan=math.isnan(_six.nan), new=_six.PY37)
    observe("test", isinstance(b"name", _six.string_classes))


@case(
    "The classes that `torch._six` lost first",
    causes={"1.9": "six-loses-container-abcs", "2.0": "six-is-removed"},
)
def test_six_classes(observe):
    import torch._six
    from torch._six import int_classes as integers

    observe(
        "tests", int=isinstance(1, integers), map=isinstance({}, torch._six.container_abcs.Mapping)
    )


@case("`zero_gradients` before any backward", causes={"1.9": "zero-gradients-is-removed"})
def test_zero_gradients_without_gradient(observe):
    from torch.autograd.gradcheck import zero_gradients

    x = torch.ones(1, requires_grad=True)
    zero_gradients(x)
    observe("cleared", grad=x.grad)
