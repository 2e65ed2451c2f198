import signal
import subprocess
import time
from pathlib import Path

import pytest
from own_code import write
from pins import broken_standin
from support import COMMAND, torchmatrix

STORED = "--results matrix --cases cases"
KINDS = "silent,breaks,fixed,removed,added,warning,wording"


@pytest.mark.parametrize(
    "code, command",
    [
        (0, "--version"),
        (0, f"diff 1.13 2.0 {STORED}"),
        (0, f"show major --script {STORED}"),
        (0, f"search torch.major {STORED}"),
        (1, f"diff 1.13 2.0 {STORED} --fail-on {KINDS}"),
        (1, "bisect script.py --fail-on silent -- for-the-script"),
        (2, "no-such-command"),
        (2, "cache --no-such-option"),
        (2, f"show no-such-case {STORED}"),
        (2, "run no-such-script.py"),
    ],
)
def test_exit_code(written, two, code, command):
    first, *rest = command.split()
    torchmatrix(first, *(two if first in ("run", "bisect") else []), *rest, expect=code)


def test_a_build_that_cannot_be_measured_exits_with_3(written, tmp_path):
    torchmatrix("matrix", "--cases", "cases", *broken_standin(tmp_path, "2.1.0"), expect=3)


@pytest.mark.linux
@pytest.mark.parametrize("command", ["matrix --cases", "run --no-scratch"])
def test_an_interrupted_run_exits_with_130(cache, two, tmp_path, command):
    source = f"""
        import pathlib, time

        def test_waiting(observe):
            pathlib.Path({str(tmp_path)!r}, "waiting").touch()
            time.sleep(60)

        if __name__ == "__main__":
            test_waiting(None)
        """
    write("test_it.py", source)
    with subprocess.Popen(
        [*COMMAND, *command.split(), "test_it.py", *two[:2]],
        # A job in the background, as CI may be, inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not Path("waiting").exists():
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
