"""The builds choose among edits. Here a made-up comparison stands for them."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from own_code import write

from torchmatrix.source.editing.documents import Document
from torchmatrix.source.editing.rewrites import Rewrite
from torchmatrix.source.editing.splices import Splice
from torchmatrix.usercode.check.fixing.candidates import Candidate
from torchmatrix.usercode.trace.divergence import Divergence
from torchmatrix.usercode.trace.events import Site
from torchmatrix.usercode.upgrade import proving
from torchmatrix.usercode.upgrade.choices import Choice, Option
from torchmatrix.usercode.upgrade.drafts import Draft
from torchmatrix.usercode.upgrade.proving import Prover, drafted


def divergence_at(line):
    return Divergence(Site(call=f"call{line}", at=f"a.py:{line}"), "value", "it differs")


class MadeUpProver(Prover):
    """A line with `harms` differs on the old build, and any but `helps` on the new one."""

    def _on_old(self, draft, choices):
        differences = [word for word in words_of(draft) if word.startswith("harms")]
        return SimpleNamespace(differences=differences, coverage=SimpleNamespace(holes=[]))

    def _compare(self, old, new):
        words = enumerate(words_of(new), start=1)
        return SimpleNamespace(divergences=[divergence_at(n) for n, w in words if w != "helps"])


def words_of(draft):
    texts = [change.new for change in draft.files.values()] or [Path("a.py").read_bytes()]
    return texts[0].decode().split()


def settled(lines, monkeypatch, *, are_guesses=False):
    """Each line has its edits, the best first. Returns what is written, and what is withdrawn."""
    monkeypatch.setattr(proving, "_harm_in", lambda _: "it harms")
    path = write("a.py", "".join(f"{name}\n" for name in "abcde"[: len(lines)])).resolve()
    document, choices = Document.read(path), []
    for index, words in enumerate(lines):
        options = []
        for word in words.split():
            rewrite = Rewrite(0, (Splice(2 * index, 2 * index + 1, (word,)),))
            candidate = Candidate(document, (rewrite,), "", "", word)
            options.append(Option(None, candidate, [{(path, 0, index + 1)}], ""))
        choices.append(Choice(options, (), divergence_at(index + 1) if are_guesses else None))
    bench = SimpleNamespace(old=0, new=1, side=lambda _, draft: draft, measure_sides=lambda *_: 0)
    _, holes = MadeUpProver(bench).settle(Draft(), choices, lambda _: None)
    assert not holes
    withdrawn = [option.candidate.text for choice in choices for option, _ in choice.refused]
    return words_of(drafted(Draft(), choices)), withdrawn


@pytest.mark.parametrize(
    ("lines", "written", "withdrawn"),
    [
        (["helps", "harms", "helps", "helps", "harms2"], "helps b helps helps e", "harms harms2"),
        (["harms helps", "helps harms"], "helps helps", "harms"),
        (["idle helps"], "helps", ""),
        (["idle harms helps"], "helps", "harms"),
        (["idle harms idle2"], "idle", "harms"),
        (["idle"], "idle", ""),
    ],
)
def test_the_first_edit_that_helps_and_does_no_harm(lines, written, withdrawn, monkeypatch):
    assert settled(lines, monkeypatch) == (written.split(), withdrawn.split())


def test_a_guess_stays_only_if_it_helps(monkeypatch):
    written, _ = settled(["idle", "idle helps", "harms"], monkeypatch, are_guesses=True)
    assert written == ["a", "helps", "c"]
