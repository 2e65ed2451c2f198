"""Apply the shipped edits to a text, wherever they fit and on whichever releases they hold."""

from torchmatrix.corpus.rules.book import load_rules
from torchmatrix.corpus.rules.editing import Editor
from torchmatrix.source.editing.documents import CannotEdit, Document
from torchmatrix.source.editing.rewrites import rewritten
from torchmatrix.usercode.check.fixing.candidates import forget_files

CAUSES = (
    "torchscript-is-removed",
    "six-is-removed",
    "scheduler-verbose-is-removed",
    "zero-grad-sets-none",
    "load-defaults-to-weights-only",
    "cuda-amp-is-deprecated",
    "stft-needs-return-complex",
    "solve-is-removed",
    "symeig-is-removed",
    "sampler-loses-constructor",
    "loader-iterator-loses-next",
    "optimizer-load-shares-tensors",
    "encoder-passes-is-causal",
    "clamp-bound-has-no-gradient",
    "zero-gradients-is-removed",
)


def edited(path, content, causes=CAUSES, reasons=None):
    """The new bytes. `reasons` gains those of the places that get no edit."""
    path.write_bytes(content)
    forget_files()
    editor, groups = Editor(Document.read(path)), []
    for cause in causes:
        for site in editor.sites(load_rules().by_cause[cause]):
            try:
                groups += [one.rewrites for one in editor.options(site, lambda *_: True)[:1]]
            except CannotEdit as reason:
                if reasons is not None:
                    reasons.append(str(reason))
    new, left = rewritten(editor.document, groups)
    assert left == []
    return new
