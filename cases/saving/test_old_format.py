"""Files in the format that `torch.save` wrote before it wrote archives."""

import inspect
import io

import torch

from torchmatrix import case, remedy


def load_old_file(weights_only):
    file = io.BytesIO()
    torch.save({"weight": torch.ones(1)}, file, _use_new_zipfile_serialization=False)
    file.seek(0)
    if "weights_only" in inspect.signature(torch.load).parameters:
        return torch.load(file, weights_only=weights_only)
    return torch.load(file)


@case(
    "Can `weights_only=True` read plain weights that are not in the zip format?",
    apis=["torch.load", "torch.save", "torch.hub.load_state_dict_from_url"],
    causes={
        "2.0": "old-format-warns-of-storages",
        "2.2": "old-format-loads-quietly",
        "2.16": "load-refuses-old-format",
    },
)
def test_loading_old_format(observe):
    """Many published weights predate that format, and newer releases default to this option."""
    observe("loaded", load_old_file(weights_only=True))


@remedy(
    "Pass `weights_only=False` where it exists.",
    of=test_loading_old_format,
    price="Loading can then run any code that the file names, so do it only with files that you "
    "trust. Save them again, and the default reads them.",
)
def test_loading_old_format_remedy(observe):
    observe("loaded", load_old_file(weights_only=False))
