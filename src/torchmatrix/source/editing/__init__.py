"""Rewrite spans of a file or a notebook, and leave every other byte as it is."""
