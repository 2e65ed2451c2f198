import sys

import torch.distributed as dist

from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import any_of, no, of_call, only_if


def is_gloo(call):
    return dist.is_initialized() and dist.get_backend(call.given.get("group")) == "gloo"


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
