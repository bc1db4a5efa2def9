"""`pytest --warpcheck` and `python -m warpcheck`, on unchanged code."""

import json
import subprocess
import sys

import pytest
from warpcheck import _card

pytestmark = pytest.mark.skipif(_card.is_present(), reason="the arrays here are on the CPU")

KERNELS = """
import numpy as np, triton, triton.language as tl

class Tensor(np.ndarray):
    def data_ptr(self):
        return self.ctypes.data

def zeros(size):
    return np.zeros(size, np.float32).view(Tensor)

@triton.jit
def fill(out, n, LAST: tl.constexpr):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + at, 1.0, at < n + LAST)

@triton.jit
def broken(out):
    tl.store(out + tl.arange(0, 3), 1.0)
"""
TESTS = """
import pytest
from kernels import *

@pytest.mark.parametrize("n", [0, 200, 200, 300])
def test_good(n):
    out = zeros(n)
    fill[(triton.cdiv(n, 128),)](out, n, LAST=0)
    np.testing.assert_array_equal(out, 1)

def test_overrun():
    fill[(2,)](zeros(200), 200, LAST=1)

def test_broken():
    broken[(1,)](zeros(4))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "test_fill.py").write_text(TESTS)

    def run(words, status):
        command = [sys.executable, "-m", *words.split()]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran.stdout

    return run


def test_workers_end_in_one_report(run, tmp_path):
    report = run("pytest -n2 --warpcheck --warpcheck-json=all.json --warpcheck-sarif=all.sarif", 1)
    assert "distinct launches: 2 hold, 1 violated, 1 unknown" in report
    assert "the launch is at test_fill.py:12" in report
    files = [json.loads(line) for line in (tmp_path / "all.json").read_text().splitlines()]
    assert {(file["file"], file["verdict"]) for file in files} == {
        ("kernels.py", "holds"),
        ("kernels.py", "violated"),
        ("test_fill.py::test_broken", "unknown"),
    }
    assert "out-of-bounds" in (tmp_path / "all.sarif").read_text()


def test_a_baseline_accepts_a_finding_and_the_cache_has_the_proofs(run):
    run("pytest -k overrun --warpcheck --warpcheck-write-baseline", 0)
    baseline = "--warpcheck-baseline=warpcheck-baseline.toml"
    assert "(1 from the cache)" in run(f"pytest -k overrun --warpcheck {baseline}", 0)


def test_the_plugin_does_nothing_unless_asked(run):
    assert "distinct launches" not in run("pytest -k overrun", 1)


def test_a_script_launches_cupy_kernels(run, tmp_path):
    (tmp_path / "script.py").write_text("""
import sys, cupy
source = 'extern "C" __global__ void mark(int *a) { a[threadIdx.x] = 1; }'
cupy.RawKernel(source, "mark")((1,), (int(sys.argv[1]),), (cupy.zeros(32, "int32"),))
""")
    assert "1 hold" in run("warpcheck script.py 32", 0)
    assert "index is outside `a`" in run("warpcheck script.py 33", 1)


def test_indices_that_a_kernel_should_have_written_are_not_blamed(run, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "script.py").write_text("""
import torch, triton, triton.language as tl

@triton.jit
def number(ids):
    tl.store(ids + tl.arange(0, 128), tl.arange(0, 128))

@triton.jit
def scatter(ids, out):
    tl.store(out + tl.load(ids + tl.arange(0, 128)), tl.arange(0, 128))

ids, out = torch.zeros(2, 128, dtype=torch.int32, device="cuda")
number[(1,)](ids)
scatter[(1,)](ids + 0, out)
""")
    assert "1 hold, 0 violated, 1 unknown" in run("warpcheck script.py", 3)


def test_a_size_that_a_kernel_should_have_given_is_listed(run, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "test_sized.py").write_text("""
import torch, triton, triton.language as tl

@triton.jit
def count(total):
    tl.store(total, 4)

def test_counted():
    torch.cuda.set_stream(torch.cuda.Stream())
    total = torch.zeros(1, dtype=torch.int32, device="cuda")
    count[(1,)](total)
    count[(total.item(),)](total)
""")
    report = run("pytest test_sized.py --warpcheck", 1)
    assert "its grid is empty" in report and "on a GPU:\n  test_sized.py::test_counted" in report
