"""A difference in the data is not blamed on torch while a package that makes data differs too."""

from dataclasses import replace

from torchmatrix.usercode.build_text import moved_data_packages
from torchmatrix.usercode.script.change import ScriptChange


def with_other_packages(change: ScriptChange) -> ScriptChange:
    """A batch or an input is made by more than torch, unless the call differs on its own."""
    found = change.divergence
    moved = moved_data_packages(change.before.packages, change.after.packages)
    if not (found and moved) or found.is_replayed or found.is_fatal:
        return change
    is_batch = "DataLoader" in found.site.call
    if not (is_batch or found.is_suspect):
        return change
    caveat = f"it may come from {moved}, and not from torch"
    if found.match or not is_batch:
        return replace(change, caveat="; ".join(filter(None, [change.caveat, caveat])))
    sentence = replace(found, what="the DataLoader gives another batch").sentence
    return replace(change, sentence=sentence, caveat=caveat)
