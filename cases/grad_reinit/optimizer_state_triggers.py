import weakref

from torchmatrix.probe.check.conditions import name_of, parameters_of, tensors_in, uses_foreach
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import of_call, only_if

DECAYING_STEPS = [f"torch.optim.{name}.step" for name in ("Adam", "Adamax", "NAdam", "RAdam")]
DECAYING_STEPS += [f"torch.optim.{name}.step" for name in ("Adadelta", "Adagrad", "RMSprop")]
DECAYED_BY_ASGD, DECAYED = Memory(), Memory()  # for a parameter, the step and what it left
HOLDERS = Memory()  # for a tensor of an optimiser's state, the optimiser and the step of its load
SUCCEEDED = Memory()  # for an optimiser, where another took over its parameters and its state
LOADED = Memory()  # for an optimiser, a tensor of its last load and the place, until it steps
LOADING = "torch.optim.Optimizer.load_state_dict"
STILL_IN_USE = "it loads state that another optimiser still uses"


@noting("optimizer-load-shares-tensors", calls="torch.optim.Optimizer.state_dict")
def note_state(call):
    for tensor in tensors_in(getattr(call.owner, "state", None)):
        HOLDERS[tensor] = weakref.ref(call.owner), None


def share_a_parameter(first, second):
    return not set(map(id, parameters_of(first))).isdisjoint(map(id, parameters_of(second)))


@trigger("optimizer-load-shares-tensors", calls=[LOADING, "torch.optim.Optimizer.step"])
def state_is_in_use(call):
    """An optimiser loads tensors that another one still uses, or that were loaded before."""
    if call.name != LOADING:
        return call.owner in SUCCEEDED and SUCCEEDED.get(call.owner).says(STILL_IN_USE)
    SUCCEEDED.forget(call.owner)
    for tensor in tensors_in(call.argument(1, "state_dict", {}).get("state")):
        holder, loaded_in = HOLDERS.get(tensor, (lambda: None, None))
        if holder() not in (None, call.owner):
            if not share_a_parameter(holder(), call.owner):
                return STILL_IN_USE
            SUCCEEDED[holder()] = call.place
        if loaded_in not in (None, call.step):
            return f"it loads the tensors that were loaded in step {loaded_in}, not a copy"
        if holder() is not call.owner:
            HOLDERS[tensor] = weakref.ref(call.owner), call.step
    return None


@trigger("optimizer-load-shares-tensors", calls=[LOADING, "torch.optim.Optimizer.step"])
def loaded_state_is_read_again(call):
    """An optimiser steps after it has loaded a state that the program holds, and reads again."""
    if call.name == LOADING:
        tensor = next(iter(tensors_in(call.argument(1, "state_dict", {}).get("state"))), None)
        LOADED[call.owner] = tensor is not None and (weakref.ref(tensor), call.place)
    elif loaded := LOADED.get(call.owner):
        LOADED.forget(call.owner)
        reference, place = loaded
        found = place.says("the program reads the loaded state again, and a step may change it")
        is_read = of_call(place, "argument_is_read_later", "state")
        return reference() is not None and only_if(found, is_read)
    return None


def note_decayed(call, notes):
    for group in call.owner.param_groups:
        if group.get("weight_decay") and not group.get("maximize") and uses_foreach(group):
            for parameter in (p for p in group["params"] if p.grad is not None):
                notes[parameter] = call.place, (parameter.grad._cdata, parameter.grad._version)


def read_after_step(call, notes):
    place, left = notes.get(call.owner, (None, None))
    grad = call.result
    if place and grad is not None and (grad._cdata, grad._version) == left:
        return place.says(
            lambda: f"{call.place.at} reads the `.grad` of {name_of(call.owner)} after it"
        )
    return None


@noting("foreach-asgd-leaves-grad", calls="torch.optim.ASGD.step", after=True)
def note_decayed_by_asgd(call):
    note_decayed(call, DECAYED_BY_ASGD)


@noting("foreach-decay-leaves-grad", calls=DECAYING_STEPS, after=True)
def note_decayed_by_others(call):
    note_decayed(call, DECAYED)


@trigger("foreach-asgd-leaves-grad", calls="torch.Tensor.grad", after=True)
def read_after_asgd(call):
    """The program reads `.grad` after a `foreach` step of ASGD with weight decay."""
    return read_after_step(call, DECAYED_BY_ASGD)


@trigger("foreach-decay-leaves-grad", calls="torch.Tensor.grad", after=True)
def read_after_foreach_step(call):
    """The program reads `.grad` after a `foreach` step, as on CUDA, with weight decay."""
    return read_after_step(call, DECAYED)


@trigger("adagrad-makes-missing-state", calls="torch.optim.Adagrad.step")
def state_is_missing(call):
    """Adagrad steps a parameter for which it has no state."""
    state = call.owner.state
    if any(p.grad is not None and not state.get(p) for p in parameters_of(call.owner)):
        return "Adagrad has no state for a parameter that it steps"
    return None


@trigger("optimizer-takes-retained-non-leaf", calls="torch.optim.Optimizer.add_param_group")
def non_leaf_is_optimised(call):
    """An optimiser is given a tensor that is no leaf."""
    if not all(tensor.is_leaf for tensor in tensors_in(call.argument(1, "param_group"))):
        return "it is given a tensor that is no leaf"
    return None


undetectable("plain-sgd-keeps-no-state", "Walking over `optimizer.state` is no call of torch's.")
