"""Watch a program for what known causes are about. docs/contributing/triggers.md has the method.

The interceptor hands the few calls that the wanted triggers name to `watcher.py`, which
 asks the triggers and writes down what they find. The trigger files in
`cases/` use `marks.py`, `calls.py`, `conditions.py` and `memory.py`.
"""
