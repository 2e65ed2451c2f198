import pytest

from torchmatrix.usercode.upgrade.drafts import Draft


@pytest.fixture(autouse=True)
def no_draft_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    Draft().take_effect()
