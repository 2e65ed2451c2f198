import math

from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import no, of_call, only_if

from .trigger_helpers import IN, differ, present, rates_of


def is_resumed(call):
    return call.given.get("last_epoch", -1) != -1


@trigger(
    "resumed-scheduler-keeps-rate",
    calls=present("ExponentialLR", "MultiplicativeLR", "LinearLR", "PolynomialLR"),
)
def recursive_scheduler_is_resumed(call):
    """A scheduler that multiplies the current rate is made with `last_epoch`."""
    is_over = call.given.get("last_epoch", -1) >= call.given.get("total_iters", math.inf)
    return is_resumed(call) and not is_over and "it is made with `last_epoch`"


def cosine_at(call, epoch):
    lowest = call.given.get("eta_min", 0)
    share = (1 + math.cos(math.pi * epoch / call.given["T_max"])) / 2
    return [
        lowest + (lr - lowest) * share for lr in rates_of(call.given["optimizer"], "initial_lr")
    ]


@trigger("resumed-cosine-uses-closed-form", calls=f"{IN}.CosineAnnealingLR")
def cosine_starts_off_the_last_epoch(call):
    """A cosine is made with `last_epoch`, and the rate is not the curve's for that epoch."""
    if not is_resumed(call):
        return None
    is_off = differ(cosine_at(call, call.given["last_epoch"]), rates_of(call.given["optimizer"]))
    return is_off and "the optimiser's rate is not that of `last_epoch`"


@trigger("resumed-cosine-keeps-rate", calls=f"{IN}.CosineAnnealingLR")
def cosine_starts_off_the_next_epoch(call):
    """A cosine is made with `last_epoch`, and the rate is not the curve's for the next epoch."""
    if not is_resumed(call):
        return None
    curve = cosine_at(call, call.given["last_epoch"] + 1)
    is_off = differ(curve, rates_of(call.given["optimizer"]))
    return is_off and "the optimiser's rate is not that of the epoch after `last_epoch`"


@trigger("new-cosine-starts-at-current-rate", calls=f"{IN}.CosineAnnealingLR")
def cosine_is_made_on_a_moved_rate(call):
    """A new cosine is made on an optimiser whose rate has left its `initial_lr`."""
    optimizer = call.given["optimizer"]
    has_moved = differ(rates_of(optimizer), rates_of(optimizer, "initial_lr"))
    return has_moved and not is_resumed(call) and "the optimiser's rate is no longer `initial_lr`"


@trigger("warm-restarts-take-last-epoch", calls=f"{IN}.CosineAnnealingWarmRestarts")
def warm_restarts_are_resumed(call):
    """`CosineAnnealingWarmRestarts` is made with `last_epoch`."""
    return is_resumed(call) and "it is made with `last_epoch`"


@trigger("warm-restarts-find-their-cycle", calls=f"{IN}.CosineAnnealingWarmRestarts")
def warm_restarts_resume_cycles_in(call):
    """`CosineAnnealingWarmRestarts` is made with a `last_epoch` beyond its second cycle."""
    is_far = call.given.get("last_epoch", -1) + 1 >= 2 * call.given["T_0"]
    return is_far and "`last_epoch` lies beyond the second cycle"


@trigger("cyclic-load-needs-private-key", calls=f"{IN}.CyclicLR.load_state_dict")
def old_cyclic_state_is_loaded(call):
    """`CyclicLR` loads a state that has no `_scale_fn_custom`."""
    is_old = "_scale_fn_custom" not in call.given["state_dict"]
    return is_old and "the saved state has no `_scale_fn_custom`"


@trigger("cyclic-state-holds-weak-method", calls=f"{IN}.CyclicLR.state_dict")
@trigger("cyclic-state-can-be-pickled", calls=f"{IN}.CyclicLR.state_dict")
@trigger("one-cycle-state-is-plain", calls=f"{IN}.OneCycleLR.state_dict")
@trigger("swa-scheduler-state-is-plain", calls="torch.optim.swa_utils.SWALR.state_dict")
def state_is_taken_whole(call):
    """The program takes the scheduler's `state_dict()`, and does not filter its callables out."""
    words = f"it takes the whole state of `{type(call.owner).__name__}`"
    return only_if(words, no(of_call(call, "part_goes_to", "callable")))
