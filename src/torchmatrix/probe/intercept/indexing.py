"""Keep tensors from passing for sequences while `Tensor.__getitem__` is watched.

Python gives a class with a `__getitem__` of its own the C slot of a sequence too, and never takes
that back. Then `torch.tensor([loss])` raises, and old releases read `x[indices]` as
`x[tuple(indices)]`. Only memory can be written to empty the slot again.
"""

from __future__ import annotations

import ctypes
import sys
import sysconfig

import torch

_POINTER = ctypes.sizeof(ctypes.c_void_p)
_AS_SEQUENCE, _ITEM = 13, 3  # places in PyTypeObject and in PySequenceMethods
_ITEM_SLOT = 44  # Py_sq_item


def can_watch_indexing() -> bool:
    """Whether the slot lies where it is expected, as Python's own lookup confirms."""
    is_usual = sys.implementation.name == "cpython" and not hasattr(sys, "getobjects")
    if not is_usual or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    sample = type("Sample", (), {"__getitem__": lambda self, index: None})
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    slot_of = signature(("PyType_GetSlot", ctypes.pythonapi))
    is_found = _slot_of(sample).value == slot_of(sample, _ITEM_SLOT)
    return is_found and not slot_of(torch.Tensor, _ITEM_SLOT)


def mend_sequence_slots(kind: type = torch.Tensor) -> None:
    """Of this class and its subclasses, unless they have a `__getitem__` of their own."""
    holder = next(base for base in kind.__mro__ if "__getitem__" in vars(base))
    if holder in torch.Tensor.__mro__:
        _slot_of(kind).value = None
        subclasses: list[type] = type.__subclasses__(kind)
        for subclass in subclasses:
            mend_sequence_slots(subclass)


def mend_later_subclasses() -> None:
    def on_subclass(kind: type, /, **options: object) -> None:
        super(torch.Tensor, kind).__init_subclass__(**options)
        mend_sequence_slots(kind)

    torch.Tensor.__init_subclass__ = classmethod(on_subclass)


def _slot_of(kind: type) -> ctypes.c_void_p:
    methods = ctypes.c_void_p.from_address(id(kind) + _AS_SEQUENCE * _POINTER).value
    assert methods  # a class that is written in Python always has them
    return ctypes.c_void_p.from_address(methods + _ITEM * _POINTER)
