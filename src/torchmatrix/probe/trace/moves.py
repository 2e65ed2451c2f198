"""What a path is made of. The host reads it too, so this imports no torch."""

from typing import Tuple, Union

# A file and a line, with the next line in that function, 0 for leaving it, or a call that it makes.
Move = Tuple[str, int, Union[int, str]]

MOST_REPEATS = 32  # of one move in one step; later ones are left out
NODE_HOOK = "node hook"  # it is seen in a path, at the line that defines it
