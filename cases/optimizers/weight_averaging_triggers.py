import torch
from torch.nn.modules.batchnorm import _BatchNorm

from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import of_call, only_if
from torchmatrix.probe.intercept.values import values_of

AVERAGED = "torch.optim.swa_utils.AveragedModel"
UPDATE_BN = "torch.optim.swa_utils.update_bn"
BEHIND = Memory()  # for an averaged model, the update at which its buffers were not the model's
WITHOUT_FUNCTION = Memory()  # averaged models that were given no `avg_fn`


@noting("averaged-model-copies-buffers", calls=f"{AVERAGED}.update_parameters")
def note_buffers(call):
    if call.owner in BEHIND or getattr(call.owner, "use_buffers", False):
        return
    models = call.owner.module, call.given["model"]
    pairs = zip(*(map(values_of, model.buffers()) for model in models))
    if any(not torch.equal(kept, current.to(kept.device)) for kept, current in pairs):
        BEHIND[call.owner] = call.place


@noting("averaged-model-copies-buffers", calls=UPDATE_BN, after=True)
def note_recomputed(call):
    BEHIND.forget(call.given["model"])


@trigger(
    "averaged-model-copies-buffers",
    calls=[f"{AVERAGED}.__call__", f"{AVERAGED}.state_dict", f"read {AVERAGED}.module"],
)
def model_is_used_without_update_bn(call):
    """An averaged model is used or saved after its source's buffers have moved, with no
    `update_bn` in between."""
    place = BEHIND.get(call.owner)
    if place and not is_inside("torch.optim.swa_utils", "update_bn", "update_parameters"):
        return place.says("the model's buffers have moved, and the average is used as it is")
    return None


@noting("averaged-model-has-no-default-function", calls=AVERAGED)
def note_function(call):
    if call.given.get("avg_fn") is None:
        WITHOUT_FUNCTION[call.owner] = True


@trigger("averaged-model-has-no-default-function", calls=f"read {AVERAGED}.avg_fn")
def default_function_is_called(call):
    """The program calls the `avg_fn` of an averaged model that was given none."""
    words = "it calls the default `avg_fn`"
    return call.owner in WITHOUT_FUNCTION and only_if(words, of_call(call, "is_called"))


@trigger("update-bn-restores-each-mode", calls=UPDATE_BN)
def modes_are_mixed(call):
    """`update_bn` is given a model with batch norm, only part of which is in training mode."""
    modules = list(call.given["model"].modules())
    is_mixed = len({module.training for module in modules}) > 1
    has_norm = any(isinstance(module, _BatchNorm) for module in modules)
    return is_mixed and has_norm and "only part of the model is in training mode"
