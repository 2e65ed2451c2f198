import torch

from torchmatrix.probe.check.conditions import elements_of, is_on_cpu, op, values_of, when
from torchmatrix.probe.check.marks import trigger, undetectable

FILLING = op("masked_fill", "masked_scatter")


def mask_of(call):
    mask = call.argument(1, "mask")
    return mask if torch.is_tensor(mask) else torch.tensor(True)


@trigger("masks-must-be-bool", calls=FILLING + op("masked_select"))
def mask_is_bytes(call):
    """The mask of `masked_fill`, `masked_scatter` or `masked_select` is uint8."""
    return mask_of(call).dtype == torch.uint8 and "its mask is uint8"


@trigger("masks-must-be-bool", calls=FILLING, cases=["masked-fill-with-float-mask"])
def mask_is_numeric(call):
    """The mask of `masked_fill` or `masked_scatter` is neither bool nor uint8."""
    dtype = mask_of(call).dtype
    return dtype not in (torch.bool, torch.uint8) and f"its mask is {dtype}"


@trigger("where-warns-on-byte-condition", calls="torch.where")
def condition_is_bytes(call):
    """The condition of `torch.where` is uint8."""
    is_bytes = getattr(call.argument(0, "condition"), "dtype", None) == torch.uint8
    return is_bytes and len(call.arguments) + len(call.keywords) > 1 and "its condition is uint8"


undetectable("indexing-takes-int32", "Indexing is too frequent to watch at a tolerable cost.")
undetectable("list-index-warns", "Indexing is too frequent to watch at a tolerable cost.")


@trigger("gather-takes-int32", calls=op("gather", "scatter", "scatter_add"))
def indices_are_int32(call):
    """The indices of `gather` or `scatter` are int32."""
    is_int32 = getattr(call.argument(2, "index"), "dtype", None) == torch.int32
    return is_int32 and "its indices are int32"


@trigger("index-add-checks-source-shape", calls=op("index_add"))
def source_is_broadcast(call):
    """On the CPU, the source of `index_add` differs from the tensor in a dimension other than the
    indexed."""
    dim, source = call.argument(1, "dim"), call.argument(3, "source")
    if not (isinstance(dim, int) and torch.is_tensor(source) and source.dim() and call.input.dim()):
        return None
    dim %= call.input.dim()
    rest = [shape[:dim] + shape[dim + 1 :] for shape in (call.input.shape, source.shape)]
    return rest[0] != rest[1] and is_on_cpu(source) and f"its source is {tuple(source.shape)}"


@trigger("scatter-reduce-argument-warns", calls=op("scatter"))
def scatter_reduces(call):
    """`scatter` is given a tensor to reduce, through `reduce`."""
    reduces = "reduce" in call.keywords and torch.is_tensor(call.argument(3, "src"))
    return reduces and "it passes `reduce`"


@trigger(
    "overlap-check-sees-transposes",
    calls=[
        f"torch.Tensor.{name}"
        for name in ("__iadd__", "__isub__", "__imul__", "add_", "sub_", "mul_", "copy_")
    ],
)
def operand_is_own_transpose(call):
    """A tensor is updated in place from its own transpose."""
    tensor, other = call.owner, call.argument(1, "other")
    if not torch.is_tensor(other) or other._base is None or tensor.layout != torch.strided:
        return None
    tensor, other = elements_of(tensor), elements_of(other)
    is_same_memory = other.data_ptr() == tensor.data_ptr() and other.shape == tensor.shape
    is_permuted = tensor.stride() != other.stride() and min(tensor.shape, default=0) > 1
    is_dense = sorted(tensor.stride()) == sorted(other.stride())
    return is_same_memory and is_permuted and is_dense and "it is updated from its own transpose"


@trigger("unique-always-sorts", calls=op("unique"))
def unique_is_unsorted(call):
    """`unique` on the CPU is given `sorted=False` and no `dim`."""
    is_flat = call.input.device.type == "cpu" and call.given.get("dim") is None
    return is_flat and not call.argument(1, "sorted", True) and "it passes `sorted=False`"


@trigger("long-integer-sort-is-stable", calls=op("argsort", "sort"))
def long_sort_has_ties(call):
    """An ascending sort on the CPU, of 32,768 integers or more in one dimension, meets a tie."""
    keys = call.input
    is_long = keys.dim() == 1 and len(keys) >= 2**15 and keys.device.type == "cpu"
    if not is_long or keys.is_floating_point() or keys.dtype == torch.bool:
        return None
    if call.keywords.get("stable") or call.argument(2, "descending"):
        return None
    ordered = values_of(keys).sort().values
    return when(ordered[1:].eq(ordered[:-1]), "it sorts many integers with ties")
