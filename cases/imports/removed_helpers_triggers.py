from torchmatrix.probe.check.marks import trigger

PYTREE = "read torch.utils._pytree"


def imports(module, *names):
    return [f"import {module}.{name}" for name in names]


DILL_FLAG = imports("torch.utils.data.datapipes.utils.common", "DILL_AVAILABLE")


@trigger("six-loses-container-abcs", calls=imports("torch._six", "container_abcs", "int_classes"))
@trigger("six-is-removed", calls="import torch._six")
@trigger("accumulate-is-removed", calls="import torch._utils._accumulate")
@trigger(
    "data-type-variables-are-private",
    calls=imports("torch.utils.data", "dataset.T_co", "dataloader.T_co", "sampler.T_co"),
)
@trigger("zero-gradients-is-removed", calls="import torch.autograd.gradcheck.zero_gradients")
@trigger("linear-with-bias-is-removed", calls="import torch.nn.modules.linear._LinearWithBias")
@trigger("params-type-is-added", calls="import torch.optim.optimizer.params_t")
@trigger("params-type-is-renamed", calls="import torch.optim.optimizer.params_t")
@trigger("dispatch-sqrt-is-added", calls="import torch.optim.optimizer._dispatch_sqrt")
@trigger("dispatch-sqrt-is-removed", calls="import torch.optim.optimizer._dispatch_sqrt")
@trigger("sgd-stops-importing-required", calls="import torch.optim.sgd.required")
@trigger(
    "scaler-helpers-move",
    calls=imports("torch.cuda.amp.grad_scaler", "_refresh_per_optimizer_state"),
)
@trigger("elastic-log-is-renamed", calls="import torch.distributed.elastic.agent.server.api.log")
@trigger("dill-flag-is-added", calls=DILL_FLAG)
@trigger("dill-flag-is-removed", calls=DILL_FLAG)
@trigger("dill-flag-is-back", calls=DILL_FLAG)
def name_is_imported(call):
    """The program imports this name."""
    return f"it imports `{call.name.partition(' ')[2]}`"


@trigger("set-deterministic-is-removed", calls="read torch.set_deterministic")
@trigger("assert-allclose-is-deprecated", calls="read torch.testing.assert_allclose")
@trigger(
    "pytree-registration-is-public",
    calls=f"{PYTREE}.register_pytree_node",
    cases=["registering-pytree-node-publicly"],
)
@trigger("pytree-registration-is-public", calls=f"{PYTREE}._register_pytree_node")
@trigger("pytree-gives-future-warning", calls=f"{PYTREE}._register_pytree_node")
def function_is_used(call):
    """The program uses this function."""
    return f"it uses `{call.name.partition(' ')[2]}`"


@trigger("get-stream-takes-device", calls="torch.nn.parallel._functions._get_stream")
def stream_is_asked_for_by_number(call):
    """`_get_stream` is given a number."""
    is_number = isinstance(call.argument(0, "device"), int)
    return is_number and not call.is_torchs and "it passes a device's number"
