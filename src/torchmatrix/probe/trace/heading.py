"""The comment that a reproducer starts with. The host reads it too, so this imports no torch."""

import re


def heading(call: str, *, has_own_values: bool) -> str:
    warning = "\n# It holds values from your run. Read it before you share it."
    return (
        f"# What `{call}` does depends on the release of torch.{warning if has_own_values else ''}"
    )


def is_made_up_reproducer(source: str) -> bool:
    """Whether a script is one that the trace wrote, with no values of the user's."""
    call = re.match(r"# What `([\w.]+)`", source)
    return bool(call and source.startswith(f"{heading(call[1], has_own_values=False)}\nimport "))
