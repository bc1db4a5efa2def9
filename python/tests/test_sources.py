import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warpcheck

ROOT = Path(__file__).parents[2]
REVERSE = """
extern "C" __global__ void reverse(int *data) {
    __shared__ int tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    BARRIER
    data[threadIdx.x] = tile[63 - threadIdx.x];
}"""
PTX = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry mark(.param .u64 mark_param_0) {
    .reg .b64 %rd<2>;
    .reg .b32 %r<2>;
    ld.param.u64 %rd1, [mark_param_0];
    mov.u32 %r1, %tid.x;
    st.global.u32 [%rd1], %r1;
    ret;
}"""


def test_a_race_is_typed_and_fails_the_assertion():
    result = warpcheck.verify(REVERSE, block=64, grid=1, flags="-DBARRIER=")
    assert (result.verdict, bool(result)) == ("violated", False)
    (race,) = result.findings
    assert (race.kind, race.confirmed, race.array) == ("race", True, "tile")
    assert {(site.file, site.line) for site in race.locations} == {("<string>", 4), ("<string>", 6)}
    assert sum(site.thread[0] for site in race.locations) == 63
    assert race.witness.block == (64, 1, 1)
    with pytest.raises(AssertionError, match=r"<string>:6.*\n +data\[threadIdx.x\] = tile"):
        result.assert_holds()
    warpcheck.verify(REVERSE, block=64, grid=1, flags="-DBARRIER=__syncthreads();").assert_holds()


def test_ptx_and_paths():
    assert warpcheck.verify(PTX, block=1, grid=1)
    assert warpcheck.verify(PTX, block=(2, None), grid=1).verdict == "violated"
    path = ROOT / "examples/kernels/reverse.cu"
    assert (
        Path(warpcheck.verify(str(path)).findings[0].locations[0].file).resolve() == path.resolve()
    )


def test_bad_input_raises():
    for kernel, options, error, message in [
        (PTX, {"assume": "m > 0"}, warpcheck.Error, "`m`"),
        (PTX.replace("ret;", "ret"), {}, warpcheck.Error, "<string>:12"),
        (Path("missing.cu"), {}, warpcheck.Error, "missing.cu"),
        (PTX, {"blocks": 2}, TypeError, "blocks"),
        (print, {}, TypeError, "Triton, Numba or CuPy"),
    ]:
        with pytest.raises(error, match=message):
            warpcheck.verify(kernel, **options)


def test_the_wheel_carries_the_program_and_finds_its_own_z3():
    command = [sys.executable, "-m", "warpcheck", "doctor"]
    doctor = subprocess.run(command, capture_output=True, check=False)
    assert str(Path(sys.prefix, "bin/z3").resolve()) in doctor.stdout.decode()


def test_the_example_in_the_manual(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(code + "\ntest_add_has_no_race()\n")
    subprocess.run([sys.executable, tmp_path / "example.py"], check=True)


COPY = """
__global__ void copy(int *to, const int *from, int stride) {
    to[threadIdx.x * stride] = from[threadIdx.x];
}"""


def test_example_arguments_give_values_and_overlaps():
    a, b = np.empty(64, np.int32), np.empty(64, np.int32)
    for arguments, verdict in [
        ((a, b, 2), "holds"),
        ((a, b, 0), "violated"),
        ((a, a, 1), "holds"),
        ((a[1:], a, 1), "violated"),
        ((a[32:], a[:32], 1), "holds"),
    ]:
        assert warpcheck.verify(COPY, *arguments, block=32, grid=1).verdict == verdict
    (copy,) = warpcheck.verify(COPY, (a, b, 2), block=32, grid=1).kernels
    assert (copy.verdict, copy.in_place) == ("holds", {("from", "to"): "violated"})


def test_a_configuration_nearby_is_not_about_a_string(tmp_path, monkeypatch):
    (tmp_path / "warpcheck.toml").write_text("[kernels.other]\nblock = 1\n")
    monkeypatch.chdir(tmp_path)
    assert warpcheck.verify(PTX, block=1, grid=1)
