"""What the triggers of several files share."""

import math

from torch.optim import lr_scheduler

IN = "torch.optim.lr_scheduler"
BASE = f"{IN}.LRScheduler" if hasattr(lr_scheduler, "LRScheduler") else f"{IN}._LRScheduler"
PLATEAU = f"{IN}.ReduceLROnPlateau"


def present(*names):
    """A class that this torch lacks would be watched as a call with no arguments."""
    return [f"{IN}.{name}" for name in names if hasattr(lr_scheduler, name)]


def differ(rates, others):
    return any(not math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12) for a, b in zip(rates, others))


def rates_of(optimizer, key="lr"):
    return [float(group.get(key, group["lr"])) for group in optimizer.param_groups]
