"""One traced run of a script, on a real build."""

from torchmatrix.environments.requirements import Requirements
from torchmatrix.environments.store import Store
from torchmatrix.usercode.launch.launcher import launcher_for
from torchmatrix.usercode.launch.workspace import Workspace
from torchmatrix.usercode.runs.script_runner import Script, run_once


def run_traced(environment, path, *arguments, recording=None):
    store = Store()
    with launcher_for(environment, store, Requirements(), (), Workspace(False)) as launcher:
        run = run_once(Script(path, arguments, timeout=600, trace=True), launcher, store, recording)
    assert run.exit_code == 0, str(run.printed["stderr"])
    return run
