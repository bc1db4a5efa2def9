import numpy as np
import pytest
import triton
import triton.language as tl
import warpcheck


@triton.jit
def copy_rows(source, target, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * stride + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at) + tl.program_id(0))


def arrays():
    return np.empty(4096, np.int32), np.empty(4096, np.int32)


def test_findings_use_source_names_and_lines():
    warpcheck.verify(copy_rows, *arrays(), 128, BLOCK=128, grid=4).assert_holds()
    result = warpcheck.verify(copy_rows, *arrays(), 64, BLOCK=128, grid=4)
    assert (result.verdict, result.findings[0].array) == ("violated", "target")
    assert "tl.store(target + at" in str(result)


def test_a_signature_passes_on_what_triton_specialises():
    options = {"BLOCK": 16, "num_warps": 1, "grid": 4, "assume": "stride > 0 && stride < 9999"}
    warpcheck.verify(copy_rows, signature="*i32:16, *i32:16, i32:16", **options).assert_holds()
    warpcheck.verify(copy_rows, *arrays(), 32, exact=False, **options).assert_holds()
    assert not warpcheck.verify(copy_rows, signature=["*i32", "*i32", "i32"], **options)
    with pytest.raises(TypeError, match="source, target, stride"):
        warpcheck.verify(copy_rows, signature="*i32", **options)


def test_parameters_keep_their_names_past_constants_and_tuples():
    @triton.jit
    def fill(one, sizes, out):
        tl.store(out + tl.program_id(0) * sizes[2] + tl.arange(0, 128), tl.program_id(0) + one)

    assert warpcheck.verify(fill, 1, (5, 1, 128), arrays()[0], grid=2)
    assert warpcheck.verify(fill, 1, (128, 1, 5), arrays()[0], grid=2).verdict == "violated"


def test_each_autotuned_configuration_is_checked():
    configurations = [triton.Config({"BLOCK": size}, num_warps=2) for size in (64, 256)]
    tuned = triton.autotune(configurations, key=[])(copy_rows)
    result = warpcheck.verify(tuned, *arrays(), 128, grid=lambda meta: (1024 // meta["BLOCK"],))
    assert [kernel.verdict for kernel in result.kernels] == ["holds", "violated"]
    assert "BLOCK=256" in result.kernels[1].configuration
    fitted = triton.heuristics({"BLOCK": lambda arguments: arguments["stride"]})(copy_rows)
    assert warpcheck.verify(fitted, *arrays(), 256, grid=4, arch=90)
