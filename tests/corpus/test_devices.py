"""A GPU that is only pretended: these show the way a run takes, and nothing about CUDA."""

import json
import os
from pathlib import Path

import pytest
from support import returned, torchmatrix, write_cases

from torchmatrix.probe import isolation
from torchmatrix.probe.equality import same

pytestmark = pytest.mark.linux

CARD = """
import os, types
imported_by = os.getpid()
cuda = types.SimpleNamespace(get_device_name=lambda: "Pretended")

class _Four:
    __mul__ = sum = lambda self, *_: self
    item = lambda self: 4

ones = lambda *_, **__: _Four()
"""
STARTED_BY_THE_IMPORT = """
def ones(*_, **__):
    if os.getpid() != imported_by:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    return _Four()
"""
NO_KERNEL = """
def ones(*_, **__):
    raise RuntimeError("CUDA error: no kernel image is available\\nCompile with TORCH_USE_CUDA_DSA")
"""
CASE = """
    @case("Is it the process that imported torch?", only_on="cuda")
    def test_fresh(observe, device):
        import os

        observe(device, torch.imported_by == os.getpid())
        observe("TF32", os.environ["NVIDIA_TF32_OVERRIDE"])
"""


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: Pretended\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("is_started", [False, True])
def test_a_gpu_gets_forks_where_they_work_and_a_wheel_with_no_kernel_is_not_measured(
    gpu, index, tmp_path, is_started
):
    index.add_torch("2.4.0", cuda="10.2", code=NO_KERNEL)
    index.add_torch("2.5.0", cuda="12.4", code=CARD + STARTED_BY_THE_IMPORT * is_started)
    cases = write_cases(tmp_path / "test_it.py", CASE)
    torchmatrix("matrix", "--device", "cuda", "--cases", cases, "--out", "out", expect=3)
    old, new = (json.loads(path.read_bytes()) for path in sorted(Path("out/results").iterdir()))
    assert (old["cases"], new["device_name"]) == ({}, "Pretended")
    assert old["not_measured"].endswith(
        "GPU: RuntimeError: CUDA error: no kernel image is available"
    )
    assert new["cases"]["fresh"]["events"] == [
        {"name": "cuda", "values": {"value": is_started}},
        {"name": "TF32", "values": {"value": "0"}},
    ]


def test_a_case_on_the_cpu_finds_no_gpu(gpu, index, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    index.add_torch("2.5.0", cuda="12.4", code=CARD)
    case = """
    @case("Which cards does it see?")
    def test_cards(observe):
        observe("cards", __import__("os").environ["CUDA_VISIBLE_DEVICES"])
    """
    cases = write_cases(tmp_path / "test_it.py", case)
    torchmatrix("matrix", "--device", "cpu", "--cases", cases, "--out", "out")
    [results] = (json.loads(path.read_bytes()) for path in Path("out/results").iterdir())
    assert results["cases"]["cards"]["events"] == [{"name": "cards", "values": {"value": ""}}]


def test_the_warning_that_cublas_sets_its_context_is_noise():
    text = "Attempting to run cuBLAS, but there was no current CUDA context! Attempting to set it"
    assert same(returned("a"), returned("a", warnings=[("UserWarning", text)]))


def test_a_run_on_a_gpu_may_take_more_memory(monkeypatch):
    monkeypatch.setattr(isolation, "_resident_bytes", lambda _: 5 * 10**9)
    on_cpu, on_gpu = (
        isolation.in_fresh_process(["sleep", "60"], os.environ, 0.3, device)["reason"]
        for device in ("cpu", "cuda")
    )
    assert on_cpu.startswith("ran out of memory") and on_gpu.startswith("timed out")
