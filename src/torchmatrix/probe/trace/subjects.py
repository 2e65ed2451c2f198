"""Which of torch's calls the tracer hears of, and under which names."""

from __future__ import annotations

import atexit
import functools
import re
from types import BuiltinFunctionType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any

import torch

from torchmatrix.probe.importing import after_import
from torchmatrix.probe.intercept.call import Call, Watch
from torchmatrix.probe.intercept.compiling import is_compiled
from torchmatrix.probe.intercept.frames import is_torchs, module_of
from torchmatrix.probe.intercept.indexing import can_watch_indexing
from torchmatrix.probe.intercept.interceptor import STEP, interceptor
from torchmatrix.probe.intercept.tensors import unseen
from torchmatrix.probe.printing import PRINT_LISTENERS
from torchmatrix.probe.trace.compiled import compile_watched
from torchmatrix.probe.trace.hooks import as_hook, is_torchs_own_call, watch_registrations
from torchmatrix.probe.trace.parts import is_scripted
from torchmatrix.probe.trace.recording import looking
from torchmatrix.probe.trace.tracer import Tracer

_NAMESPACES = ["", ".nn.functional", ".nn.init", ".nn.utils", ".nn.utils.rnn", ".linalg", ".fft"]
_NAMESPACES += [".special", ".sparse", ".utils.data", ".utils.checkpoint", ".autograd.functional"]
_NAMESPACES += [".optim.swa_utils", ".nn.utils.prune", ".nn.utils.parametrizations"]
_OPERATOR = re.compile(
    r"__(?:[ri]?(?:add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor)"
    r"|neg|abs|invert|setitem|deepcopy|eq|ne|lt|le|gt|ge)__"
)
# These compute nothing, or look at the frames of their caller.
_LEFT_ALONE = re.compile(
    r"_.*|(?:is|has|get|set|use|are|register|storage|untyped|handle|init|clear|autocast|sym)_.*"
    r"|size|dim|ndimension|numel|nelement|element_size|stride|data_ptr|storage|item|tolist|numpy"
    r"|backward|compile|typename|manual_seed|seed|initial_seed|cond|vmap|type|share_memory_"
)
_OF_MODULES = "zero_grad load_state_dict state_dict to float double half bfloat16 reset_parameters"
_LARGEST_INDEXED = 2**20  # a data set would be read whole for each batch that is taken from it


def install(tracer: Tracer) -> None:
    _watch_steps(tracer)
    watch_registrations(tracer)
    atexit.register(tracer.finish)
    interceptor().on_unseen.append(tracer.note_unseen)
    PRINT_LISTENERS.append(tracer.note_print)
    if tracer.settings.get("role"):
        _watch_methods(tracer)
        if tracer.settings["functions"]:  # not if intercepting them has altered this program
            _watch_functions(tracer)
            tracer.on_recording = interceptor().switch
            interceptor().around_compile = functools.partial(compile_watched, tracer)
            tracer.follow_paths()


def _watch_steps(tracer: Tracer) -> None:
    """The little that the light log needs."""

    def backward(call: Call) -> Any:
        if is_compiled() or is_torchs_own_call(call):
            return call.run()
        if call.caller.f_code is torch.Tensor.backward.__code__:
            call.name = "torch.Tensor.backward"
        call.kind = "backward"
        return tracer.backward(call, call.argument(0, "tensors", call.keywords.get("outputs")))

    def made(call: Call) -> None:
        call.run()
        tracer.names.add(call.owner)

    def step(call: Call) -> Any:
        call.name = f"{_public_name(type(call.owner))}.step"
        return call.run() if is_compiled() else tracer.optimiser_step(call)

    for name in ("backward", "grad"):
        interceptor().watch(f"torch.autograd.{name}", backward, is_once_in="thread")
    interceptor().watch(STEP, step)
    for owner in (torch.nn.Module, torch.optim.Optimizer):
        for name in ("__init__", "__setstate__"):  # a copy is made without `__init__`
            interceptor().watch_method(owner, name, Watch(name, made, base=owner))


def _watch_methods(tracer: Tracer) -> None:
    data, optim = torch.utils.data, torch.optim
    loaders = (data.DataLoader, data.dataloader._BaseDataLoaderIter)
    for kinds, names in [
        (_classes_in(torch.nn), f"__init__ {_OF_MODULES}"),
        ([torch.nn.Module], "__call__"),
        (_classes_in(optim), "__init__ zero_grad load_state_dict state_dict add_param_group"),
        (_classes_in(optim.lr_scheduler), "__init__ step load_state_dict get_last_lr"),
        ([optim.swa_utils.AveragedModel], "update_parameters"),
        (_classes_in(torch.distributions), "sample rsample log_prob entropy"),
        (loaders, "__init__ __iter__ __next__"),
        ([kind for kind in _classes_in(data) if issubclass(kind, data.Sampler)], "__init__"),
    ]:
        for kind in kinds:
            for name in names.split():
                is_bare = kind in (torch.nn.Module, optim.Optimizer) and name == "__init__"
                if isinstance(vars(kind).get(name), FunctionType) and not is_bare:
                    around = functools.partial(_method, tracer, kind)
                    interceptor().watch_method(kind, name, Watch(name, around, "method", kind))


def _method(tracer: Tracer, holder: type, call: Call) -> Any:
    name = call.name
    if not tracer.recording if name == "__call__" else call.is_torchs:
        return call.run()
    if name == "__init__":
        call.name, call.kind = _torchs_class_name(call.owner), "constructor"
    elif name == "__call__":
        own_name = _public_name(type(call.owner))
        call.name = "torch.jit.ScriptModule" if is_scripted(call.owner) else own_name
        call.kind = "forward"
    else:
        call.name = f"{_class_name_for(holder, name, call.owner)}.{name}"
    with looking():
        tracer.sources.note(call)
    result = tracer.make(call)
    if name == "__iter__":
        tracer.sources.note_iterator(result, call.owner)
    return result


def _watch_functions(tracer: Tracer) -> None:
    around = functools.partial(_function, tracer)

    def watch_module(path: str, module: ModuleType) -> None:
        for name, value in list(vars(module).items()):
            is_function = type(value) in (FunctionType, BuiltinFunctionType)
            is_theirs = is_function and is_torchs(value.__module__ or "torch")
            if is_theirs and not _LEFT_ALONE.fullmatch(name):
                is_for_layers = module is torch.nn.functional
                interceptor().watch(f"{path}.{name}", around, inside_torch=is_for_layers)

    for name in dir(torch.Tensor):
        kinds = (FunctionType, type(str.join), type(str.__add__))
        is_wanted = _OPERATOR.fullmatch(name) or not _LEFT_ALONE.fullmatch(name)
        if is_wanted and isinstance(getattr(torch.Tensor, name), kinds):
            interceptor().watch(f"torch.Tensor.{name}", around, inside_torch=False)
    for name in ("torch.Tensor.data", "torch.Tensor.data="):
        interceptor().watch(name, functools.partial(_data, tracer))
    _watch_makers(tracer)
    for kind in filter(None, map(vars(torch._C).get, ["ScriptFunction", "ScriptMethod"])):
        scripted = functools.partial(_scripted, tracer)
        watch = Watch(f"torch.jit.{kind.__name__}", scripted, "compiled", kind)
        interceptor().watch_method(kind, "__call__", watch)
    if can_watch_indexing():
        indexing = functools.partial(_indexing, tracer)
        interceptor().watch("torch.Tensor.__getitem__", indexing, inside_torch=False)
    for path in (f"torch{suffix}" for suffix in _NAMESPACES):
        after_import(path, functools.partial(watch_module, path))


def _watch_makers(tracer: Tracer) -> None:
    """Functions in all but form: `nn.Parameter`, a layer's class methods, and a decorator."""

    def watch(kind: type, attribute: str, name: str) -> None:
        around = functools.partial(_maker, tracer)
        interceptor().watch_method(kind, attribute, Watch(name, around, "function", kind))

    watch(torch.nn.Parameter, "__new__", "torch.nn.Parameter")
    watch(torch.set_grad_enabled, "__call__", "torch.set_grad_enabled")
    for kind in _classes_in(torch.nn):
        for name, value in list(vars(kind).items()):
            if isinstance(value, classmethod) and not name.startswith("_"):
                watch(kind, name, f"{_public_name(kind)}.{name}")


def _maker(tracer: Tracer, call: Call) -> Any:
    # A plain tensor is only wrapped, and often holds whatever lay in its memory.
    is_plain = type(call.argument(1, "data")) in (torch.Tensor, type(None))
    if is_compiled() or call.is_torchs or (call.name == "torch.nn.Parameter" and is_plain):
        return call.run()
    return _make_as(tracer, call, call.arguments[1:])


def _scripted(tracer: Tracer, call: Call) -> Any:
    """A scripted module's `forward` is called by torch, and is heard as that of any module."""
    is_left_out = is_compiled() or call.is_torchs
    return call.run() if is_left_out else _make_as(tracer, call, call.arguments[1:])


def _make_as(tracer: Tracer, call: Call, shown: tuple[Any, ...]) -> Any:
    """Make the call, and record it as if it had these arguments."""

    def run(*_: Any, **__: Any) -> Any:
        return call.run()

    return tracer.make(Call(call.name, call.kind, run, shown, call.keywords, call.caller))


def _data(tracer: Tracer, call: Call) -> Any:
    call.kind = "method"
    return _make_as(tracer, call, call.arguments[: 2 if call.name.endswith("=") else 1])


def _indexing(tracer: Tracer, call: Call) -> Any:
    """Numbers and slices only make a view, which no release computes."""
    tensor, index = call.arguments
    indices = index if type(index) is tuple else (index,)
    is_view = all(type(one) in (int, slice, type(None), type(...)) for one in indices)
    with unseen():
        is_left_out = is_view or tensor.numel() > _LARGEST_INDEXED
    return call.run() if is_left_out else _function(tracer, call)


def _function(tracer: Tracer, call: Call) -> Any:
    if call.is_torchs and not _is_a_layers_own(call.name, call.caller):
        return call.run()
    shown = call.arguments[:1] if call.name.endswith("__deepcopy__") else call.arguments
    if call.name.startswith("torch.nn.utils.") and type(call.owner) is GeneratorType:
        shown = (call.listed(0, ""), *shown[1:])  # `model.parameters()` can be read once
    if call.name == "torch.utils.checkpoint.checkpoint" and shown:
        # How often backward runs the function shows as for a hook.
        at = tracer.places.innermost(call.caller)
        call.arguments = (as_hook(shown[0], "checkpointed function", at, tracer), *shown[1:])
    return _make_as(tracer, call, shown)


def _is_a_layers_own(name: str, frame: FrameType) -> bool:
    return (
        name.startswith("torch.nn.functional.")
        and module_of(frame).startswith("torch.nn.modules.")
        and "forward" in frame.f_code.co_name
    )


def _class_name_for(kind: type, method: str, owner: Any) -> str:
    """A name that does not depend on which of torch's classes defines the method."""
    for base in (torch.nn.Module, torch.optim.Optimizer):
        if isinstance(owner, base) and hasattr(base, method):
            return _public_name(base)
    if kind is torch.utils.data.dataloader._BaseDataLoaderIter:
        return "torch.utils.data.DataLoader"
    return _torchs_class_name(owner)


def _torchs_class_name(owner: Any) -> str:
    return _public_name(next(k for k in type(owner).__mro__ if is_torchs(k.__module__)))


def _public_name(kind: type) -> str:
    for module in (
        torch.nn,
        torch.optim,
        torch.optim.lr_scheduler,
        torch.utils.data,
        torch.distributions,
    ):
        if vars(module).get(kind.__name__) is kind:
            return f"{module.__name__}.{kind.__name__}"
    return kind.__name__


def _classes_in(module: Any) -> list[type]:
    """With the private classes that they inherit methods from."""
    public = [value for value in vars(module).values() if isinstance(value, type)]
    bases = (base for kind in public for base in kind.__mro__)
    return [kind for kind in dict.fromkeys(bases) if kind.__module__.startswith(module.__name__)]
