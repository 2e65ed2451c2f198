import torch

from torchmatrix.probe.check.conditions import elements_of, is_on_cpu, values_of, when
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import spellings


def matrix_of(call):
    return call.argument(0, "input", call.keywords.get("A"))


@trigger("svd-refuses-nan", calls=[*spellings("svd"), "torch.linalg.svd", "torch.linalg.pinv"])
def matrix_is_not_finite(call):
    """The matrix of an SVD on the CPU holds NaN."""
    matrix = matrix_of(call)
    return is_on_cpu(matrix) and when(elements_of(matrix).isnan(), "its matrix holds NaN")


@trigger("pinv-cutoff-follows-dtype", calls="torch.linalg.pinv")
def singular_value_is_tiny(call):
    """`linalg.pinv` has no cutoff of the program's own, and a singular value is as small as
    rounding."""
    matrix = matrix_of(call)
    has_cutoff = len(call.arguments) > 1 or {"rcond", "rtol", "atol"} & set(call.keywords)
    if has_cutoff or matrix.dtype not in (torch.float32, torch.float64):
        return None
    if matrix.dim() < 2 or not matrix.numel():
        return None
    matrix = values_of(matrix)
    matrix = matrix.masked_fill(~matrix.isfinite().all(), 0)
    # An SVD waits for the device, but so does the one that `pinv` is about to make.
    values = torch.linalg.svd(matrix, full_matrices=False)[1]
    ratios = values / values[..., :1]
    is_tiny = ratios.gt(1e-15) & ratios.lt(torch.finfo(matrix.dtype).eps * max(matrix.shape[-2:]))
    return when(is_tiny, "a singular value is as small as rounding")
