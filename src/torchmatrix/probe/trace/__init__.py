"""Record what torch does in a program that knows nothing of it. See docs/contributing/tracing.md.

Every traced run keeps a light log of its steps (`steps.py`). To explain a difference, the older
build then records each call with its inputs and effects (`record_calls.py`). The newer
build compares each of its own calls with that record, and takes over the recorded
effects, so that the next call starts from equal inputs again (`compare_calls.py`). `replay.py` runs
the calls that differed on their own.

Recording must not alter what it observes. So it keeps no tensor alive, draws no random number,
raises no warning, adds no hook and nothing to a graph, and stands aside for `torch.compile`.
"""
