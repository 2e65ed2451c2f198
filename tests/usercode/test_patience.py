import time

from torchmatrix.probe.watching import EXIT_MARK
from torchmatrix.usercode.launch.patience import Family


def test_a_hang_at_exit_is_seen_though_another_question_has_just_looked(tmp_path, monkeypatch):
    (tmp_path / EXIT_MARK).touch()
    family = Family(0, tmp_path)
    family._looked -= 60

    def idle_seconds():
        family._looked = time.monotonic()
        return {1: 40.0}

    monkeypatch.setattr(family, "_idle_seconds", idle_seconds)
    assert not family.is_idle_for(120)
    assert family.is_stuck_at_exit()
