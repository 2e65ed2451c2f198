from own_code import json_of, write


def test_what_a_run_saves_and_loads_is_blamed_on_the_line_to_edit(oldest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
        import argparse, io, pickle, sys, torch
        if "resume" in sys.argv:
            torch.load("last.pt")
        with open("last.pt", "wb") as file:
            torch.save({"args": argparse.Namespace(lr=1)}, file)
        torch.save(range(3), "for_others.pt")
        torch.save(torch.nn.Linear(1, 1).state_dict(), "weights.pt")
        buffer = io.BytesIO()
        torch.save(torch.nn.CrossEntropyLoss(), buffer)
        buffer.seek(0)
        torch.load(buffer, pickle_module=pickle)
    """
    write("train.py", source)
    report = json_of("check", "train.py", "--python", oldest.python, "--to", "2.16")
    assert {(one["at"], one["cause"], one["certainty"]) for one in report["findings"]} == {
        ("train.py:3", "load-defaults-to-weights-only", "certain"),
        ("train.py:6", "load-defaults-to-weights-only", "possible"),
        ("train.py:11", "torch.nn.CrossEntropyLoss.label_smoothing", "certain"),
    }
    assert report["coverage"]["not_compared"] == []
