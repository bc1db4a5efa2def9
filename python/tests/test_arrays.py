"""What example arrays tell the verifier: their extents, and the contents of index arrays."""

import linecache

import numpy as np
import pytest
import triton
import triton.language as tl
import warpcheck


def floats(*shape):
    return np.zeros(shape, np.float32)


@triton.jit
def copy(x, y, n, LAST: tl.constexpr, BACK: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + at, tl.load(x + at - BACK, at < n + LAST), at < n + LAST)


@pytest.mark.parametrize(
    ("last", "back", "verdict"), [(0, 0, "holds"), (1, 0, "violated"), (0, 1, "violated")]
)
def test_indices_stay_within_the_examples(last, back, verdict):
    x, y = floats(3000)[1000:2000], floats(1000)
    assert warpcheck.verify(copy, x, y, 1000, LAST=last, BACK=back, grid=4).verdict == verdict


def test_an_empty_grid_holds_and_a_refused_one_does_not():
    arguments = (copy, floats(0), floats(0), 0, 0, 0)
    assert warpcheck.verify(*arguments, grid=(1, 0))
    assert warpcheck.verify(*arguments, grid=(1, 70_000)).findings[0].kind == "refused-launch"


@triton.jit
def scatter(x, ids, out):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    to = tl.load(ids + at)
    tl.store(out + to, tl.load(x + at), to != -100)


@pytest.mark.parametrize("element", [np.int32, np.int64])
def test_conditions_that_the_indices_meet_are_assumed(element):
    ids = np.random.default_rng(1).permutation(1024).astype(element)
    result = warpcheck.verify(scatter, floats(1024), ids, floats(1024), grid=8)
    assert result and "distinct(ids)" in result.kernels[0].assumptions
    for wrong, kind in [(ids[3], "race"), (1024, "out-of-bounds"), (-1, "out-of-bounds")]:
        ids[700] = wrong
        result = warpcheck.verify(scatter, floats(1024), ids, floats(1024), grid=8)
        assert (result.verdict, result.findings[0].kind) == ("violated", kind)


@triton.jit
def pick(rows, labels, out):
    label = tl.load(labels + tl.program_id(0))
    if label != -100:
        tl.store(out + tl.program_id(0), tl.load(rows + tl.program_id(0) * 50 + label))


def test_a_label_may_mark_its_row_as_ignored():
    labels = np.where(np.arange(300) % 7, np.arange(300) % 50, -100)
    warpcheck.verify(pick, floats(300, 50), labels, floats(300), grid=300).assert_holds()


@triton.jit
def ragged(out, starts, owners):
    owner = tl.load(owners + tl.program_id(0))
    at = tl.load(starts + owner) + tl.arange(0, 128)
    tl.store(out + at, tl.program_id(0), at < tl.load(starts + owner + 1))


def test_where_no_condition_does_the_contents_are_assumed():
    starts = np.int32([0, 0, 100, 150])
    result = warpcheck.verify(ragged, floats(150), starts, np.int32([0, 0, 2, 1]), grid=4)
    assert result and "`owners` holds what it does in this launch" in str(result)
    assert not warpcheck.verify(ragged, floats(150), starts, np.int32([0, 1, 2, 1]), grid=4)


@triton.jit
def double(x, p, BY: tl.constexpr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    if p > 0.5:
        value = tl.load(x + at + BY)
        # The next line is not that of the load.
        tl.store(x + at, value * 2)


def test_spare_threads_and_branches_not_taken_raise_no_alarm():
    warpcheck.verify(double, floats(257), 1.0, BY=0, grid=4).assert_holds()
    warpcheck.verify(double, floats(257), 0.0, BY=1, grid=4).assert_holds()
    (race,) = warpcheck.verify(double, floats(257), 1.0, BY=1, grid=4).findings
    (read,) = (site for site in race.locations if "reads" in site.label)
    assert "tl.load" in linecache.getline(read.file, read.line)


@triton.jit
def noise(out):
    at = tl.arange(0, 128)
    tl.store(out, tl.sum(tl.sin(tl.randn(7, at))))


def test_library_functions_and_reductions_leave_no_finding():
    result = warpcheck.verify(noise, floats(1), grid=1)
    assert result and not result.findings


@triton.jit
def negate(x, out):
    tl.store(out + tl.arange(0, 8), -tl.load(x + tl.arange(0, 8)))


def test_spare_threads_raise_no_alarm_where_an_output_is_an_input():
    x = floats(9)
    warpcheck.verify(negate, x, x, grid=1).assert_holds()
    assert warpcheck.verify(negate, x[1:], x, grid=1).verdict == "violated"
