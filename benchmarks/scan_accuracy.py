"""Check `check FOLDER` and TorchFix against the real builds, on real packages.

It shares no code with the scan: it finds dotted names by a walk of its own, asks the builds about
them, and sees the scan only through its JSON. torchmatrix is imported to install the builds.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from scan_packages import torchfix_in, unpacked

from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.install import Installer
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress

NEWEST = "2.16.0"
# Each with a torch that it ran on.
OLD = {
    "transformers==4.12.5": "1.10.2",
    "timm==0.4.12": "1.8.1",
    "pytorch-lightning==1.5.10": "1.10.2",
    "kornia==0.6.2": "1.8.1",
    "fastai==2.5.3": "1.8.1",
    "monai==0.8.1": "1.10.2",
    "fairscale==0.4.6": "1.10.2",
    "speechbrain==0.5.13": "1.13.1",
    "torch-geometric==2.3.1": "1.13.1",
    "diffusers==0.27.2": "2.1.2",
}
CURRENT = dict.fromkeys(["accelerate==1.16.0", "timm==1.0.32", "lightning==2.6.6"], "2.8.0")
# For findings that a name or a signature does not settle: what the statement must hold, and code
# that does the same. It must fare worse on the newest build than on the old one.
SNIPPETS = {
    r"super\(.*\)\.__init__\(data_source": "type('S', (torch.utils.data.Sampler,), {})([])",
    r"\.solve\(": "torch.solve(x, x)",
    r"\.lstsq\(": "torch.lstsq(x, x)",
    r"\.symeig\(": "torch.symeig(x)",
    r"\.eig\(": "torch.eig(x)",
    r"\.qr\(": "torch.qr(x)",
    r"\.cholesky\(": "torch.cholesky(x)",
    r"\.stft\(": "torch.stft(torch.ones(8), 4)",
}


class Spelt(NamedTuple):
    """A dotted name of torch. Its first `given` parts come from an import on another line."""

    file: str
    line: int
    name: str
    given: int
    call: tuple | None = None


def spelt_in(folder):
    for path in sorted(folder.rglob("*.py")):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        file, aliases = path.relative_to(folder).as_posix(), {"torch": "torch"}  # also by `*`
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                for alias in node.names:
                    module = getattr(node, "module", None)
                    name = f"{module}.{alias.name}".removesuffix(".*") if module else alias.name
                    if name.split(".")[0] == "torch":
                        yield Spelt(file, alias.lineno, name, 0)
                        is_whole = module or alias.asname
                        aliases[alias.asname or alias.name.split(".")[0]] = (
                            name if is_whole else "torch"
                        )
        inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Load):
                root, *rest = ast.unparse(node).split(".")
                if node not in inner and root in aliases and all(map(str.isidentifier, rest)):
                    call = calls.get(node)
                    passed = call and (len(call.args), tuple(k.arg for k in call.keywords if k.arg))
                    name = ".".join([aliases[root], *rest])
                    yield Spelt(file, node.lineno, name, aliases[root].count(".") + 1, passed)


def ask(release, spelt):
    """How many parts of each name a real build has, whether each call binds, and the snippets."""
    asked = {
        "names": sorted({one.name for one in spelt}),
        "calls": sorted({(one.name, *one.call) for one in spelt if one.call}),
        "snippets": list(SNIPPETS.values()),
    }
    offer = select_builds(Request(release, sources=configured_sources()), Progress()).offers[-1]
    with Installer(Store(), Progress()).environment(offer) as environment:
        command = [environment.python, "-I", Path(__file__).with_name("scan_truth.py")]
        printed = subprocess.check_output(command, input=json.dumps(asked), text=True)
    answers = json.loads(printed.splitlines()[-1])
    return {
        key: answer
        for part in asked
        for key, answer in zip(asked[part], answers[part], strict=True)
    }


def is_true(finding, folder, on_line, old, new):
    """Whether the statement there has a name, a call or a snippet that fails on the newest."""
    for one in on_line:
        if new[one.name] <= one.name.count(".") or (
            one.call and new[(one.name, *one.call)] is False
        ):
            return True
    file, span = finding["at"].rpartition(":")[0], finding["span"]
    text = "".join((folder / file).read_text().split("\n")[span["line"] - 1 : span["end_line"]])
    return any(
        re.search(pattern, text) and new[snippet] == "raises" != old[snippet]
        for pattern, snippet in SNIPPETS.items()
    )


def torchfix_lines(torchfix, folder, files):
    """It is slow, and reads each file alone, so it gets only those that matter here."""
    if not (torchfix and files):
        return set()
    command = [torchfix, "--select=ALL", *files]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    places = re.findall(r"(?m)^(\S+\.py):(\d+):\d+: TOR\d+", re.sub(r"\x1b\[\w*m", "", printed))
    return {(file.removeprefix(f"{folder}/"), int(line)) for file, line in places}


def score(folder, today, spelt, old, new, torchfix):
    command = [Path(sys.executable).with_name("torchmatrix"), "check", ".", "--json", "--offline"]
    data = json.loads(
        subprocess.check_output([*command, "--from", today, "--to", NEWEST], cwd=folder)
    )
    by_line, told, counts = defaultdict(list), {}, Counter()
    for one in spelt:
        by_line[one.file, one.line].append(one)
    for section in ("silenced", "findings"):
        for finding in (one for one in data[section] if "breaks" in one["marks"] and one["span"]):
            file, _, line = finding["at"].rpartition(":")
            how = "guarded" if section == "silenced" else finding["certainty"]
            told[file, int(line)] = how
            if how == "certain":
                is_so = is_true(finding, folder, by_line[file, int(line)], old, new)
                counts.update(claimed=1, true=int(is_so))
                if not is_so:
                    print(f"  not shown to be true: {finding['sentence']}")
    going = (s for s in spelt if s.given <= new[s.name] <= s.name.count(".") < old[s.name])
    places = sorted({(one.file, one.line) for one in going})
    marked = torchfix_lines(torchfix, folder, sorted({file for file, _ in places}))
    for place in places:
        counts.update({"going": 1, told.get(place, "missed"): 1, "torchfix": place in marked})
        if place not in told:
            print(f"  missed: {place[0]}:{place[1]}")
    return counts


def summary(counts):
    found = counts["going"] - counts["missed"]
    kinds = ", ".join(f"{counts[how]} {how}" for how in ("certain", "possible", "guarded"))
    return (
        f"{found} of {counts['going']} lines with a name that goes are found ({kinds}), and "
        f"TorchFix marks {counts['torchfix']}; {counts['true']} of {counts['claimed']} certain "
        "failures are true"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the downloads there")
    parser.add_argument("--only", default="", help="a pattern for the packages")
    options = parser.parse_args()
    chosen = {name: old for name, old in (OLD | CURRENT).items() if re.search(options.only, name)}
    with tempfile.TemporaryDirectory() as temporary:
        downloads = (options.folder or Path(temporary)).absolute()
        folders = {package: unpacked(package, downloads) for package in chosen}
        spelt = {package: list(spelt_in(folder)) for package, folder in folders.items()}
        everything = [one for some in spelt.values() for one in some]
        builds = {one: ask(one, everything) for one in {NEWEST, *chosen.values()}}
        torchfix = torchfix_in(downloads)
        for title, packages in (("2021 to 2024", OLD), ("Current", CURRENT)):
            total = Counter()
            for package, today in (one for one in packages.items() if one[0] in chosen):
                old, new = builds[today], builds[NEWEST]
                counts = score(folders[package], today, spelt[package], old, new, torchfix)
                print(f"{package}, from {today}: {summary(counts)}", flush=True)
                total += counts
            print(f"{title}: {summary(total)}\n")


if __name__ == "__main__":
    main()
