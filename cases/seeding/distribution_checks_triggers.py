import torch
from torch import distributions

from torchmatrix.probe.check.conditions import elements_of, values_of, when
from torchmatrix.probe.check.marks import trigger, undetectable

undetectable(
    "distributions-have-mode",
    "Setting an attribute calls nothing of torch's. Search for `.mode =` on a distribution.",
)


@trigger("normal-checks-std", calls="torch.normal")
def deviation_is_negative(call):
    """A standard deviation of `torch.normal` is negative or NaN."""
    std = call.argument(1, "std")
    is_real = torch.is_tensor(std) and not std.is_complex()
    return is_real and when(~elements_of(std).ge(0), "a standard deviation is negative or NaN")


@trigger("covariance-must-be-symmetric", calls="torch.distributions.MultivariateNormal")
def covariance_is_asymmetric(call):
    """A `MultivariateNormal` that validates its arguments gets a matrix that is not symmetric."""
    given = call.given
    validates = given.get("validate_args")
    if not (distributions.Distribution._validate_args if validates is None else validates):
        return None
    for name in ("covariance_matrix", "precision_matrix"):
        matrix = values_of(given.get(name))
        if torch.is_tensor(matrix) and matrix.shape[-2:-1] == matrix.shape[-1:] != ():
            is_mirrored = torch.isclose(matrix, matrix.transpose(-1, -2), atol=1e-6)
            return when(~is_mirrored, f"its `{name}` is not symmetric")
    return None


@trigger("dirichlet-uses-xlogy", calls="torch.distributions.Dirichlet.log_prob")
def edge_has_unit_concentration(call):
    """A `Beta` or a `Dirichlet` scores a value on its edge, where the concentration is 1."""
    value, concentration = call.argument(1, "value"), call.owner.concentration
    if torch.is_tensor(value) and value.shape[-1:] == concentration.shape[-1:]:
        is_met = values_of(value).eq(0) & values_of(concentration).eq(1)
        return when(is_met, "it scores a value on the edge, where the concentration is 1")
    return None
