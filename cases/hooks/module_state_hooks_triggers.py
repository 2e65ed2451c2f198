from torch import nn

from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import any_of, no, of_function, only_if

from .trigger_helpers import LOADING

FORWARD_HOOKING = [f"torch.nn.Module.register_forward_{kind}" for kind in ("hook", "pre_hook")]
FORWARD_HANDLES = Memory()


@trigger("state-dict-calls-pre-hooks", calls="torch.nn.Module.state_dict")
def hooked_module_saves_itself(call):
    """A module with a `state_dict` pre-hook overrides `_save_to_state_dict` without calling it."""
    save = type(call.owner)._save_to_state_dict
    if save is not nn.Module._save_to_state_dict and vars(call.owner).get("_state_dict_pre_hooks"):
        words = f"`{type(call.owner).__name__}` has a pre-hook, and saves itself in its own way"
        return only_if(words, no(of_function(save, "uses", "_save_to_state_dict")))
    return None


@trigger("load-hooks-see-own-keys", calls=LOADING)
def child_names_foreign_key(call):
    """A load pre-hook or a `_load_from_state_dict` of a child names a key outside that child."""
    children = tuple(dict.fromkeys(str(key).partition(".")[0] for key in call.given["state_dict"]))
    questions = [
        of_function(loader, "names_key_outside", path, children)
        for path, child in list(call.owner.named_modules())[1:]
        for loader in [
            *child._load_state_dict_pre_hooks.values(),
            type(child)._load_from_state_dict,
        ]
        if not str(getattr(loader, "__module__", "")).startswith("torch.")
        or hasattr(loader, "hook")
    ]
    return questions and only_if("a child reads another's key as it loads", any_of(questions))


@noting("handle-copy-needs-live-module", calls=FORWARD_HOOKING, after=True)
def note_handle(call):
    if call.result is not None:
        FORWARD_HANDLES[call.result] = True


@trigger("handle-copy-needs-live-module", calls="torch.utils.hooks.RemovableHandle.__getstate__")
def stale_handle_is_copied(call):
    """The handle of a forward hook is copied or pickled after its module is gone."""
    is_stale = call.owner in FORWARD_HANDLES and call.owner.hooks_dict_ref() is None
    return is_stale and "it copies the handle of a hook whose module is gone"


undetectable("graph-module-copy-keeps-state-hooks", "The objects of `torch.fx` are not watched.")
