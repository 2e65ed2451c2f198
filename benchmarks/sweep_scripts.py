"""Run the scripts of the published sweep as a user would, on the two builds that each names."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

from torchmatrix.builds.selection import select_builds
from torchmatrix.cli.selecting import BuildOptions, EngineOptions
from torchmatrix.display.live import LiveProgress
from torchmatrix.probe.processor import this_processor
from torchmatrix.sweep.table import published_table

# None of torchmatrix is in this process. Each script gets a fork of a torch that was only imported.
RUNNER = """
import contextlib, io, json, os, sys, warnings
import torch

warnings.simplefilter("ignore")
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # MKL prints its complaints there
for script in json.load(sys.stdin):
    if "torch.optim" in script and hasattr(torch, "_disable_dynamo"):
        import torch._dynamo  # or the first optimiser of each fork does, which takes seconds
    if not os.fork():
        torch.default_generator.seed()
        printed, error = io.StringIO(), None
        try:
            with contextlib.redirect_stdout(printed):
                exec(script, {"__name__": "__main__"})
        except Exception as raised:
            error = type(raised).__name__
        print(json.dumps([printed.getvalue().removesuffix("\\n"), error]), file=answers, flush=True)
        os._exit(0)
    if os.wait()[1]:
        print(json.dumps(["", "crash"]), file=answers, flush=True)
"""


def run_scripts(python, scripts):
    """For each, what it prints, and the type of its error if it has one."""
    command, given = [python, "-I", "-c", RUNNER], json.dumps(scripts)
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]


def as_published(answer):
    error = "crash" if answer.state == "crashes" else answer.error.partition(":")[0]
    return answer.first, error or None


def faults_on(python, claims):
    """`claims` are examples, each with the answer that the page gives for this build."""
    seen = run_scripts(python, [example.script for example, _ in claims])
    return [
        f"{example.script}gives {got}, not {as_published(answer)}"
        for (example, answer), got in zip(claims, seen, strict=True)
        if got != as_published(answer)
    ]


def claims_by_release(table):
    """Seeded numbers depend on the CPU, so those of another CPU are no claim about this one."""
    claims = defaultdict(list)
    for example in table.examples.shown:
        if table.processor == this_processor() or not example.is_seeded:
            for version, answer in (example.old, example.new):
                claims[version].append((example, answer))
    return claims


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    BuildOptions.add_to(parser)
    EngineOptions.add_to(parser)
    options = parser.parse_args()
    claims, faults, runs = claims_by_release(published_table()), [], []

    def work(environment):
        due = claims[environment.build.version]
        faults.extend(found := faults_on(environment.python, due))
        runs.extend(due)
        return f"{len(due) - len(found)} of {len(due)} scripts give what is published"

    with LiveProgress(assume_yes=options.yes) as progress:
        request = BuildOptions.read(vars(options)).request()
        request = replace(request, torch=request.torch or ",".join(claims))
        offers = select_builds(request, progress).offers
        engine = EngineOptions.read(vars(options)).engine(progress)
        named = [offer for offer in offers if offer.build.version in claims]
        engine.run(named, work, lambda build, reason: faults.append(f"{build}: {reason}"))
    total = sum(map(len, claims.values()))
    print(*faults, f"{len(runs)} of {total} runs were made, with {len(faults)} faults.", sep="\n\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
