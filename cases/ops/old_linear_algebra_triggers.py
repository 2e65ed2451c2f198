import torch

from torchmatrix.probe.check.conditions import elements_of, is_on_cpu, values_of, when
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import spellings


def is_called(call):
    return not call.is_torchs and f"it calls `{call.name}`"


@trigger("old-linear-algebra-warns", calls=spellings("symeig"), cases=["calling-symeig"])
@trigger("symeig-is-removed", calls=spellings("symeig"))
def symeig_is_called(call):
    """`symeig` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls=spellings("solve"), cases=["calling-solve"])
@trigger("solve-is-removed", calls=spellings("solve"))
def solve_is_called(call):
    """`torch.solve` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls=spellings("eig"), cases=["calling-eig"])
@trigger("eig-lstsq-and-rank-are-removed", calls=spellings("eig"), cases=["calling-eig"])
def eig_is_called(call):
    """`torch.eig` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls=spellings("lstsq"), cases=["calling-lstsq"])
@trigger("eig-lstsq-and-rank-are-removed", calls=spellings("lstsq"), cases=["calling-lstsq"])
def lstsq_is_called(call):
    """`torch.lstsq` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls="torch.matrix_rank", cases=["calling-matrix-rank"])
@trigger("eig-lstsq-and-rank-are-removed", calls="torch.matrix_rank", cases=["calling-matrix-rank"])
def matrix_rank_is_called(call):
    """`torch.matrix_rank` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls=spellings("cholesky"), cases=["calling-cholesky"])
@trigger("cholesky-and-qr-are-removed", calls=spellings("cholesky"), cases=["calling-cholesky"])
def cholesky_is_called(call):
    """`torch.cholesky` is called with no fallback."""
    return is_called(call)


@trigger("old-linear-algebra-warns", calls=spellings("qr"), cases=["calling-qr"])
@trigger("cholesky-and-qr-are-removed", calls=spellings("qr"), cases=["calling-qr"])
def qr_is_called(call):
    """`torch.qr` is called with no fallback."""
    return is_called(call)


@trigger("lu-warns", calls=spellings("lu"))
@trigger("triangular-solve-warns", calls=spellings("triangular_solve"))
def deprecated_function_is_called(call):
    """The function is called with no fallback."""
    return is_called(call)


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
