"""`nox -s workflow -- STEP`. An empty option counts as left out, as a workflow's input does."""

import argparse
import signal
import sys
from pathlib import Path

from automation.changed_cases import changed_cases_step
from automation.github import GitHub
from automation.issues import issues_step
from automation.linters import lint_step
from automation.measure import measure_step
from automation.merge import merge_step
from automation.outbox import read_outbox
from automation.pages import pages_step
from automation.plan import SOURCES, Wanted, plan_step
from automation.pull_request import pull_request_step
from automation.triggers import triggers_step
from torchmatrix.cli import selecting
from torchmatrix.cli.main import INTERRUPTED
from torchmatrix.cli.options import positive_integer
from torchmatrix.display.live import LiveProgress
from torchmatrix.environments.engine import Engine
from torchmatrix.errors import TorchmatrixError
from torchmatrix.progress import Progress
from torchmatrix.text import printable


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with LiveProgress(assume_yes=True) as progress:
            return int(options.run(options, progress))
    except TorchmatrixError as error:
        # On one line, since the runner obeys a line that starts with `::`.
        print(f"{options.step}: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nox -s workflow --")
    steps = parser.add_subparsers(dest="step", required=True)

    plan = steps.add_parser("plan", help="ask the sources for builds, and split them into shards")
    for name in ("--torch", "--flavors", "--sources", "--cases"):
        plan.add_argument(name, type=str.strip, default="")
    plan.add_argument("--shards", type=lambda text: text and positive_integer(text))
    for name in ("--only-new", "--gpu"):
        plan.add_argument(name, choices=["true", "false"], default="false")
    plan.set_defaults(run=lambda options, progress: plan_step(_wanted(options), progress))

    measure = steps.add_parser("measure", help="measure one shard of the plan")
    measure.add_argument("--shard", type=positive_integer, default=1)
    measure.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    measure.set_defaults(
        run=lambda o, progress: measure_step(o.shard, o.device, _engine(o, progress))
    )

    changed = steps.add_parser("changed-cases", help="measure the cases that differ from a commit")
    changed.add_argument("--base", default="main")
    changed.set_defaults(run=lambda o, progress: changed_cases_step(o.base, _engine(o, progress)))
    for step in (measure, changed):
        step.add_argument("--jobs", type=positive_integer)
        selecting.DiskOptions.add_to(step)

    trial = steps.add_parser("triggers", help="try the triggers on their cases and remedies")
    trial.add_argument("--base", help="only those that may behave otherwise than at this commit")
    selecting.BuildOptions.add_to(trial)
    selecting.EngineOptions.add_to(trial)
    trial.set_defaults(
        run=lambda o, progress: triggers_step(
            o.base, selecting.BuildOptions.read(vars(o)).request(), _engine(o, progress)
        )
    )

    rehearsal = steps.add_parser("rehearse", help="run the scheduled workflow on this machine")
    rehearsal.add_argument("--hold-back", metavar="RELEASE", help="the release to treat as new")
    rehearsal.add_argument("-k", metavar="EXPR", help="the cases (default: one that it changed)")
    rehearsal.add_argument("--out", metavar="DIR", type=Path, default=Path("rehearsal"))
    rehearsal.set_defaults(run=lambda options, _: _rehearse(options))

    for name, summary, run in [
        ("merge", "join the shards, and write the report", lambda *_: merge_step()),
        ("pages", "ask whether Pages is on", lambda *_: pages_step(GitHub())),
        ("issues", "open or update issues", lambda *_: issues_step(read_outbox().issues, GitHub())),
        ("pull-request", "propose results", lambda *_: pull_request_step(read_outbox(), GitHub())),
        ("lint", "run actionlint and zizmor", lambda *_: lint_step()),
    ]:
        steps.add_parser(name, help=summary).set_defaults(run=run)
    return parser


def _engine(options: argparse.Namespace, progress: Progress) -> Engine:
    return Engine(selecting.DiskOptions.read(vars(options)).store(), progress, options.jobs)


def _rehearse(options: argparse.Namespace) -> int:
    from automation.rehearsal.scenes import rehearse  # needs PyYAML, which no runner installs

    return rehearse(options.out, options.hold_back, options.k)


def _wanted(options: argparse.Namespace) -> Wanted:
    return Wanted(
        torch=options.torch or None,
        flavors=selecting.listed([options.flavors]),
        sources=selecting.listed([options.sources]) or SOURCES,
        keywords=options.cases or None,
        shards=options.shards or None,
        only_new=options.only_new == "true",
        gpu=options.gpu == "true",
    )


if __name__ == "__main__":
    sys.exit(main())
