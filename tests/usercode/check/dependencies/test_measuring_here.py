import io
import sys

import pytest
from support import NEWEST, write_cases

from torchmatrix.changes.series import group_into_series
from torchmatrix.cli import measuring_here
from torchmatrix.cli.measuring_here import measured_for
from torchmatrix.corpus import corpus
from torchmatrix.corpus.apis import measuring
from torchmatrix.errors import BadRequest

pytestmark = pytest.mark.linux


@pytest.fixture
def listed(index, tmp_path, monkeypatch):
    """The builds whose APIs were asked for. The corpus has one case."""
    index.add_torch("9.0.0")
    write_cases(
        tmp_path / "test_one.py", 'def test_one(observe):\n    """One."""\n    observe(one=1)\n'
    )
    small, builds = corpus.load_corpus([tmp_path / "test_one.py"]), []
    monkeypatch.setattr(corpus, "load_corpus", lambda: small)
    monkeypatch.setattr(measuring, "measure_apis", lambda env, _: builds.append(env.build.version))
    return builds


def answer(text, monkeypatch):
    monkeypatch.setattr(measuring_here, "is_interactive", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def test_nothing_is_installed_without_consent(listed, index, monkeypatch):
    with pytest.raises(BadRequest, match="With --yes it is installed"):
        measured_for("9.0", None)
    assert index.requests == []
    answer("\n", monkeypatch)
    with pytest.raises(BadRequest, match="no published results"):
        measured_for("9.0", None)
    assert listed == []


def test_a_newer_release_is_measured_once_and_goes_on_from_the_published(
    listed, index, monkeypatch
):
    answer("y\n", monkeypatch)
    measured = measured_for("9.0", None)
    assert measured.targets_of("9.0") == listed == ["9.0.0"]
    (series,) = group_into_series(measured.results)
    assert series.versions[-2:] == [NEWEST, "9.0.0"]
    index.requests.clear()
    assert measured_for("9.0", None).folder == measured.folder
    assert measured_for("2.8", None, own="9.0.0+cpu").folder == measured.folder
    assert measured_for("latest", None).targets_of("latest") == [NEWEST]
    assert (index.requests, listed) == ([], ["9.0.0"])
