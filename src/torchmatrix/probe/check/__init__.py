"""Watch a program for what known causes are about. docs/contributing/triggers.md has the method.

`patches.py` stands between the program and the few calls that the wanted triggers name, and hands
each to `watcher.py`, which asks the triggers and writes down what they find. The trigger files in
`cases/triggers/` use `marks.py`, `calls.py`, `conditions.py` and `memory.py`.
"""
