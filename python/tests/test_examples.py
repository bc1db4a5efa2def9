"""The Triton kernels of `examples/triton` hold, and faulty versions of them do not."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import warpcheck
from warpcheck import _triton

KERNELS = runpy.run_path(str(Path(__file__).parents[2] / "examples/triton/kernels.py"))
ARCHITECTURES = [80, 90]


def arrays(count, element=np.float32):
    return [np.empty(4096 * 4096, element) for _ in range(count)]


LAUNCHES = {
    "vector_add": ([*arrays(3), 1_000_000], {"BLOCK": 1024, "grid": 977}),
    "softmax": ([*arrays(2), 1000], {"BLOCK": 1024, "grid": 4096}),
    "layer_norm": ([*arrays(5), 4096, 1e-5], {"BLOCK": 1024, "grid": 4096}),
    "matrix_product": (
        [*arrays(3, np.float16), 4096, 4096, 256],
        {"ROWS": 128, "COLUMNS": 128, "DEPTH": 32, "num_stages": 3, "grid": (32, 32)},
    ),
    "attention": (
        [*arrays(4, np.float16), 256, 0.125],
        {"QUERIES": 128, "KEYS": 64, "WIDTH": 64, "num_stages": 3, "grid": (2, 32)},
    ),
}

# For each kernel, a change to its source after which two programs store to the same cells.
OVERLAPS = {
    "vector_add": ("out + at,", "out + at - tl.program_id(0),"),
    "softmax": ("out + at,", "out + at - tl.program_id(0),"),
    "layer_norm": ("out += row * columns", "out += row // 2 * columns"),
    "matrix_product": ("out + row * n + column", "out + row * (n - 16) + column"),
    "attention": ("out + head + query", "out + head // 2 + query"),
}


def verify(kernel, name, arch):
    arguments, options = LAUNCHES[name]
    return warpcheck.verify(kernel, *arguments, arch=arch, **options)


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", LAUNCHES)
def test_the_kernel_holds(name, arch):
    verify(KERNELS[name], name, arch).assert_holds()


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", LAUNCHES)
def test_overlapping_stores_are_violated(name, arch, tmp_path):
    source = "import triton\nimport triton.language as tl\n@triton.jit\n" + KERNELS[name].src
    (tmp_path / "faulty.py").write_text(source.replace(*OVERLAPS[name]))
    result = verify(runpy.run_path(str(tmp_path / "faulty.py"))[name], name, arch)
    assert (result.verdict, result.findings[0].array) == ("violated", "out"), result


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize(
    ("name", "instruction"),
    [(name, "bar.sync") for name in LAUNCHES if name != "vector_add"]
    + [("matrix_product", "cp.async.wait_group"), ("attention", "cp.async.wait_group")],
)
def test_a_cut_from_the_ptx_is_violated(name, instruction, arch, monkeypatch):
    renamed = _triton._renamed

    def cut_the_first(ptx, *rest):
        return renamed(re.sub(re.escape(instruction) + "[^;]*;", "", ptx, count=1), *rest)

    monkeypatch.setattr(_triton, "_renamed", cut_the_first)
    assert verify(KERNELS[name], name, arch).verdict == "violated"


def test_findings_name_this_copy_of_a_kernel(tmp_path):
    source = "import triton\nimport triton.language as tl\n@triton.jit\n" + KERNELS["softmax"].src
    for copy in (tmp_path / "first.py", tmp_path / "second.py"):
        copy.write_text(source.replace(*OVERLAPS["softmax"]))
        result = verify(runpy.run_path(str(copy))["softmax"], "softmax", 80)
        assert Path(result.findings[0].locations[0].file).name == copy.name
