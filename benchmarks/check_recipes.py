"""Whether the triggers find the marked lines of `recipes.py`, and stay quiet on the others."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torchmatrix
from torchmatrix.corpus.firings import firings_in
from torchmatrix.corpus.triggers import load_triggers
from torchmatrix.probe.check.starting import JOURNAL

RECIPES = Path(__file__).resolve().with_name("recipes.py")
WATCHED = """
import runpy
from pathlib import Path
from torchmatrix.probe.check.starting import start_watching
from torchmatrix.probe.journal import Places

start_watching({settings!r}, Path({folder!r}), Places({home!r}, []))
runpy.run_path({file!r}, run_name="__main__")
"""


def marked():
    lines = enumerate(RECIPES.read_text().splitlines(), 1)
    marks = ((number, re.search(r"# finds: (.+)", line)) for number, line in lines)
    return {(f"{RECIPES.name}:{n}", c) for n, mark in marks if mark for c in mark[1].split(", ")}


def entries_under_every_trigger(python):
    triggers = load_triggers()
    settings = triggers.settings(triggers.by_cause)
    environment = os.environ | {"PYTHONPATH": str(Path(torchmatrix.__file__).parent.parent)}
    with tempfile.TemporaryDirectory() as folder:
        places = {"folder": folder, "home": str(RECIPES.parent), "file": str(RECIPES)}
        code = WATCHED.format(settings=settings, **places)
        subprocess.run([python, "-"], input=code.encode(), env=environment, check=True)
        journals = Path(folder).glob(f"*.{JOURNAL}")
        return [json.loads(line) for file in journals for line in file.read_bytes().splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has torch 1.13 or later")
    entries = entries_under_every_trigger(parser.parse_args().python)
    found = {(one.at, one.cause): one.what for one in firings_in(entries)}
    wanted = marked()
    problems = [f"{at}: missed [{cause}]" for at, cause in sorted(wanted - found.keys())]
    problems += [f"{at}: [{c}] {what}" for (at, c), what in found.items() if (at, c) not in wanted]
    problems += [f"`{f['trigger']}` raises: {f['error']}" for e in entries if (f := e.get("fault"))]
    hits, others = len(wanted & found.keys()), len(found.keys() - wanted)
    print(*problems, f"{hits} of {len(wanted)} marks were found, and {others} others.", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
