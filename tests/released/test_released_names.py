"""Commands, options, sessions, inputs, exports, case ids and page addresses."""

import inspect
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points

import yaml
from pins import assert_kept, fields, pinned
from support import ROOT, torchmatrix

import torchmatrix as package


def help_of(command):
    return torchmatrix(*([] if command == "torchmatrix" else [command]), "--help").stdout


def options_in(text):
    """As `--flag`, `--option VALUE`, and `--option choice`."""
    for entry in re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE):
        forms = [form.split(" ", 1) for form in entry.split(", ")]
        value = "".join(forms[-1][1:])  # from Python 3.13, only the last form shows it
        choices = re.findall(r"[\w-]+", value) if "{" in value else []
        for name, *_ in forms:
            if not value or value.startswith("["):
                yield name
            if value:
                yield from (f"{name} {given}" for given in ["VALUE", *choices])


def test_commands_and_options(monkeypatch):
    monkeypatch.setenv("PYTHON_COLORS", "0")
    assert entry_points(group="console_scripts", name="torchmatrix")
    commands = sorted({line.split()[0] for line in pinned("options")})
    with ThreadPoolExecutor(2) as pool:
        helps = zip(commands, pool.map(help_of, commands), strict=True)
    found = [f"{command} {option}" for command, text in helps for option in options_in(text)]
    assert_kept("options", found)


def test_nox_sessions():
    command = [sys.executable, "-m", "nox", "--list"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert_kept("nox-sessions", re.findall(r"^[-*] (\S+)", listed, re.MULTILINE))


def test_the_action():
    action = yaml.safe_load((ROOT / "action.yml").read_bytes())
    inputs = action["inputs"].items()
    found = [f"input {name} = {given.get('default')!r}" for name, given in inputs]
    assert_kept("action", found + [f"output {name}" for name in action["outputs"]])
    assert not [name for name, given in inputs if given.get("required")]


def parameters_of(function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        name = parameter.name
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} at position {position}"
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} by name"
        if parameter.default is not parameter.empty:
            yield f"{name} may be left out"


def test_exports():
    found = [name for name in [*package.__all__, "__version__"] if hasattr(package, name)]
    for name in ("case", "remedy"):
        found += [f"{name}: {line}" for line in parameters_of(getattr(package, name))]
    assert_kept("exports", found)


def addresses_in(site):
    """Files, their anchors, and the state of each view, which is that of its form."""
    for path in site.rglob("*"):
        name = path.relative_to(site).as_posix()
        yield name
        if path.suffix == ".html":
            page = path.read_text(encoding="utf-8")
            yield from (f"{name}#{anchor}" for anchor in re.findall(r' id="([^"]+)"', page))
            yield from (f"{name}#{key}=" for key in re.findall(r' name="([^"]+)"', page))
            for key, options in re.findall(r'(?s)<select[^>]* name="(\w+)"(.*?)</select>', page):
                values = re.findall(r'<option[^>]* value="([^"]+)"', options)
                values += re.findall(r"<option>([^<]+)", options)
                yield from (f"{name}#{key}={value}" for value in values)


def test_every_case_is_pinned(site):
    cases = json.loads((site / "report.json").read_bytes())["cases"]
    ids = {line.partition(" -> ")[0] for line in pinned("cases")}
    lacking = [f"{case['id']} -> {case['page']}" for case in cases if case["id"] not in ids]
    assert not lacking, "\n".join(["add to pinned/cases.txt:", *lacking])


def test_the_published_report(site):
    report = json.loads((site / "report.json").read_bytes())
    cases = [case for case in report["cases"] if (site / case["page"]).is_file()]
    assert_kept("cases", (f"{case['id']} -> {case['page']}" for case in cases))
    assert_kept("pages", addresses_in(site))
    assert_kept("json/report", fields(report))
