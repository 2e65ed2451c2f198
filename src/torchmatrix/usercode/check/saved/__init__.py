"""Whether the files that torch has saved load on another release. None is ever unpickled."""
