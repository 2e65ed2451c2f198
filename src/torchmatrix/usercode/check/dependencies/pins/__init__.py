"""What a project's lock files and lists of requirements ask for, and where each says so."""

from torchmatrix.usercode.check.dependencies.pins.pin import PYTHON, Pin, Pins, Style
from torchmatrix.usercode.check.dependencies.pins.reading import read_pins

__all__ = ["PYTHON", "Pin", "Pins", "Style", "read_pins"]
