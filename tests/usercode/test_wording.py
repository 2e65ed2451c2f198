"""Another `repr` of torch's is wording, and the numbers of a training have their own verdict."""

# ruff: noqa: E501

import pytest
from own_code import change_between, changes_between, made_up_run

from torchmatrix.changes.kinds import Kind
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.steps import Block
from torchmatrix.usercode.script.numbers import numbers_of
from torchmatrix.usercode.trace.divergence import Divergence, Explanation
from torchmatrix.usercode.trace.events import Site

LINEAR = "Linear(in_features=8, out_features=4, bias=True)"
# On the older build, on the newer one, and a number in it with another value.
REPRS = [
    ("opt: Adam (\nParameter Group 0\n    eps: 1e-08\n    lr: 0.1\n)", "opt: Adam (\nParameter Group 0\n    eps: 1e-08\n    foreach: None\n    lr: 0.1\n    maximize: False\n)", ("1e-08", "1e-06")),
    (f"Net(\n  (l): ModuleList(\n    (0): {LINEAR}\n    (1): {LINEAR}\n  )\n  (g): GELU()\n)", f"Net(\n  (l): ModuleList(\n    (0-1): 2 x {LINEAR}\n  )\n  (g): GELU(approximate='none')\n)", ("=4", "=5")),
    ("LayerNorm((4,), eps=1e-05)", "LayerNorm((4,), eps=1e-05, bias=True)", ("(4,)", "(3,)")),
    ("tensor(0.5, grad_fn=<ViewBackward>)", "tensor(0.5, grad_fn=<ReshapeAliasBackward0>)", ("0.5", "0.6")),
    ("{'gamma': 0.1, 'last_epoch': 2, 'verbose': False}", "{'gamma': 0.1, 'last_epoch': 2, '_is_initial': False}", ("2", "3")),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "edit"), REPRS)
def test_a_repr_is_wording_unless_a_number_in_it_differs(old, new, edit):
    def change(text):
        return change_between(made_up_run("1.13.1", f"{old}\nloss 1"), made_up_run("2.0.0", text))

    assert change(f"{new}\nloss 1").kind == "wording"
    assert change(f"{new.replace(*edit)}\nloss 1").kind == "silent"
    assert [x for x in change(f"{new}\nloss 2").diff if x[0] != " "] == ["-loss 1", "+loss 2"]


def test_a_batch_is_not_blamed_on_torch_while_pillow_differs():
    def change(pillow):
        old = made_up_run("1.13.1", "1", packages={"torchvision": "0.14", "pillow": "11"})
        new = made_up_run("2.0.0", "2", packages={"torchvision": "0.15", "pillow": pillow})
        site = Site(call="torch.utils.data.DataLoader.__next__", at="s.py:3", step=1)
        found = Divergence(site, "random", "other random numbers")
        return changes_between(old, new, Explanation([found], is_whole=True))[0]

    assert change("11").account == "s.py:3, step 1: other random numbers"
    assert change("13").account == (
        "s.py:3, step 1: the DataLoader gives another batch "
        "(it may come from pillow 11 to 13, and not from torch)"
    )


def test_the_users_own_dict_is_no_wording():
    runs = made_up_run("1.13.1", "{'lr': 1}"), made_up_run("2.0.0", "{'lr': 1, 'loss': 2}")
    assert change_between(*runs).kind == "silent"


@pytest.mark.parametrize(
    ("old", "new", "is_drift", "words"),
    [
        ([1, 2, 3], [1, 2, 3], False, "agree for 3 steps"),
        ([1, 2, 3], [1, 2, 3 + 1e-7], False, "agree for 3 steps, to five digits"),
        ([1, 2, 3], [1, 2, 3 + 1e-7], True, "agree for 3 steps, apart from rounding"),
        ([1, 2, 3], [1, 2.1, 3], False, "differ from step 2"),
        ([1, 2, 3], [1, 2, None], False, "differ from step 3"),
        ([1, None], [1, None], False, "agree where they are finite, which they are not in step 2"),
    ],
)
def test_the_numbers_agree_only_as_far_as_was_shown(old, new, is_drift, words):
    def run(version, losses):
        fixed = dict.fromkeys(["gradients", "weights", "learning rates"], [1.0, 1.0])  # noqa: RUF024
        blocks = [
            Block(step, {"loss": loss and [loss, loss], **fixed}, 0, 0, {"step": step})
            for step, loss in enumerate(losses, 1)
        ]
        return made_up_run(version, "", steps={"": blocks})

    found = numbers_of(run("1.13.1", old), run("2.0.0", new), Explanation(is_whole=is_drift))
    assert found.sentence == f"Losses, gradients and weights {words} (1.13.1 and 2.0.0)."


def test_another_repr_is_still_wording_beside_drift():
    old = made_up_run("1.13.1", "Linear(in_features=2)\nloss 0.501")
    new = made_up_run("2.0.0", "Linear(in_features=2, bias=True)\nloss 0.509")
    drifted = made_up_run("2.0.0", "Linear(in_features=2)\nloss 0.509")
    assert Rules([old, new]).kind(old, new, with_output=False) is Kind.WORDING
    assert Rules([old, drifted]).kind(old, drifted, with_output=False) is None
