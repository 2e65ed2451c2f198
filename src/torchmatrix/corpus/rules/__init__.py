"""Rules: how a cause shows in source, and the edits that undo it."""
