"""A release is understood however it is written, wherever one is asked for."""

import json

import pytest
from packaging.version import Version
from standins import PYTHON, torch_wheel
from support import made_up_findings, made_up_results, returned, torchmatrix

from torchmatrix.builds.selection import Request, select_builds
from torchmatrix.builds.spec import parse_spec
from torchmatrix.corpus.diff import find_ends
from torchmatrix.progress import Progress

RELEASES = set(map(Version, ["1.13.1", "2.1.0", "2.1.2", "2.2.0"]))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("torch==2.1", "2.1.2"),
        ("Torch == 2.1.0", "2.1.0"),
        ("pytorch=2.1", "2.1.2"),
        ("torch==2.1.*", "2.1.2"),
        ("v2.1.0", "2.1.0"),
        ("2.1.0+cu121", "2.1.0"),
        ("==2.1.0+cu121", "2.1.0"),
        ("==2.1", "2.1.0"),
        ("torch>=2.1", "2.1.2 2.2.0"),
        ("torch>=2.1.0+cpu,<2.2", "2.1.2"),
        ("torch==1.13,torch==2.2", "1.13.1 2.2.0"),
    ],
)
def test_what_a_spelling_selects(spec, expected):
    assert " ".join(str(wish.releases[0]) for wish in parse_spec(spec, RELEASES)) == expected


@pytest.fixture
def flavours(index, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_SOURCE", "pytorch")
    for label in ("cpu", "cu121"):
        for version in ("2.1.0", "2.2.0"):
            index.add(torch_wheel(f"{version}+{label}"), folder=f"whl/{label}")


@pytest.mark.parametrize(
    ("arguments", "expected", "note"),
    [
        ("torch==2.1.0+cu121,2.2", ["cu121", "cpu"], ""),
        ("2.1.0+cu118", ["cpu"], "for +cu118: the source has no such build"),
        ("2.1.0+cu121 --flavor cpu", ["cpu"], "for +cu121: --flavor cpu decides"),
    ],
)
def test_a_label_picks_its_flavour_or_a_note_says_why_not(flavours, arguments, expected, note):
    done = torchmatrix(
        "builds", "--json", "--python-version", PYTHON, "--torch", *arguments.split()
    )
    assert [build["flavor"] for build in json.loads(done.stdout)["builds"]] == expected
    assert note in done.stderr if note else "Using" not in done.stderr


def test_a_label_holds_when_the_ends_are_widened_to_a_range(flavours):
    request = Request(">=2.1.0,<=2.2.0,all", labels=("cu121",), python_version=PYTHON)
    assert [o.build.flavor for o in select_builds(request, Progress()).offers] == ["cu121"] * 2


def test_the_ends_of_a_diff():
    cuda = [made_up_results(v, {"it": returned()}, flavor="cu121") for v in ("2.1.0", "2.2.0")]
    findings = made_up_findings(dict.fromkeys(map(str, RELEASES), returned()), *cuda)

    def ends(start, end):
        diff = find_ends(findings, start, end)
        return diff.start.build.version, diff.end.build.version, diff.end.build.flavor, diff.notes

    assert ends("torch==1.13", "torch>=2.1") == ("1.13.1", "2.2.0", "cpu", [])
    assert ends("v2.1.0", "2.2.0+cu121") == ("2.1.0", "2.2.0", "cu121", [])
    assert "Using 2.2.0 cpu" in ends("1.13", "2.2.0+cu118")[3][0]


def test_publish_check_names_the_build_that_stands_in():
    assert "for +cu999" in torchmatrix("publish", "--check", "--torch", "torch==1.8.1+cu999").stderr
