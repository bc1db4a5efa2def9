"""Persistent, grouped and warp-specialised kernels, each beside versions with one slip."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
import warpcheck
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier
from warpcheck import _triton


@triton.jit
def tile_of(number, across, SLIP: tl.constexpr):
    first = number // (4 * across) * 4
    height = 4 if SLIP == "height" else min(across - first, 4)
    column = number % (4 * across) // height
    if SLIP == "column":
        column = tl.where(number == 77, column ^ 1, column)
    return first + number % height, column


@triton.jit
def flattened(a, b, c, N, K, SLIP: tl.constexpr):
    at, across, done = tl.arange(0, 32), N // 32, tl.program_id(0) - 7
    for tile in tl.range(tl.program_id(0), across * across, 7, flatten=True):
        row, column = tile_of(tile, across, SLIP)
        total = tl.zeros([32, 32], tl.float32)
        for step in range(K // 32):
            inner = step * 32 + at
            left = tl.load(a + (row * 32 + at[:, None]) * K + inner[None, :])
            right = tl.load(b + inner[:, None] * N + column * 32 + at[None, :])
            total = tl.dot(left, right, total)
        done += 7
        row, column = tile_of(done, across, SLIP)
        tl.store(c + (row * 32 + at[:, None]) * N + column * 32 + at[None, :], total.to(tl.float16))


@pytest.mark.parametrize(
    ("slip", "kind"), [("", ""), ("height", "out-of-bounds"), ("column", "race")]
)
def test_a_flattened_product_with_grouped_tiles(slip, kind):
    a, b, c = (np.empty(shape, np.float16) for shape in ((320, 96), (96, 320), (320, 320)))
    result = warpcheck.verify(flattened, a, b, c, 320, 96, slip, grid=7)
    assert result.verdict == ("violated" if slip else "holds"), result
    assert not slip or kind in {finding.kind for finding in result.findings if finding.confirmed}


@triton.jit
def scrambled_boxes(out, ROWS: tl.constexpr, STEP: tl.constexpr):
    tiles = tl.make_tensor_descriptor(out, [ROWS, 64], [64, 1], [8, 32])
    for tile in range(tl.program_id(0), 64, 5):
        place = tile
        for _ in tl.static_range(4):
            place = ((place ^ place >> 3) * 13 + 1) % 64
        tiles.store([place // 2 * STEP, place % 2 * 32], tl.full([8, 32], 1, tl.float32) * tile)


def test_boxes_of_a_map_that_is_built_on_the_device():
    def verify(step, timeout):
        out = np.empty((250, 64), np.float32)
        return warpcheck.verify(scrambled_boxes, out, 250, step, grid=5, arch=90, timeout=timeout)

    verify(8, 60).assert_holds()
    assert verify(7, 2).verdict != "holds"


@triton.jit
def fill_groups(pointers, sizes, GROUPS: tl.constexpr):
    tile, start = tl.program_id(0), 0
    for group in range(GROUPS):
        out = tl.load(pointers + group).to(tl.pointer_type(tl.float32))
        end = start + tl.load(sizes + group) // 128
        while tile < end:
            tl.store(out + (tile - start) * 128 + tl.arange(0, 128), tile)
            tile += 3
        start = end


def test_a_table_of_pointers_must_not_repeat_one():
    def verify(*pointers):
        sizes = np.array([1024, 256, 512], np.int32)
        return warpcheck.verify(fill_groups, np.array(pointers) << 20, sizes, 3, grid=3)

    verify(1, 2, 3).assert_holds()
    assert "occurs again" in str(verify(1, 2, 1)) and not verify(1, 2, 1)


@gluon.jit
def consume(tile, full, empty, out, start, count, SLIP: gl.constexpr):
    at = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    for step in range(count):
        mbarrier.wait(full, step & 1)
        if SLIP == "early":
            mbarrier.arrive(empty, count=1)
        gl.store(out + start + step * 128 + at, tile.load(at.type.layout))
        if SLIP != "early":
            mbarrier.arrive(empty, count=1)


@gluon.jit
def produce(tile, full, empty, x, count):
    at = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    for step in range(count):
        mbarrier.wait(empty, step & 1 ^ 1)
        tile.store(gl.load(x + gl.program_id(0) * 384 + step * 128 + at))
        mbarrier.arrive(full, count=1)


@gluon.jit
def relay(x, out, starts, count, SLIP: gl.constexpr):
    tile = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    full = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(full, count=1)
    mbarrier.init(empty, count=1)
    start = gl.load(starts + gl.program_id(0))
    gl.warp_specialize(
        [
            (produce, (tile, full, empty, x, count)),
            (consume, (tile, full, empty, out, start, count, SLIP)),
        ],
        [4],
        [48],
    )


def verify_relay(starts=(384, 0), slip=""):
    x, out = np.empty(768, np.float32), np.empty(768, np.float32)
    return warpcheck.verify(relay, x, out, np.array(starts, np.int32), 3, slip, grid=2, arch=90)


def test_a_partition_gets_what_it_captures():
    result = verify_relay()
    result.assert_holds()
    assert not any("indices" in text for text in result.kernels[0].not_checked)
    for faulty in (verify_relay((256, 0)), verify_relay((385, 0)), verify_relay(slip="early")):
        assert faulty.verdict == "violated", faulty


def test_what_a_worker_is_told_is_not_taken_on_trust(monkeypatch):
    renamed = _triton._renamed

    def overwrite_the_capture(ptx, *rest):
        store = re.search(r"st\.shared\S*\s+\[global_smem(\+\d+)?\], %r\d+;", ptx)
        half = f"st.shared.b16 [global_smem{store[1] or ''}], 0;"
        return renamed(ptx.replace(store[0], store[0] + half), *rest)

    monkeypatch.setattr(_triton, "_renamed", overwrite_the_capture)
    assert "what one warp tells another" in str(verify_relay())


@triton.jit
def specialised_product(a, b, c, N, K):
    left = tl.make_tensor_descriptor(a, [N, K], [K, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [128, 64])
    out = tl.make_tensor_descriptor(c, [N, N], [N, 1], [128, 128])
    across = N // 128
    for tile in tl.range(tl.program_id(0), across * across, 3, warp_specialize=True):
        row, column = tile // across * 128, tile % across * 128
        total = tl.zeros([128, 128], tl.float32)
        for step in range(K // 64):
            total = tl.dot(left.load([row, step * 64]), right.load([column, step * 64]).T, total)
        out.store([row, column], total.to(tl.float16))


def test_partitions_that_the_compiler_makes_need_their_waits(monkeypatch):
    a, b, c = (np.empty((256, columns), np.float16) for columns in (128, 128, 256))
    warpcheck.verify(specialised_product, a, b, c, 256, 128, grid=3, arch=90).assert_holds()
    renamed = _triton._renamed

    def cut_the_first_wait(ptx, *rest):
        return renamed(re.sub(r"cp\.async\.bulk\.wait_group\s+0;", "", ptx, count=1), *rest)

    monkeypatch.setattr(_triton, "_renamed", cut_the_first_wait)
    result = warpcheck.verify(specialised_product, a, b, c, 256, 128, grid=3, arch=90)
    assert result.verdict == "violated", result
