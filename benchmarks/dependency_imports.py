"""Compare what `check` says of importing a package with importing it on real builds.

python benchmarks/dependency_imports.py FOLDER [--torch 1.8.1,1.13.1,2.4.1,2.16.0]

The packages are installed in FOLDER, without torch, and kept there with the real outcomes.
"""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

from uv import find_uv_bin

from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.install import Installer
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress
from torchmatrix.usercode.check.dependencies.companions import companions_of
from torchmatrix.usercode.check.dependencies.index import Index
from torchmatrix.usercode.check.dependencies.pins import Pins
from torchmatrix.usercode.check.dependencies.review import review_dependencies

# What is imported, the package, and what else it needs to work today.
PACKAGES = """
timm timm==0.3.2 requests
timm timm==0.4.12 requests
timm timm==0.9.16 requests
timm timm==1.0.32
transformers transformers==4.30.2
transformers.BertModel transformers==4.30.2
transformers.DebertaModel transformers==4.30.2
transformers.Trainer transformers==4.30.2
transformers.BertModel transformers==4.46.3
transformers.DebertaV2Model transformers==4.46.3
transformers.BertModel transformers==4.57.6
transformers.DebertaModel transformers==4.57.6
transformers.LlamaModel transformers==5.27.1
pytorch_lightning pytorch-lightning==1.5.10 torchmetrics==0.6.2 protobuf<3.21
pytorch_lightning pytorch-lightning==1.9.5 torchmetrics==0.11.4 setuptools<70
pytorch_lightning pytorch-lightning==2.2.5 torchmetrics==1.3.2 setuptools<70
kornia kornia==0.5.11
kornia kornia==0.6.12
kornia kornia==0.7.4
einops.layers.torch einops==0.4.1
einops.layers.torch einops==0.8.1
torchmetrics torchmetrics==0.6.2 setuptools<70
torchmetrics torchmetrics==0.11.4 setuptools<70
torchmetrics torchmetrics==1.8.2
opacus opacus==1.1.2
opacus opacus==1.5.2
accelerate accelerate==0.20.3 setuptools<70
accelerate accelerate==1.6.0
ignite.engine pytorch-ignite==0.4.8
ignite.metrics pytorch-ignite==0.5.1
monai monai==0.8.1
diffusers.UNet2DModel diffusers==0.27.2 huggingface-hub<0.26
torch_optimizer torch-optimizer==0.3.0
torchdiffeq torchdiffeq==0.2.3
pyro pyro-ppl==1.8.0
gpytorch gpytorch==1.6.0
"""
LEFT_OUT = "torch\ntorchvision\ntorchaudio\nnumpy\nhf-xet\n"

# torch is imported once, and each package in a fork of that process.
IMPORTER = """
import json, os, sys, traceback, warnings
warnings.simplefilter("ignore")
import torch
for name, folder in json.load(sys.stdin):
    if os.fork():
        os.wait()
        continue
    sys.path.insert(0, folder)
    module, _, last = name.rpartition(".")
    try:
        exec(f"from {module} import {last}" if module else f"import {name}")
        error = None
    except BaseException as raised:
        while raised.__cause__:
            raised = raised.__cause__
        ours = [f for f in traceback.extract_tb(raised.__traceback__) if folder in f.filename]
        at = f"{ours[-1].filename[len(folder) + 1 :]}:{ours[-1].lineno}" if ours else ""
        error = f"{at} {type(raised).__name__}: {raised}"[:200]
    print("\\n=" + json.dumps([name + folder, error]), flush=True)
    os._exit(0)
"""


def install(requirements, environment, folder, *more):
    """The folder of the packages, or None if they have no wheels for this Python."""
    python = environment.build.python
    target = folder / f"{requirements[0]}-py{python}/lib/python{python}/site-packages"
    if not target.exists():
        (excludes := folder / "excludes.txt").write_text(LEFT_OUT * (not more))
        options = ["--python", environment.python, "--only-binary", ":all:", "--target", target]
        command = [find_uv_bin(), "pip", "install", "-q", "--excludes", excludes, *options, *more]
        subprocess.run([*command, *requirements], capture_output=True)
    return target if any(target.glob("*.dist-info")) else None


def import_really(rows, environment, folder):
    version = environment.build.version
    kept = folder / f"{version}.json"
    errors = json.loads(kept.read_text()) if kept.exists() else {}
    if due := [(name, str(site)) for name, _, site in rows if f"{name}{site}" not in errors]:
        vision = companions_of(version, Index(Pins())).packages["torchvision"]
        beside = install([f"torchvision=={vision}", "pillow"], environment, folder, "--no-deps")
        variables = {"PYTHONPATH": str(beside), "HOME": str(folder), "HF_HUB_OFFLINE": "1"}
        command = [environment.python, "-c", IMPORTER]
        done = subprocess.run(
            command,
            input=json.dumps(due),
            env=variables,
            capture_output=True,
            text=True,
            check=True,
        )
        errors |= dict(json.loads(line[1:]) for line in done.stdout.split("\n") if line[:2] == "=[")
        kept.write_text(json.dumps(errors))
    return errors


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torch", default="1.8.1,1.13.1,2.4.1,2.16.0")
    options = parser.parse_args()
    folder, tally = options.folder.absolute(), Counter()
    folder.mkdir(parents=True, exist_ok=True)
    request = Request(options.torch, sources=configured_sources())
    for offer in select_builds(request, Progress()).offers:
        with Installer(Store(), Progress()).environment(offer) as environment:
            listed = (line.split() for line in PACKAGES.strip().split("\n"))
            rows = [
                (name, needs[0], install(needs, environment, folder)) for name, *needs in listed
            ]
            rows = [row for row in rows if row[2]]
            errors = import_really(rows, environment, folder)
        version = offer.build.version
        for name, package, site in rows:
            review = review_dependencies(
                folder, {name: ""}, None, [version], python=str(site.parents[2]), offline=True
            )
            problems = sorted(review.problems, key=lambda one: one.certainty)
            said = (
                f"{problems[0].certainty} ({problems[0].obstacle.reason})"
                if problems
                else "nothing"
            )
            error = errors.get(f"{name}{site}", "it crashed")
            tally[said, "fails" if error else "works"] += 1
            if error or problems:
                print(
                    version,
                    package,
                    name,
                    "\n   real:",
                    error,
                    "\n   said:",
                    *(p.text for p in problems),
                )
    for (said, real), number in sorted(tally.items()):
        print(f"{number:4}  check says {said}, and the import {real}")


if __name__ == "__main__":
    main()
