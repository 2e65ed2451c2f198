"""From findings to edits, and from edits to the new bytes of files."""
