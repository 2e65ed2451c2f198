"""The one way to stand between a program and torch. `trace/` and `check/` are its two readers.

A reader names what it wants to hear of (`interceptor.py`), and gets each `Call`. Nothing of
torch's is replaced for torch itself, which compares functions by identity and compiles them from
source. A name becomes a descriptor that looks at who asks (`frames.py`, `descriptors.py`), and the
program gets a stand-in that passes for the original (`stand_ins.py`).
"""
