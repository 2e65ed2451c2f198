"""An operator is watched in each of its forms."""

from own_code import json_of, write

DIVISIONS = """\
    import torch

    x = torch.tensor([-3.0])
    x //= 2
    -3 // torch.tensor([2.0])
    -4 // torch.tensor([2.0])
    """


def test_floor_division_in_place_and_of_a_number(oldest, tmp_path):
    write(tmp_path / "s.py", DIVISIONS)
    report = json_of("check", "s.py", "--python", oldest.python, "--to", "1.13", cwd=tmp_path)
    seen = [one for one in report["findings"] if one["certainty"] == "seen"]
    assert [one["at"] for one in seen if one["kind"] == "silent"] == ["s.py:4", "s.py:5"]
