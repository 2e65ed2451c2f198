"""Follow a pickle's opcodes, and make none of its objects. Long data is stepped over unread."""

from __future__ import annotations

import _compat_pickle
import io
import pickletools
from typing import IO, Any, NamedTuple

_OPCODES = {one.code.encode("latin-1"): one for one in pickletools.opcodes}
# For an argument that starts with its length, the bytes of that length.
_LENGTHS = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_LONGEST_TEXT = 1000  # no name is longer
_LONGEST_LINE = 1 << 24  # protocol 0 has no lengths, so its data must be read
_MOST_KEYS = 100  # no layer has more attributes
_MOST_ITEMS = 5  # of a tuple, as far as the size in a storage's id
_MEMBERS = ("_parameters", "_buffers", "_modules")  # a layer has their keys as attributes too
_PLAIN = ("", "collections.OrderedDict", "collections.Counter")
_TEXTS = ("UNICODE", "STRING")
_MAKING = ("REDUCE", "NEWOBJ", "NEWOBJ_EX", "OBJ")


class BrokenError(Exception):
    """The bytes are no pickle, or end too soon."""


class TooLongError(Exception):
    """It would take too long to follow to its end."""


class Global(NamedTuple):
    """A class or a function."""

    name: str  # "module:name", since both can have dots


class Made:
    """An object or a container. It holds no other, so nesting costs nothing."""

    __slots__ = ("items", "keys", "kind", "members")

    def __init__(self, kind: str = "", items: tuple[Any, ...] = ()) -> None:
        self.kind, self.items = kind, items
        self.keys: set[str] = set()
        self.members: dict[str, set[str]] = {}


class Walk:
    """What the pickles that were followed so far have in them."""

    def __init__(self, file: IO[bytes], end: int, most_opcodes: int) -> None:
        self._file, self._end, self.left = file, end, most_opcodes
        self.protocol = 0
        self.opcodes: dict[str, None] = {}
        self.globals: dict[str, None] = {}
        self.filled: dict[str, None] = {}  # the mappings of other classes that get items
        self.extended: dict[str, None] = {}  # and such sequences
        self.layers: dict[str, set[str]] = {}  # the attributes that all of each class's have
        self.storages: dict[Any, tuple[str, int]] = {}  # the class and the size of each
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[Any, Any] = {}

    def follow(self) -> Any:
        """One pickle. It returns a short text, a number, a `Made` or None for its value."""
        self._stack, self._marks, self._memo = [], [], {}
        try:
            while (opcode := _OPCODES[self._file.read(1)]).name != "STOP":
                self.left -= 1
                if self.left < 0:
                    raise TooLongError
                self.opcodes[opcode.name] = None
                self._take(opcode, self._argument(opcode) if opcode.arg else None)
            if self._file.tell() > self._end:
                raise BrokenError
            return self._stack.pop()
        except (KeyError, IndexError, ValueError, OverflowError):
            raise BrokenError from None

    def _argument(self, opcode: Any) -> Any:
        if opcode.arg.n >= 0:
            return opcode.arg.reader(self._file)
        if opcode.arg.n == pickletools.UP_TO_NEWLINE:
            if opcode.name in ("GLOBAL", "INST"):
                return self._line(), self._line()
            line = self._line()
            return line.strip("'") if len(line) <= _LONGEST_TEXT else None
        length = int.from_bytes(self._file.read(_LENGTHS[opcode.arg.n]), "little")
        if length > _LONGEST_TEXT:
            if self._file.tell() + length > self._end:
                raise BrokenError
            self._file.seek(length, io.SEEK_CUR)
            return None
        data = self._file.read(length)
        if opcode.name.startswith("LONG"):
            return int.from_bytes(data, "little", signed=True)
        return data.decode(errors="replace") if opcode.name.strip("8").endswith(_TEXTS) else None

    def _line(self) -> str:
        line = self._file.readline(_LONGEST_LINE)
        self.left -= len(line) // _LONGEST_TEXT
        if not line.endswith(b"\n"):
            raise TooLongError if len(line) == _LONGEST_LINE else BrokenError
        return line[:-1].decode(errors="replace")

    def _take(self, opcode: Any, argument: Any) -> None:
        name, stack = opcode.name, self._stack
        if name.endswith("PUT"):
            self._memo[argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(self._memo[argument])
        elif name == "MEMOIZE":
            self._memo[len(self._memo)] = stack[-1]
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name == "DUP":
            stack.append(stack[-1])
        elif name == "PROTO":
            self.protocol = argument
        elif name == "POP" and self._marks[-1:] == [len(stack)]:
            self._marks.pop()
        else:
            value = self._result(name, argument, self._operands(opcode.stack_before))
            if opcode.stack_after:
                stack.append(value)

    def _operands(self, wanted: list[Any]) -> list[Any]:
        if not wanted:
            return wanted
        if wanted[-1] is pickletools.stackslice:
            start = self._marks.pop() - wanted.index(pickletools.markobject)
        else:
            start = len(self._stack) - len(wanted)
        if start < 0:
            raise BrokenError
        operands = self._stack[start:]
        del self._stack[start:]
        return operands

    def _result(self, name: str, argument: Any, operands: list[Any]) -> Any:
        if name in ("GLOBAL", "INST", "STACK_GLOBAL"):
            return self._global(*(argument or operands))
        if name.startswith("TUPLE"):
            first = operands[:_MOST_ITEMS]
            return Made(items=tuple(None if isinstance(one, Made) else one for one in first))
        if name in _MAKING:
            return Made(_class_made_by(*operands[:2]) if operands else "")
        if name in ("EMPTY_DICT", "DICT"):
            return self._fill(Made(), operands)
        if name.startswith("SETITEM"):
            return self._fill(operands[0], operands[1:])
        if name.startswith("APPEND") and isinstance(operands[0], Made) and operands[0].kind:
            self.extended[operands[0].kind] = None
        if name == "BUILD":
            return self._build(*operands)
        if name == "BINPERSID":
            return self._persistent(getattr(operands[0], "items", ()))
        return operands[0] if operands else argument

    def _global(self, module: Any, name: Any) -> Global:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise BrokenError
        if len(module) + len(name) > _LONGEST_TEXT:
            raise BrokenError
        if self.protocol < 3:  # which spells names as Python 2 did
            renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
            module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
        self.globals[f"{module}:{name}"] = None
        return Global(f"{module}:{name}")

    def _fill(self, target: Any, pairs: list[Any]) -> Any:
        if not isinstance(target, Made):
            return target
        if target.kind.replace(":", ".") not in _PLAIN:
            self.filled[target.kind] = None
        for key, value in zip(pairs[::2], pairs[1::2]):
            if isinstance(key, str) and len(target.keys) <= _MOST_KEYS:
                target.keys.add(key)
                if key in _MEMBERS and isinstance(value, Made):
                    target.members[key] = value.keys
        return target

    def _build(self, target: Any, state: Any) -> Any:
        is_layer = isinstance(target, Made) and target.kind.startswith("torch.nn.")
        if is_layer and isinstance(state, Made) and state.members:
            parts = [state.keys, *state.members.values()]
            if all(len(part) <= _MOST_KEYS for part in parts):
                has = set().union(*parts)
                self.layers[target.kind] = self.layers.get(target.kind, has) & has
        return target

    def _persistent(self, items: tuple[Any, ...]) -> Any:
        """torch's old format has a layer's class here, beside its source."""
        if items[:1] == ("module",):
            return items[1]
        if len(items) == _MOST_ITEMS and isinstance(items[1], Global) and type(items[4]) is int:
            self.storages[items[2]] = items[1].name, items[4]
        return None


def _class_made_by(maker: Any, arguments: Any = None) -> str:
    if maker == Global("copyreg:_reconstructor"):  # how protocols 0 and 1 make an object
        maker = next(iter(getattr(arguments, "items", ())), None)
    return maker.name if isinstance(maker, Global) else ""
