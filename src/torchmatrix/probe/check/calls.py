"""A call as a trigger sees it."""

from __future__ import annotations

import functools
import inspect
import linecache
from types import FrameType, GeneratorType
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Union

import torch

from torchmatrix.probe.check.graph import Backward
from torchmatrix.probe.check.guards import is_guarded

if TYPE_CHECKING:
    from torchmatrix.probe.check.watcher import Watcher

# A function is called only if its words are needed, which is once for each line.
Words = Union[str, Callable[[], str]]
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Spot(NamedTuple):
    """What one frame is running. Before Python 3.11, only the first line is known."""

    file: str  # absolute, and for a notebook with its cell: `/home/me/train.ipynb:cell 3`
    line: int
    end_line: int | None = None
    column: int | None = None  # as in `ast`
    end_column: int | None = None


class Place(NamedTuple):
    """Where a call was made. It holds only text, so a trigger may keep it."""

    at: str | None  # the user's line
    library: str | None  # the line of another package, if that made the call
    call: str
    own: Spot | None = None  # that of `at`
    callers: tuple[Spot, ...] = ()  # the innermost few outside torch, whoever's they are

    def says(self, words: Words) -> Found:
        """A finding that belongs here, though a later call showed it."""
        return Found(self, words)


class Found(NamedTuple):
    """What meets a trigger's condition, and the place to blame."""

    place: Place | None  # None for the call that was asked about
    words: Words
    asks: tuple[Any, ...] = ()  # what the host must find true of the source, as hashable JSON


class Call:
    """One call of torch's. It is emptied when the call ends, so that it keeps nothing alive."""

    result: Any = None  # for a trigger with `after=True`
    error: BaseException | None = None  # what the call raised instead

    def __init__(
        self,
        watcher: Watcher,
        name: str,
        function: Any,
        arguments: Any,
        keywords: dict[str, Any],
        caller: FrameType,
    ) -> None:
        self.name = name  # as the trigger wrote it
        self.arguments, self.keywords = arguments, keywords  # for a method, its object comes first
        self.grad_enabled = torch.is_grad_enabled()  # triggers themselves run without it
        self._watcher, self._function, self._caller = watcher, function, caller

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        """An argument that may be given by its position or by its name."""
        if position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(name, default)

    @property
    def input(self) -> Any:
        return self.argument(0, "input")

    @property
    def owner(self) -> Any:
        """The object of a method, an attribute or a constructor."""
        return self.arguments[0]

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that were passed, by name. Of a function in C++, only the keywords."""
        names = _parameter_names(inspect.unwrap(self._function))
        return {**dict(zip(names, self.arguments)), **self.keywords}

    def listed(self, position: int, name: str) -> list[Any]:
        """An argument such as `model.parameters()` as a list, without using it up."""
        value = self.argument(position, name, [])
        items = [value] if isinstance(value, torch.Tensor) else list(value)
        if isinstance(value, Iterator):
            again = (item for item in items) if isinstance(value, GeneratorType) else iter(items)
            if position < len(self.arguments):
                self.arguments = (
                    *self.arguments[:position],
                    again,
                    *self.arguments[position + 1 :],
                )
            else:
                self.keywords[name] = again
        return items

    @functools.cached_property
    def backward(self) -> Backward:
        """For a call of `torch.autograd.backward` or `torch.autograd.grad`."""
        return Backward(self.given, is_grad=self.name.endswith("grad"))

    @property
    def step(self) -> int:
        return self._watcher.step

    @property
    def is_in_backward(self) -> bool:
        """Whether a hook or a checkpoint's recomputation made it."""
        return self._watcher.backward_depth > 0

    @property
    def is_torchs(self) -> bool:
        """Whether torch itself made it, on the way from another call."""
        return package_of(self._caller) == "torch"

    @functools.cached_property
    def place(self) -> Place:
        spots = self._watcher.spots_of(self._caller)
        return Place(*self._watcher.lines_of(self._caller), self.name, *spots)

    @property
    def source(self) -> str:
        """The line of code that made it."""
        return linecache.getline(self._caller.f_code.co_filename, self._caller.f_lineno)

    @property
    def is_guarded(self) -> bool:
        """Whether its line has a fallback, or runs only after asking what torch has."""
        return is_guarded(self._caller.f_code.co_filename, self._caller.f_lineno)

    def on_return(self, check: Callable[[], Any]) -> None:
        """Ask `check` once the call has returned or raised. It answers as a trigger does."""
        self._watcher.ask_on_return(self, check)

    def on_backward(self, tensors: Any, check: Callable[[Backward], Any], order: int = 1) -> None:
        """Ask `check` before each backward pass through the op that made these tensors.

        With `order=2`, ask before a pass through a gradient that came through that op.
        """
        self._watcher.ask_on_backward(self, tensors, check, order)

    def on_gradient(self, tensor: Any, check: Callable[[Any], Any]) -> None:
        """Ask `check` with the gradient of this result, each time that its op is given one."""
        self._watcher.ask_on_gradient(self, tensor, check)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
