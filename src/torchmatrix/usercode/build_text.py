"""The builds that the user's code ran on, and the packages that differ between them, in words."""

import re
from collections.abc import Sequence

from torchmatrix.builds.build import INTERPRETER, Build
from torchmatrix.text import at_most, count

_MOST_NAMED = 3
_MAKES_DATA = re.compile(
    r"numpy|pillow(-simd)?|scipy|pandas|polars|scikit-(learn|image)|opencv-.*|albumentations|imageio"
    r"|librosa|soundfile|av|tokenizers|sentencepiece|datasets|gym(nasium)?"
)


def moved_packages(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """A sentence that names them, if there are any."""
    named = _moved(old, new)
    return [f"More than torch changes here: {named}."] if named else []


def moved_data_packages(old: dict[str, str], new: dict[str, str]) -> str:
    return _moved(data_packages(old), new)


def data_packages(packages: dict[str, str]) -> dict[str, str]:
    """Those that batches and values often come from."""
    return {name: version for name, version in packages.items() if _MAKES_DATA.fullmatch(name)}


def _moved(old: dict[str, str], new: dict[str, str]) -> str:
    names = sorted(new, key=lambda name: not _MAKES_DATA.fullmatch(name))
    moved = [f"{n} {old[n]} to {new[n]}" for n in names if old.get(n, new[n]) != new[n]]
    return ", ".join(at_most(moved, _MOST_NAMED))


def show_builds(builds: Sequence[Build]) -> str:
    """A CUDA wheel says nothing of the device, which the user's own code chooses."""
    kinds = dict.fromkeys(
        "given with --python" if b.source == INTERPRETER else f"{b.kind} wheels from {b.source}"
        for b in builds
    )
    return f"{count(len(builds), 'build')} ({', '.join(kinds)})"
