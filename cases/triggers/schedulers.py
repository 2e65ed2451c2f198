"""Learning rate schedulers: their arguments, their chains, and resuming them."""

import math

import torch
from torch.optim import lr_scheduler

from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import any_of, no, of_call, of_function, only_if

IN = "torch.optim.lr_scheduler"
BASE = f"{IN}.LRScheduler" if hasattr(lr_scheduler, "LRScheduler") else f"{IN}._LRScheduler"
PLATEAU = f"{IN}.ReduceLROnPlateau"
FROM_BASE_RATES = ("LambdaLR", "MultiplicativeLR", "CyclicLR", "CosineAnnealingWarmRestarts")


def present(*names):
    """A class that this torch lacks would be watched as a call with no arguments."""
    return [f"{IN}.{name}" for name in names if hasattr(lr_scheduler, name)]


def differ(rates, others):
    return any(not math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12) for a, b in zip(rates, others))


def rates_of(optimizer, key="lr"):
    return [float(group.get(key, group["lr"])) for group in optimizer.param_groups]


def has_tensor_rate(optimizer):
    return any(torch.is_tensor(group["lr"]) for group in optimizer.param_groups)


def is_resumed(call):
    return call.given.get("last_epoch", -1) != -1


def passes_verbose(call):
    """It was the last parameter, so where it is gone it is one argument too many."""
    is_surplus = len(call.given) < len(call.arguments) + len(call.keywords)
    return ("verbose" in call.given or is_surplus) and not call.is_torchs


@trigger("scheduler-verbose-is-removed", calls=[BASE, PLATEAU])
@trigger(
    "scheduler-verbose-is-deprecated",
    calls=[BASE, PLATEAU],
    cases=["plateau-with-verbose", "custom-scheduler-passes-verbose"],
)
def verbose_is_passed(call):
    """A scheduler is given `verbose`."""
    return passes_verbose(call) and "it passes `verbose`"


@trigger("scheduler-verbose-is-deprecated", calls=BASE, cases=["scheduler-with-verbose"])
def printing_is_asked_for(call):
    """A scheduler is given `verbose=True`."""
    return call.given.get("verbose") is True and passes_verbose(call) and "it asks to print rates"


@trigger(
    "scheduler-verbose-is-removed",
    calls=[f"read {BASE}.print_lr", f"read {BASE}.verbose", f"read {PLATEAU}.verbose"],
    cases=["custom-scheduler-prints-rate"],
)
@trigger("print-lr-is-deprecated", calls=f"read {BASE}.print_lr")
def printing_is_inherited(call):
    """The program reads a scheduler's `print_lr`, or a `verbose` that it has not set itself."""
    name = call.name.rpartition(".")[2]
    own = [kind for kind in type(call.owner).__mro__ if not kind.__module__.startswith("torch.")]
    is_set = any_of(of_function(vars(kind).get("__init__"), "uses", name) for kind in own)
    return only_if(f"it reads the scheduler's `{name}`", no(is_set))


@trigger("plateau-knows-first-rate", calls=f"read {PLATEAU}.get_last_lr")
def plateau_is_asked_for_rate(call):
    """The program calls `get_last_lr()` on a `ReduceLROnPlateau`."""
    return "it asks `ReduceLROnPlateau` for `get_last_lr()`"


undetectable(
    "plateau-is-a-scheduler",
    "Nothing shows which class an `isinstance` is asked about, or what the program makes of it.",
)


@trigger("plateau-hides-is-better", calls=f"read {PLATEAU}.is_better")
def plateau_is_asked_to_compare(call):
    """The program calls `is_better()` on a `ReduceLROnPlateau`."""
    return "it calls `is_better()`"


@trigger("plateau-takes-added-groups", calls=f"{PLATEAU}.step")
def plateau_lacks_a_lowest_rate(call):
    """`ReduceLROnPlateau` steps an optimiser that has gained a group since it was made."""
    is_short = len(call.owner.min_lrs) < len(call.owner.optimizer.param_groups)
    return is_short and "the optimiser has gained a group since the scheduler was made"


@trigger(
    "scheduler-needs-one-rate-per-group",
    calls=f"{BASE}.step",
    cases=["scheduler-with-removed-group", "scheduler-with-added-group"],
)
def groups_have_changed(call):
    """A scheduler that computes from `base_lrs` steps after a group was added or removed."""
    scheduler = call.owner
    if "base_lrs" not in vars(scheduler):
        return None
    then, now = len(scheduler.base_lrs), len(scheduler.optimizer.param_groups)
    if then == now:
        return None
    get_lr = type(scheduler).get_lr
    words = f"the scheduler was made for {then} groups, and there are {now}"
    if get_lr.__module__.startswith("torch."):
        return get_lr.__qualname__.partition(".")[0] in FROM_BASE_RATES and words
    return only_if(words, of_function(get_lr, "uses", "base_lrs"))


undetectable(
    "scheduler-needs-one-rate-per-group",
    "What the program's own `get_lr()` returns goes straight to torch, and is not seen.",
    cases=["custom-scheduler-returns-one-rate"],
)


@trigger("step-size-must-be-int", calls=f"{IN}.StepLR")
def step_size_is_no_positive_int(call):
    """`StepLR` is given a `step_size` that is not a positive `int`."""
    size = call.given.get("step_size", 1)
    is_refused = not isinstance(size, int) or size <= 0
    return is_refused and f"`step_size` is the {type(size).__name__} {size}"


@trigger("scheduler-fills-tensor-rate", calls=f"{BASE}.step")
def rate_is_a_tensor(call):
    """A scheduler steps a learning rate that is a tensor."""
    return not call.is_torchs and has_tensor_rate(call.owner.optimizer) and "the rate is a tensor"


@trigger("last-rate-is-the-live-tensor", calls=f"{BASE}.get_last_lr")
@trigger("last-rate-is-a-copy", calls=f"{BASE}.get_last_lr")
def tensor_rate_is_kept(call):
    """The program takes `get_last_lr()` when the rate is a tensor, and does not convert it."""
    if call.is_torchs or not has_tensor_rate(call.owner.optimizer):
        return None
    is_converted = of_call(call, "part_goes_to", "float", "item", "clone", "print", "format")
    return only_if("it keeps the last rate, which is a tensor", no(is_converted))


@trigger("sequential-restarts-first-scheduler", calls=present("SequentialLR"))
def first_rate_was_set_by_another(call):
    """As a `SequentialLR` is made, the rate is not the one that its first scheduler starts with,
    or that scheduler is given no epoch."""
    first, *_ = call.given["schedulers"]
    if hasattr(first, "_schedulers") or 0 in call.given["milestones"]:
        return milestone_is_zero(call)
    closed_form = getattr(first, "_get_closed_form_lr", None)
    own = closed_form() if closed_form else getattr(first, "_last_lr", [])
    is_scaled = differ(map(float, own), rates_of(call.given["optimizer"]))
    return is_scaled and "a later scheduler has changed the rate that the first one starts with"


@trigger("sequential-steps-without-epoch", calls=present("SequentialLR"))
def sequential_has_milestones(call):
    """A `SequentialLR` has a milestone to pass."""
    return any(call.given["milestones"]) and "it has a milestone to pass"


@trigger("sequential-skips-empty-phase", calls=present("SequentialLR"))
def milestone_is_zero(call):
    """A `SequentialLR` has a milestone of 0."""
    return 0 in call.given["milestones"] and "its first milestone is 0"


@trigger("sequential-mishandles-nested-start", calls=present("SequentialLR"))
@trigger("chain-knows-its-optimizer", calls=present("SequentialLR"))
@trigger("sequential-undoes-nested-steps", calls=present("SequentialLR"))
def first_scheduler_is_nested(call):
    """The first scheduler of a `SequentialLR` is a `ChainedScheduler` or another `SequentialLR`."""
    first = call.given["schedulers"][0]
    return hasattr(first, "_schedulers") and f"its first scheduler is a `{type(first).__name__}`"


@trigger("sequential-decays-early", calls=present("SequentialLR"))
def first_phase_is_nested_or_empty(call):
    """The first scheduler of a `SequentialLR` holds others, or is given no epoch."""
    return first_scheduler_is_nested(call) or milestone_is_zero(call)


@trigger("sequential-keeps-last-rate", calls=[f"{n}.get_last_lr" for n in present("SequentialLR")])
def sequential_is_asked_for_rate(call):
    """The program calls `get_last_lr()` on a `SequentialLR`."""
    return "it asks `SequentialLR` for `get_last_lr()`"


@trigger("cyclic-cycles-beta", calls=f"{IN}.CyclicLR")
def cycles_momentum_of_adam(call):
    """`CyclicLR` is to cycle the momentum of an optimiser that has `betas` instead."""
    has_betas = "betas" in call.given["optimizer"].defaults
    return has_betas and call.given.get("cycle_momentum", True) and "it cycles Adam's first beta"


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


@trigger(
    "scheduler-base-class-is-public",
    calls=f"read {IN}._LRScheduler",
    cases=["scheduler-base-class"],
)
def private_base_is_tested_for(call):
    """The program takes `_LRScheduler` to use it in `isinstance` or `issubclass`."""
    is_tested = of_call(call, "is_class_test", "LRScheduler")
    return only_if("it tests schedulers against `_LRScheduler`", is_tested)


@trigger(
    "scheduler-base-class-is-public",
    calls=f"read {IN}.LRScheduler",
    cases=["public-scheduler-class"],
)
def public_base_is_named(call):
    """The program names `LRScheduler`."""
    return "it names `LRScheduler`"


@trigger("optimizer-loses-step-count", calls="read torch.optim.Optimizer._step_count")
def step_count_is_read(call):
    """The program reads an optimiser's `_step_count`, which it has not set itself."""
    is_own = of_call(call, "file_sets", "_step_count")
    return only_if("it reads the optimiser's `_step_count`", no(is_own))
