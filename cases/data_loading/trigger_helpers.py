"""What the triggers of several files share."""

from torch.utils import data

LOADER = "torch.utils.data.DataLoader"


def datasets_in(dataset):
    """It and those that it wraps."""
    found = [dataset]
    for one in found:
        held = [*getattr(one, "__dict__", {}).values()]
        held += one.datasets if isinstance(one, data.ConcatDataset) else []
        found += [d for d in held if isinstance(d, data.Dataset) and all(d is not f for f in found)]
    return found
