"""Find the functions that warn whenever they are called, and those that only raise.

Nothing is called blindly: only operations on tensors, and functions whose source shows that they
object before they act. Every call is made in a child process.
"""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from typing import Any, Callable, Iterator

import torch

from torchmatrix.probe.apis import rows
from torchmatrix.probe.apis.children import in_child
from torchmatrix.probe.apis.native import native_signatures, overloads_by_name
from torchmatrix.probe.apis.notices import is_deprecation, notice
from torchmatrix.probe.apis.rows import Row
from torchmatrix.probe.apis.syntax import begins_by_objecting

_OPERATIONS = (
    "torch:",
    "torch.functional:",
    "torch._linalg_utils:",
    "torch.nn.functional:",
    *(f"torch._C._{area}:" for area in ("nn", "linalg", "fft", "special", "sparse", "nested")),
    *(f"torch.{area}:" for area in ("linalg", "fft", "special")),
)
_METHODS = ("torch.Tensor:", "torch._C._TensorBase:", "torch._C.TensorBase:")
# These reach for a device, a file, a thread or the process's settings.
_NOT_ARITHMETIC = re.compile(
    r"set_|use_|init_|get_|cuda|pin_|share_|backward|compile|cond$|while_loop|fork|wait|"
    r"(manual_)?seed|(auto|clear_)\w*cast|.*(file|_ir_|profil|thread)"
)
_IS_GONE = re.compile(r"(?i)\bremoved\b|deprecated|no longer|not supported any")


def with_calls(listing: dict[str, Row], functions: dict[str, Any]) -> None:
    """Add to the rows of these functions and classes what calling them shows."""
    objecting = {k: functools.partial(_objection, f) for k, f in functions.items() if _objects(f)}
    answers = in_child(objecting)
    overloads_by_name()  # once, and not in each child
    # A child for each, since a function and its method share a warning that is given once.
    for scopes in (_OPERATIONS, _METHODS):
        keys = [k for k in functions if k.startswith(scopes) and listing[k].kind != rows.PROPERTY]
        found = {key: functions[key] for key in keys}
        bound = {key: _bound(key, one) for key, one in found.items() if not inspect.isclass(one)}
        native = {
            key: functools.partial(_overloads, make)
            for key, make in bound.items()
            if _is_native(found[key]) and (key.startswith(_METHODS) or _is_parsed(found[key]))
        }
        for key, signatures in in_child(native).items():
            listing[key] = listing[key]._replace(signatures=signatures).with_facts(native=1)
        arithmetic = {
            key: functools.partial(_on_tensors, make, key.partition(":")[2])
            for key, make in bound.items()
            if _is_arithmetic(key, listing[key]) and key not in answers
        }
        answers.update(in_child(arithmetic))
    for key, facts in answers.items():
        if listing[key].kind == rows.PROPERTY:
            facts = {name: ["read", *rest] for name, (_, *rest) in facts.items()}
        listing[key] = listing[key].with_facts(**facts)


def _is_native(function: Any) -> bool:
    return inspect.isbuiltin(function) or inspect.ismethoddescriptor(function)


def _is_parsed(function: Any) -> bool:
    return function.__name__ in overloads_by_name()


def _is_arithmetic(key: str, row: Row) -> bool:
    name = key.partition(":")[2]
    is_public = not name.startswith("_") or name.endswith("div__") or "_linalg_utils" in key
    return is_public and bool(row.signatures) and not _NOT_ARITHMETIC.match(name)


def _matrix() -> Any:
    return torch.tensor([[2.0, 1.0], [1.0, 3.0]])


def _bound(key: str, function: Any) -> Callable[[], Any]:
    return lambda: function.__get__(_matrix()) if key.startswith(_METHODS) else function


def _overloads(make: Callable[[], Any]) -> list[str] | None:
    return native_signatures(make())


def _arguments() -> Iterator[list[Any]]:
    for count in range(4):
        yield [_matrix() for _ in range(count)]
    yield from ([_matrix(), 1], [_matrix(), 1, 1], [0, 1])


def _on_tensors(make: Callable[[], Any], name: str) -> dict[str, Any] | None:
    """A warning counts only if its subject is the function, and not one way to call it."""
    about_it = re.compile(rf"\W*(The )?[\w.]*{name.lstrip('_')}\b(\([^)]*\))?\W* (is|was) deprec")
    getattr(torch, "set_warn_always", bool)(True)
    errors = []
    for arguments in _arguments():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                make()(*arguments)
            except TypeError:
                continue
            except Exception as error:
                errors.append(error)
            else:
                errors.clear()
                break
        if any(about_it.match(str(one.message)) for one in caught):
            break
    for warning in (one.message for one in caught if about_it.match(str(one.message))):
        assert isinstance(warning, Warning)
        return {rows.WARNS: notice("call", warning)}
    if errors and re.search(r"(is now|has been|was) removed", str(errors[0])):
        return {rows.RAISES: notice("call", errors[0])}
    return None


def _objects(found: Any) -> bool:
    if inspect.isclass(found):
        return "__deprecated__" in vars(found) or _objects(vars(found).get("__init__"))
    while inspect.isfunction(found) and not inspect.iscoroutinefunction(found):
        if "__deprecated__" in vars(found) or begins_by_objecting(found.__code__):
            return True
        found = vars(found).get("__wrapped__")
    return False


def _objection(found: Any) -> dict[str, Any] | None:
    is_class = inspect.isclass(found)
    parameters = list(inspect.signature(found.__init__ if is_class else found).parameters.values())
    needed = [
        one
        for one in parameters[is_class:]
        if one.default is one.empty and not one.kind.name.startswith("VAR")
    ]
    keywords = {one.name: None for one in needed if one.kind is one.KEYWORD_ONLY}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            found(*[None] * (len(needed) - len(keywords)), **keywords)
        except Warning as warning:
            return {rows.WARNS: notice("call", warning)} if is_deprecation(warning) else None
        except Exception as error:
            # Any other error may be that of a method which subclasses are to supply.
            return {rows.RAISES: notice("call", error)} if _IS_GONE.search(str(error)) else None
    return None
