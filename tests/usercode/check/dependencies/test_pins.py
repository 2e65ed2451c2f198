import json

import pytest

from torchmatrix.usercode.check.dependencies.installed import library_of
from torchmatrix.usercode.check.dependencies.pins import read_pins
from torchmatrix.usercode.check.dependencies.today import Today, torch_today

WHEEL = "https://example.org/whl/torch-1.13.1%2Bcu117-cp39-cp39-linux_x86_64.whl"
LOCKED = '[[package]]\nname = "timm"\nversion = "1.13.1"\n\n[[package]]\nname = "torch"\n'
PIPENV = {"_meta": {}, "default": {"torch": {"hashes": [], "version": "==1.13.1"}}}
POETRY = "[tool.poetry.dependencies]\n"

# The file, its text, and what the pin's span covers.
SPELLINGS = [
    ("requirements.txt", "# torch==1.0\ntorch==1.13.1  # tested\n", "==1.13.1"),
    ("requirements.txt", "Torch [opt] == 1.13.1+cu117 ; os_name != 'x'\n", "== 1.13.1+cu117"),
    ("requirements.txt", "torch==1.13.1 \\\n    --hash=sha256:00\n", "==1.13.1"),
    ("requirements.txt", "torch==1.13.1+cu117 -f https://example.org/a.html\n", "==1.13.1+cu117"),
    ("requirements.txt", f"-e .\n{WHEEL}\n", WHEEL),
    ("requirements.txt", f"torch @ {WHEEL} ; os_name != 'x'\n", WHEEL),
    ("requirements.txt", "# platform: linux-64\npytorch=1.13.1=py3.9_0\n", "=1.13.1=py3.9_0"),
    ("requirements/base.txt", "torch~=1.13.0\n", "~=1.13.0"),
    ("dev-requirements.txt", "torch>=1.8,<2\n", ">=1.8,<2"),
    ("uv.lock", LOCKED + 'version = "1.13.1+cpu"\nsource = { registry = "x" }\n', "1.13.1+cpu"),
    ("poetry.lock", LOCKED + 'version = "1.13.1"\n', "1.13.1"),
    ("pdm.lock", LOCKED + 'version = "1.13.1"\n', "1.13.1"),
    ("pylock.toml", "[[packages]]\nname = 'torch'\nversion = '1.13.1'\n", "1.13.1"),
    ("Pipfile.lock", json.dumps(PIPENV, indent=4), "1.13.1"),
    ("Pipfile", '[packages]\ntorch = {version = "==1.13.1"}\n', "==1.13.1"),
    ("pyproject.toml", '[project]\n# "torch==1.13.1"\ndependencies=["torch==1.13.1"]', "==1.13.1"),
    ("pyproject.toml", '[dependency-groups]\na=["torch==1.13.1; os_name!=\\"x\\""]', "==1.13.1"),
    ("pyproject.toml", POETRY + 'timm = "^1.12"\ntorch = "^1.12"\n', "^1.12"),
    ("pyproject.toml", POETRY + 'torch = {extras=["a"], version="1.13.1+cpu"}', "1.13.1+cpu"),
    ("pyproject.toml", '[tool.poetry.dependencies.torch]\nversion = "1.13.1"\n', "1.13.1"),
    ("pyproject.toml", POETRY + f'torch = [\n  {{url = "{WHEEL}"}},\n]\n', WHEEL),
    ("setup.cfg", "[options]\ninstall_requires =\n  timm\n  torch==1.13.1  # why\n", "==1.13.1"),
    ("setup.py", "é = ['timm', 'torch==1.13.1']\nsetup(install_requires=é)\n1/0", "==1.13.1"),
    ("environment.yml", "dependencies:\n  - pytorch::pytorch=1.13\n", "=1.13"),
    ("environment.yaml", "dependencies:\n- 'pytorch 1.13.1 *cuda*'\n", "1.13.1 *cuda*"),
    ("environment.yml", "dependencies:\n- pip\n- pip:\n  - torch==1.13.1\n", "==1.13.1"),
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def write(files, encoding="utf-8", newline="\n"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding, newline=newline)
        return tmp_path

    return write


@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
@pytest.mark.parametrize(("name", "text", "spanned"), SPELLINGS)
def test_a_pin_is_read_with_its_place(name, text, spanned, saved, project):
    folder = project({name: text}, *saved)
    pins = read_pins(folder)
    (pin,) = pins.of("torch")
    line = text.split("\n")[pin.line - 1]
    assert (line[slice(*pin.span)], pins.unread) == (spanned, [])
    assert "timm" not in line[pin.span[0] :] and not line.startswith(("#", "timm"))
    assert torch_today(folder) == Today("1.13.1", f"{name}:{pin.line}")


def test_includes_are_followed_once(project):
    files = {"requirements.txt": "-r a/b.pip\n", "a/b.pip": "-c ../requirements.txt\ntorch==2.1"}
    assert torch_today(project(files, "utf-16")) == Today("2.1.0", "a/b.pip:2")


def test_a_lock_comes_before_a_pin_and_a_pin_before_the_environment(project):
    folder = project({".venv/lib/python3.9/site-packages/torch-2.0.1+cpu.dist-info/RECORD": ""})
    assert torch_today(folder).version == "2.0.1"
    assert torch_today(project({"requirements.txt": "torch>=1.8,<2.5"})).version == "2.0.1"
    assert torch_today(project({"requirements.txt": "torch==1.9.0"})).version == "1.9.0"
    assert torch_today(project({"uv.lock": LOCKED + 'version = "1.8.1"'})).version == "1.8.1"
    assert torch_today(folder, ".venv").version == "2.0.1"


def test_a_lower_bound_is_no_pin(project):
    assert torch_today(project({"requirements.txt": "torch>=1.8"})) is None


def test_the_pin_for_this_machine_is_taken(project):
    text = "torch==1.9.0; os_name == 'other'\ntorch==2.0.1; os_name != 'other'\n"
    assert torch_today(project({"requirements.txt": text})).version == "2.0.1"


def test_a_subfolder_has_the_pins_of_its_repository(project):
    folder = project({".git/HEAD": "", "requirements.txt": "torch==1.9.0", "src/a/b.py": ""})
    assert torch_today(folder / "src/a/b.py").version == "1.9.0"


def test_what_cannot_be_read_is_named_and_the_rest_is_kept(project):
    files = {
        "uv.lock": "<<<<<<< HEAD",
        "pdm.lock": "package = 3",
        "requirements.txt": "-r gone.txt\npython 3.7\ntorch==1.9.0\n",
        "environment.yml": "a: [",
    }
    pins = read_pins(project(files))
    places = [line.partition(": ")[0] for line in pins.unread]
    assert places == ["uv.lock", "pdm.lock", "requirements.txt:2", "gone.txt", "environment.yml"]
    assert [pin.version for pin in pins.pins] == ["1.9.0"]


def test_a_file_of_a_library_is_told_from_the_users_own(project):
    site = ".venv/lib/python3.9/site-packages"
    record = {f"{site}/open_clip_torch-2.0.dist-info/RECORD": "open_clip/a.py,,"}
    folder = project({f"{site}/open_clip/a.py": "", **record})
    assert library_of(folder / site / "open_clip/a.py") == "open-clip-torch 2.0"
    assert library_of(folder / "train.py") is None
