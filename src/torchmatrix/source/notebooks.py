"""Read a Jupyter notebook."""

import warnings
from pathlib import Path

from torchmatrix.errors import BadRequest
from torchmatrix.files import read_text
from torchmatrix.source.drafts import content_of

# One release for Python 3.9 and later, so that it is no suspect. 3.8 gets 8.12.
IPYTHON = "ipython>=8.12,<8.19"


def code_cells(path: Path) -> list[str]:
    import nbformat  # it is slow to import

    text = read_text(path, content_of)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # `nbformat.reads` would log each breach of the schema, which Jupyter forgives.
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        language = str(notebook.metadata.get("kernelspec", {}).get("language", "python"))
        cells = [c.source.replace("\r\n", "\n") for c in notebook.cells if c.cell_type == "code"]
    except (ValueError, TypeError, LookupError, AttributeError, nbformat.ValidationError):
        raise BadRequest(f"{path} is not a notebook that Jupyter can read; save it again") from None
    if not language.lower().startswith("python"):
        raise BadRequest(f"{path} is a notebook in {language}; give one in Python")
    if not cells:
        raise BadRequest(f"{path} has no code cells; give a notebook with code")
    return cells
