from torch.nn.modules import module as modules

from torchmatrix.probe.check.functions import is_running
from torchmatrix.probe.check.marks import trigger


@trigger(
    "forward-hooks-listed-before-running",
    calls="torch.utils.hooks.RemovableHandle.remove",
    cases=["forward-hook-removes-itself", "pre-hook-on-lazy-module"],
)
def hook_is_removed_among_others(call):
    """A forward hook or pre-hook removes a hook of its own kind while another is still to run."""
    hooks = call.owner.hooks_dict_ref() or {}
    if call.owner.id in hooks and not call.is_in_backward:
        *earlier, _ = hooks.values()
        return any(map(is_running, earlier)) and "a hook is removed while others are still to run"
    return None


@trigger(
    "forward-hooks-listed-before-running",
    calls="torch.nn.Module.register_forward_pre_hook",
    cases=["pre-hook-added-by-global-hook"],
)
def pre_hook_is_added_by_another(call):
    """A global pre-hook adds a pre-hook to a module."""
    if any(map(is_running, modules._global_forward_pre_hooks.values())):
        return "a global pre-hook adds this one"
    return None
