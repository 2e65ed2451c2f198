from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import of_argument, of_function, only_if

from ..retain_graph.trigger_helpers import SELECTING


@trigger("selective-checkpoint-asks-after-the-op", calls=SELECTING)
def policy_reads_inplace_arguments(call):
    """A selective checkpoint's policy names an in-place op, and reads the op's arguments."""
    policy = call.argument(0, "policy_fn_or_list")
    return only_if(
        "its policy reads the arguments of an in-place op",
        of_argument(policy, 2, "reads"),
        of_function(policy, "names_inplace_op"),
    )


undetectable(
    "selective-checkpoint-replays-by-index",
    "The policy is asked about ops below Python, where no trigger watches.",
    cases=["selective-checkpoint-policy-calls", "selective-checkpoint-with-extra-op"],
)
