"""The rows of a listing, which the probe writes and the host reads.

A *scope* is a module, a class, or an instance, which is its class's name and `()`. The row
`scope:` describes the scope itself, and `scope:name` one name in it.
"""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple, Sequence

MODULE, CLASS, INSTANCE = "module", "class", "instance"
FUNCTION, CLASS_METHOD, STATIC_METHOD = "function", "classmethod", "staticmethod"
PROPERTY, VALUE, ATTRIBUTE = "property", "value", "attribute"
ELSEWHERE = "elsewhere"  # the source binds the name, under a condition that did not hold here
LOADING = "torch.load()"  # the scope of what `torch.load` allows
UNPICKLING = "unpickling"  # the scope of what each layer needs of a saved file
# The keys of a row's `facts`.
OPEN, BASES, METACLASS, NEEDS_IMPORT = "open", "bases", "metaclass", "needs_import"
READ_ONLY, NATIVE, WARNS, RAISES = "read_only", "native", "warns", "raises"
WEIGHTS_ONLY = "weights_only"
# These get no rows: Python gives them to nearly everything, each version in its own way.
_BOOKKEEPING = """
    __abstractmethods__ __all__ __annotate__ __annotations__ __builtins__ __cached__
    __dataclass_fields__ __dataclass_params__ __deprecated__ __dict__ __doc__ __file__
    __firstlineno__ __loader__ __match_args__ __module__ __name__ __orig_bases__ __package__
    __parameters__ __path__ __qualname__ __slots__ __spec__ __static_attributes__
    __warningregistry__ __weakref__ _abc_impl _is_protocol
"""
BOOKKEEPING = frozenset(_BOOKKEEPING.split())


class Row(NamedTuple):
    """`target` is a module's or a class's scope, the row that a function is an alias of, or a
    value's type. A signature is its parameters, with a space between them."""

    kind: str
    target: str = ""
    signatures: Sequence[str] = ()
    facts: Mapping[str, Any] = {}

    def with_facts(self, **facts: Any) -> Row:
        return self._replace(facts={**self.facts, **{k: v for k, v in facts.items() if v}})

    def encoded(self) -> str:
        fields = list(self)
        while not fields[-1]:
            fields.pop()
        return json.dumps(fields, separators=(",", ":"), sort_keys=True)[1:-1]

    @classmethod
    def decoded(cls, text: str) -> Row:
        return cls(*json.loads(f"[{text}]"))
