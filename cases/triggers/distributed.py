"""Process groups, the launcher, and the options and private parts of DDP."""

import inspect
import sys

import torch.distributed as dist
from torch import nn

from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.questions import any_of, no, of_call, only_if

DDP = "torch.nn.parallel.DistributedDataParallel"
CHECKPOINTED = []  # during a forward pass of DDP, one set: the blocks that it has checkpointed


def by_name(call):
    return f"it uses `{call.name.rpartition('.')[2]}`"


def is_gloo(call):
    return dist.is_initialized() and dist.get_backend(call.given.get("group")) == "gloo"


@trigger("ddp-deprecates-broadcast-buffers", calls=DDP)
def broadcast_buffers_is_passed(call):
    """DDP is given `broadcast_buffers` by name."""
    if "broadcast_buffers" not in call.keywords:
        return None
    tests = (of_call(call, "function_tests_for", "forward_sync_buffers", frame=n) for n in (0, 1))
    return only_if("it passes `broadcast_buffers`", no(any_of(tests)))


@trigger("ddp-loses-sync-params", calls=f"read {DDP}._sync_params")
@trigger("ddp-gains-replicated-module", calls=f"read {DDP}._use_replicated_tensor_module")
@trigger("ddp-loses-replicated-module", calls=f"read {DDP}._use_replicated_tensor_module")
@trigger("sync-norm-loses-gpu-count", calls="read torch.nn.SyncBatchNorm._specify_ddp_gpu_num")
def private_attribute_is_read(call):
    """The program reads this private attribute."""
    return by_name(call)


@trigger(
    "missing-group-is-value-error",
    calls=["torch.distributed.get_rank", "torch.distributed.get_world_size"],
)
def rank_is_asked_without_group(call):
    """The rank or the world size is asked for with no process group, where the program handles
    `RuntimeError`."""
    if dist.is_initialized() or call.is_torchs:
        return None
    handlers = (
        of_call(call, "expects", ("RuntimeError",), "ValueError", frame=n) for n in range(3)
    )
    return only_if(
        "there is no process group, and the program expects a `RuntimeError`", any_of(handlers)
    )


@trigger("gloo-averages", calls="torch.distributed.all_reduce")
def gloo_is_to_average(call):
    """`all_reduce` is to average on gloo."""
    average = getattr(dist.ReduceOp, "AVG", None)
    is_average = average is not None and "op" in call.given and call.given["op"] == average
    return is_average and is_gloo(call) and "it averages on gloo"


@trigger("gloo-gathers-into-tensor", calls="torch.distributed.all_gather_into_tensor")
def gloo_gathers_into_tensor(call):
    """`all_gather_into_tensor` runs on gloo."""
    return is_gloo(call) and "it gathers into one tensor on gloo"


@trigger("gather-into-tensor-is-deprecated", calls="torch.distributed.all_gather_into_tensor")
@trigger("gather-into-tensor-is-an-alias", calls="torch.distributed.all_gather_into_tensor")
def gathers_into_tensor(call):
    """The program calls `all_gather_into_tensor`."""
    return not call.is_torchs and by_name(call)


@noting("ddp-refuses-parameter-marked-twice", calls=f"{DDP}.__call__")
def note_forward(call):
    if not getattr(call.owner, "static_graph", False):
        CHECKPOINTED.append(set())
        call.on_return(CHECKPOINTED.clear)


def block_of(function):
    """What tells this block from another: a module, a method of one, or those in a closure."""
    if isinstance(function, nn.Module):
        return function, None
    if isinstance(getattr(function, "__self__", None), nn.Module):
        return function.__self__, function.__name__
    held = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    modules = [value for value in held.values() if isinstance(value, nn.Module)]
    return (modules[0], None) if len(held) == len(modules) == 1 else (None, None)


@trigger("ddp-refuses-parameter-marked-twice", calls="torch.utils.checkpoint.checkpoint")
def block_is_checkpointed_twice(call):
    """One forward pass of DDP sends the same trainable block through two reentrant checkpoints."""
    if not CHECKPOINTED or not call.grad_enabled or call.keywords.get("use_reentrant") is False:
        return None
    module, method = block_of(call.argument(0, "function"))
    if module is None:
        return None
    is_again = (id(module), method) in CHECKPOINTED[-1]
    CHECKPOINTED[-1].add((id(module), method))
    is_trained = is_again and any(p.requires_grad for p in module.parameters())
    return is_trained and "the same block goes through a second reentrant checkpoint"


@trigger("launcher-passes-dashed-rank", calls=["import torch", "import torch.distributed"])
def only_underscored_rank_is_declared(call):
    """The code that imports torch declares `--local_rank` and not `--local-rank`, and was either
    launched with one of them or never reads `LOCAL_RANK`."""
    if call.place.library or not call.place.at:
        return None
    questions = [of_call(call, "declares_option", "--local_rank", "--local-rank")]
    if not any(argument.startswith(("--local-rank", "--local_rank")) for argument in sys.argv):
        questions.append(no(of_call(call, "file_quotes", "LOCAL_RANK")))
    return only_if("it accepts the launcher's rank only as `--local_rank`", *questions)


@trigger("collective-drops-hooks", calls="torch.distributed.broadcast")
def hooked_parameter_is_broadcast(call):
    """A tensor that has a hook is broadcast while gradients are on."""
    tensor = call.argument(0, "tensor")
    return call.grad_enabled and bool(tensor._backward_hooks) and "the tensor has a hook"
