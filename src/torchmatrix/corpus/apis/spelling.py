"""The name by which people know a class or a function."""

from collections.abc import Sequence

from torchmatrix.corpus.apis.table import ApiTable

# A member that one of these supplies goes by its name, whichever subclass it is used on.
_FAMILIES = {
    "torch.nn.modules.module.Module": "torch.nn.Module",
    "torch.optim.optimizer.Optimizer": "torch.optim.Optimizer",
    **dict.fromkeys(
        ["torch.Tensor", "torch._C.TensorBase", "torch._C._TensorBase"], "torch.Tensor"
    ),
}


def finding_id(table: ApiTable, name: str, release: str) -> str:
    """Baselines and comments hold these, so the rule must not change."""
    owner, _, member = (table.look_up(name, release).canonical or "").rpartition(".")
    return f"{_FAMILIES[owner]}.{member}" if owner in _FAMILIES else name.replace("()", "")


def public_name(table: ApiTable, defined: str, releases: Sequence[str]) -> str:
    """The shortest name that it has on the first release, if possible one that all of them have.

    `torch.nn.modules.linear.Linear` is `torch.nn.Linear`.
    """
    *packages, last = defined.split(".")
    own = table.look_up(defined, releases[0]).canonical
    spellings = (".".join([*packages[:end], last]) for end in range(1, len(packages) + 1))
    fitting = [one for one in spellings if own and table.look_up(one, releases[0]).canonical == own]
    lasting = [one for one in fitting if all(table.has(one, release) for release in releases)]
    return next(iter(lasting or fitting), defined)
