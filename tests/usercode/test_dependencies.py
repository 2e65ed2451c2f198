"""Requirements and projects as people have them."""

from pathlib import Path

import pytest
from own_code import json_of, standin_pythons, write
from standins import make_wheel
from support import torchmatrix

from torchmatrix.builds.selection import Request
from torchmatrix.errors import BadRequest
from torchmatrix.progress import Progress
from torchmatrix.usercode.launch.needs import needs_of_script, needs_of_tests, read_given

pytestmark = pytest.mark.usefixtures("cache")


class Notes(Progress):
    text = ""

    def note(self, text):
        self.text += f"{text}\n"


def needs_of(*files, torch="project"):
    notes = Notes()
    needs = needs_of_tests(read_given([], files), Request(torch), notes, with_project=True)
    return needs, notes.text


def test_pip_freeze_of_a_conda_environment():
    frozen = r"""
        six @ file:///croot/six_1644875935023/work
        tqdm @ file:///C:/b/abs_f7/croot/tqdm_1679561/work
        mine @ file:///home/nobody/mine
        mkl-fft==1.3.1
        pkg_resources==0.0.0
        torch @ file:///croot/pytorch_1/work
        -e git+git@git.example:me/lib.git@abc#egg=my_lib&subdirectory=py
        -e /home/nobody/tool
        -e c:\users\nobody\tool
        --prefer-binary --pre
        scatter==2.1+pt20 --hash=sha256:00
        """
    needs, notes = needs_of(write("r.txt", frozen), torch=None)
    git = "my_lib @ git+ssh://git@git.example/me/lib.git@abc#subdirectory=py"
    assert needs.requirements.packages == ("six", "tqdm", git, "scatter==2.1+pt20")
    assert needs.requirements.prereleases
    for said in [
        "its own: torch.",
        "paths are not here: six, tqdm.",
        "adds one): mine, /home/nobody/tool, c:",
        "the system: mkl-fft, pkg-resources.",
        "lacks it: scatter==2.1+pt20.",
        "no effect here: --prefer-binary, --hash.",
    ]:
        assert said in notes


def test_builds_get_one_version_of_a_package_unless_they_cannot_or_the_user_parts_them(index):
    index.add_torch("2.2.2", "2.3.1")
    index.add(make_wheel("numpy", "2.0"))
    for name in ("images", "tied", "parted"):
        tied = ["torch<2.3"] if name == "tied" else []
        index.add(make_wheel(name, "1", requires=tied))
        newer = ["numpy>=2"] if name == "images" else ["torch>=2.3"]
        index.add(make_wheel(name, "3", requires=newer))
    source = """
        from importlib.metadata import version
        print(*map(version, ["numpy", "images", "tied", "parted"]))
        """
    wanted = ["--with=images", "--with=tied", "--with=parted", "--with=2.2:parted==1"]
    report = json_of("run", write("s.py", source), "--torch", "2.2,2.3", *wanted)
    assert [group["stdout"] for group in report["groups"]] == ["1.0 1 1 1\n", "1.0 1 3 3\n"]
    assert "tied 1 to 3" in report["changes"][0]["details"][0]


def test_a_run_goes_ahead_with_what_the_files_own_index_has(index, tmp_path):
    for name, version in [("six", "1"), ("early", "1"), ("early", "2rc1"), ("built", "3")]:
        index.add(make_wheel(name, version, {f"{name}.py": f"v = {version!r}"}), folder="own")
    lines = ["six @ file:///croot/six_1/work", "unknown_one @ file:///croot/u_1/work"]
    write("r.txt", "\n".join([f"--pre -i {index.url}/own", *lines, "early", "built==3+cu118"]))
    write("s.py", "import six, early, built; print('got', six.v, early.v, built.v)")
    python = standin_pythons(tmp_path, "3.0.0", with_pytest=False)
    assert "got 1 2rc1 3" in torchmatrix("run", "s.py", "-r", "r.txt", "--all", *python).stdout


@pytest.mark.parametrize("name", ["r.txt", "pyproject.toml"])
def test_utf16_with_no_mark_is_named(name):
    write("r.txt", "")
    Path(name).write_bytes("# nothing\n".encode("utf-16-le"))
    with pytest.raises(BadRequest, match=f"{name} has a NUL byte on line 1"):
        needs_of(Path("r.txt"))


POETRY = """
    [build-system]
    build-backend = "poetry.core.masonry.api"
    [tool.poetry]
    name = "my-lib"
    extras = {test = ["scipy"]}
    [tool.poetry.dependencies]
    python = "~2.7 || ^3.9"
    torch = TORCH
    tqdm = {version = "4.66.1", extras = ["slack"], python = "<3.12"}
    scipy = {version = "*", optional = true}
    [tool.poetry.group.test.dependencies]
    pytest = "~7.4"
    [tool.poetry.group.docs.dependencies]
    sphinx = "*"
    [tool.poetry.dev-dependencies]
    flaky = "^0.3"
    """


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('"^1.13"', ">=1.13,<2.0"),
        ('"~2.1"', ">=2.1,<2.2"),
        ('"2.1.*"', "==2.1.*"),
        ('"^1.13 || ^2.0"', ">=1.13,<3.0"),
        ('"~2.1 || ~2.3"', ">=2.1,<2.4,!=2.2.*"),
        ('">=2.0.0, !=2.0.1"', ">=2.0.0,!=2.0.1"),
        ('{version = "2.0.1+cu118", source = "pytorch"}', "==2.0.1"),
        ('{url = "https://a.example/torch-2.0.1-py3-none-any.whl?a=1"}', None),
        ('"*"', None),
    ],
)
def test_poetrys_range_for_torch(written, expected):
    write("pyproject.toml", POETRY.replace("TORCH", written))
    assert needs_of()[0].request.torch == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [('"~1.9 || ^2.1"', "several ranges"), ('"new"', "`torch` cannot be read")],
)
def test_a_range_that_cannot_be_used_is_refused(written, message):
    write("pyproject.toml", POETRY.replace("TORCH", written))
    with pytest.raises(BadRequest, match=message):
        needs_of()


def test_what_a_poetry_project_needs_with_and_without_a_package():
    write("pyproject.toml", POETRY.replace("TORCH", '"*"'))
    needs, _ = needs_of()
    groups = ("pytest<7.5,>=7.4", "flaky<0.4,>=0.3")
    tqdm = 'tqdm[slack]==4.66.1; python_version < "3.12"'
    assert needs.request.requires_python == ">=3.9,<4.0"
    assert needs.requirements.packages == (*groups, "torch", tqdm, "scipy")
    write("my_lib/__init__.py", "")
    needs, _ = needs_of(write("r.txt", "-e git+https://git.example/a@b#egg=my_lib"))
    assert needs.requirements.packages == (f"-e {Path.cwd().as_uri()}[test]", *groups)


SETUP_PY = """
    from setuptools import setup
    setup(name="mine", install_requires=open("needs.txt").readlines(), python_requires=">=3.9",
          extras_require={"tests": ["scipy"], "docs": ["sphinx"]}, tests_require=["flaky"])
    """
SETUP_CFG = """
    [options]
    install_requires = file: needs.txt
    python_requires = >=3.9
    tests_require = flaky
    [options.extras_require]
    tests = scipy
    """


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": SETUP_PY, "pyproject.toml": "[tool.black]"},
        {"setup.py": "import setuptools; setuptools.setup()", "setup.cfg": SETUP_CFG},
        {"pyproject.toml": "[build-system]\nrequires = ['setuptools']", "setup.cfg": SETUP_CFG},
    ],
)
def test_a_setuptools_project(files):
    for name, text in (files | {"needs.txt": "# why\ntorch>=1.13\n"}).items():
        write(name, text)
    needs, _ = needs_of()
    assert (needs.request.torch, needs.request.requires_python) == (">=1.13", ">=3.9")
    assert needs.requirements.packages == (f"-e {Path.cwd().as_uri()}[tests]", "flaky")


def test_a_setup_py_that_fails_gives_its_cause():
    write("setup.py", "import absent")
    with pytest.raises(BadRequest, match=r"No module named 'absent'.*give the range itself"):
        needs_of()


def test_a_script_does_not_run_the_setup_py_beside_it():
    write("setup.py", "open('ran', 'w')")
    needs_of_script(write("s.py", ""), read_given([], []), Request(), Progress())
    assert not Path("ran").exists()
