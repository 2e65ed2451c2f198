"""Which builds install first, and which side by side."""

import threading
from pathlib import Path

import pytest
from standins import make_wheel
from support import torchmatrix, write_cases

from torchmatrix.environments.install_order import one_at_a_time

MATRIX = ["matrix", "--cases", "test_it.py", "--out", "out", "--jobs", "8"]


@pytest.fixture(autouse=True)
def one_case(index):
    write_cases(Path("test_it.py"), "def test_it(observe): observe('ran')")


def installed(done):
    return [line.split()[0] for line in done.stderr.splitlines() if "installing" in line]


def is_download(handler):
    return handler.command == "GET" and "Range" not in handler.headers


def test_the_newest_goes_first_and_its_neighbours_wait_to_link_its_packages(index, cache):
    index.add(make_wheel("nvidia_big", "1.0", {"nvidia/big.so": bytes(6 * 10**6)}))
    index.add_torch("2.5.0", "2.6.0", "2.7.0", requires=["nvidia-big==1.0"])
    assert installed(torchmatrix(*MATRIX)) == ["2.7.0", "2.6.0", "2.5.0"]
    assert [file.stat().st_nlink for file in cache.rglob("big.so")] == [3, 3, 3]


def test_builds_that_share_nothing_download_side_by_side(index):
    both = threading.Barrier(2, timeout=20)
    for name in index.add_torch("2.5.0", "2.6.0", padding=10**6):
        index.faults[name] = lambda handler: is_download(handler) and both.wait() < 0
    torchmatrix(*MATRIX)
    assert not both.broken


def test_if_not_all_fit_the_oldest_goes_first_and_the_newest_stays_on_disk(index, cache):
    index.add_torch("2.5.0", "2.6.0", "2.7.0", padding=6 * 10**6)
    assert installed(torchmatrix(*MATRIX, "--disk-budget", "10MB")) == ["2.5.0", "2.6.0", "2.7.0"]
    assert [entry.name[:11] for entry in cache.glob("*/entries/torch-*")] == ["torch-2.7.0"]


def test_what_fits_is_judged_by_the_size_once_unpacked(index):
    index.add(make_wheel("shared", "1.0", {"shared.so": bytes(10**5)}))  # so that they take turns
    index.add_torch("2.5.0", "2.6.0", padding=3 * 10**6, requires=["shared==1.0"])
    # These wheels are not compressed. At the usual 2.2 times their size, both would not fit.
    assert installed(torchmatrix(*MATRIX, "--disk-budget", "12MB")) == ["2.6.0", "2.5.0"]


def test_a_build_that_is_listed_twice_does_not_wait_for_itself():
    assert one_at_a_time(["a", "b", "a"]) == {"a": [], "b": ["a"]}
