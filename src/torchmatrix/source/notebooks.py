"""Read a Jupyter notebook."""

import json
import warnings
from pathlib import Path
from typing import Any

from torchmatrix.errors import BadRequest
from torchmatrix.files import read_text
from torchmatrix.source.drafts import content_of

# One release for Python 3.9 and later, so that it is no suspect. 3.8 gets 8.12.
IPYTHON = "ipython>=8.12,<8.19"


class NoPython(BadRequest):
    """A sound notebook that holds no Python."""


def code_cells(path: Path) -> list[str]:
    text = read_text(path, content_of)
    try:
        notebook = json.loads(text)
        notebook = notebook if notebook.get("nbformat") == 4 else _converted(text)
        language = str(notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python"))
        sources = (cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code")
        cells = ["".join(source).replace("\r\n", "\n") for source in sources]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise BadRequest(f"{path} is not a notebook that Jupyter can read; save it again") from None
    if not language.lower().startswith("python"):
        raise NoPython(f"{path} is a notebook in {language}; give one in Python")
    if not cells:
        raise NoPython(f"{path} has no code cells; give a notebook with code")
    return cells


def _converted(text: str) -> Any:
    """From a format before 2015."""
    import nbformat  # it takes longer to import than a scan takes

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # `nbformat.reads` would log each breach of the schema, which Jupyter forgives.
            return nbformat.convert(nbformat.reader.reads(text), 4)
    except nbformat.ValidationError as error:
        raise ValueError from error
