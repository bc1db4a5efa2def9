"""Kernels for which Triton emits code that needs a rule of its own."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
import warpcheck
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor
from warpcheck import _arrays, _triton

PRODUCT = {"SIZE": 512, "TILE": 128, "DEPTH": 64, "grid": (4, 4), "arch": 90}


@triton.jit
def row_argmax(rows, out, columns, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row, tl.argmax(tl.load(rows + row * columns + column, column < columns), 0))


@triton.jit
def widening_product(left, right, out, SIZE: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, SIZE, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        widened = tl.load(left + row * SIZE + inner[None, :]).to(tl.float16)
        total += tl.dot(widened, tl.load(right + inner[:, None] * SIZE + column))
    tl.store(out + row * SIZE + column, total)


@triton.jit
def mapped_product(left, right, out, SIZE: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    left_map = tl.make_tensor_descriptor(left, [SIZE, SIZE], [SIZE, 1], [TILE, DEPTH])
    right_map = tl.make_tensor_descriptor(right, [SIZE, SIZE], [SIZE, 1], [TILE, DEPTH])
    out_map = tl.make_tensor_descriptor(out, [SIZE, SIZE], [SIZE, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, SIZE, DEPTH):
        total = tl.dot(left_map.load([row, start]), right_map.load([column, start]).T, total)
    out_map.store([row, column], total.to(tl.float16))


@triton.jit
def copy_tiles(source, target, STEP: tl.constexpr):
    row = tl.program_id(0) * STEP
    target.store([row, 0], source.load([row, 0]))


def arrays(*elements):
    return [np.empty(512 * 512, element) for element in elements]


def test_replicated_stores_hold_under_a_printed_assumption():
    result = warpcheck.verify(row_argmax, *arrays(np.float32, np.int32), 1000, BLOCK=1024, grid=64)
    result.assert_holds()
    assert "one shared address" in str(result)


def test_a_product_with_an_operand_in_registers_needs_its_waits(monkeypatch):
    operands = arrays(np.int8, np.float16, np.float16)
    warpcheck.verify(widening_product, *operands, **PRODUCT).assert_holds()
    renamed = _triton._renamed

    def cut_the_first_wait(ptx, *rest):
        return renamed(re.sub(r"wgmma\.wait_group[^;]*;", "", ptx, count=1), *rest)

    monkeypatch.setattr(_triton, "_renamed", cut_the_first_wait)
    assert warpcheck.verify(widening_product, *operands, **PRODUCT).verdict == "violated"


def test_tensor_maps_built_on_the_device_hold():
    operands = arrays(np.float16, np.float16, np.float16)
    warpcheck.verify(mapped_product, *operands, **PRODUCT).assert_holds()


def test_a_descriptor_from_the_host_gives_its_box():
    tensors = [np.empty((256, 128), np.float16) for _ in range(2)]
    layouts = map(_arrays.Array.of, tensors)
    maps = [TensorDescriptor(layout, [256, 128], [128, 1], [32, 128]) for layout in layouts]
    apart = warpcheck.verify(copy_tiles, *maps, STEP=32, grid=8, arch=90)
    apart.assert_holds()
    assert "64 x 32 elements" in str(apart)
    assert warpcheck.verify(copy_tiles, *maps, STEP=16, grid=8, arch=90).verdict != "holds"


@triton.jit
def maxima_of_a_product(tiles, out, STEP: tl.constexpr):
    tile = tiles.load([tl.program_id(0) * 128, 0])
    maxima = tl.argmax(tl.dot(tile, tile.T), 1)
    tl.store(out + tl.program_id(0) * STEP + tl.arange(0, 128), maxima)


def test_the_thread_that_issues_copies_stores_a_replica_like_the_others():
    tensor, out = np.empty((256, 64), np.float16), np.empty(256, np.int32)
    tiles = TensorDescriptor(_arrays.Array.of(tensor), [256, 64], [64, 1], [128, 64])
    warpcheck.verify(maxima_of_a_product, tiles, out, 128, grid=2, arch=90).assert_holds()
    assert not warpcheck.verify(maxima_of_a_product, tiles, out, 127, grid=2, arch=90, timeout=2)


@triton.jit
def embed_and_sum(table, ids, out, ROWS: tl.constexpr):
    row, column = tl.program_id(0) * 4 + tl.arange(0, 4), tl.arange(0, 256)
    chosen = tl.load(ids + row)
    tl.device_assert((chosen >= 0) & (chosen < ROWS))
    tl.store(out + row, tl.sum(tl.load(table + chosen[:, None] * 256 + column[None, :]), 1))


def test_a_device_assert_is_checked_against_the_indices_and_replicas_are_proved():
    table, out = np.empty((100, 256), np.float32), np.empty(64, np.float32)

    def verify(ids):
        return warpcheck.verify(embed_and_sum, table, ids, out, 100, grid=16, debug=True)

    result = verify(np.arange(64))
    result.assert_holds()
    assert not any("one value" in text for text in result.kernels[0].assumptions)
    assert "assertion" in {finding.kind for finding in verify(np.arange(40, 104)).findings}


@gluon.jit
def scatter_in_shared(values, places, out):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = gl.arange(0, 128, layout)
    tile = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    tile.store(gl.zeros([128], gl.float32, layout))
    tile.scatter(gl.load(values + at), gl.load(places + at), 0)
    gl.store(out + at, tile.load(layout))


def test_threads_that_data_brings_to_one_shared_address_are_no_replicas():
    values, out = np.empty(128, np.float32), np.empty(128, np.float32)
    places = np.arange(128, dtype=np.int32) // 2
    assert not warpcheck.verify(scatter_in_shared, values, places, out, grid=1)


@triton.jit
def flagged_rows(rows, keep, out, COLUMNS: tl.constexpr):
    row = tl.program_id(0)
    if tl.load(keep + row) == 0:
        return
    tl.store(out + row, tl.sum(tl.load(rows + row * COLUMNS + tl.arange(0, 128))))


def test_a_flag_does_not_excuse_an_index():
    keep, out = np.ones(8, np.float32), np.empty(8, np.float32)

    def verify(columns):
        rows = np.empty((8, columns), np.float32)
        return warpcheck.verify(flagged_rows, rows, keep, out, columns, grid=8)

    assert verify(100).verdict == "violated"
    assert verify(128) and not any("indices" in it for it in verify(128).kernels[0].not_checked)


@triton.jit
def add_centred(rows, sums, locks, FAULT: tl.constexpr):
    lane, group = tl.arange(0, 1024), tl.program_id(0) % 4
    row = tl.load(rows + tl.program_id(0) * 1024 + lane)
    row -= tl.sum(row)
    if FAULT == "early read":
        count = tl.load(locks + 4 + group)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    if FAULT != "early read":
        count = tl.load(locks + 4 + group)
    if count == 0:
        tl.atomic_xchg(locks + 4 + group, 1)
    else:
        row += tl.load(sums + group * 1024 + lane)
    if FAULT == "early release":
        tl.atomic_xchg(locks + group, 0)
    tl.store(sums + group * 1024 + lane, row)
    tl.debug_barrier()
    if FAULT != "early release":
        tl.atomic_xchg(locks + group, 0)


@pytest.mark.parametrize("fault", ["", "early read", "early release"])
def test_a_flag_under_a_lock_beside_a_reduction(fault):
    arrays = np.empty((8, 1024), np.float32), np.empty((4, 1024), np.float32), np.zeros(8, np.int32)
    result = warpcheck.verify(add_centred, *arrays, fault, grid=8, timeout=1 if fault else 60)
    assert bool(result) == (not fault), result


@triton.jit
def sum_in_the_last_block(x, parts, count, out, LAST: tl.constexpr):
    block = tl.program_id(0)
    tl.store(parts + block, tl.sum(tl.load(x + block * 1024 + tl.arange(0, 1024))))
    if tl.atomic_add(count, 1) == LAST:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 8))))


def test_the_last_block_sums_the_parts_of_the_others():
    def verify(last, elements=8192, timeout=60):
        x, parts, out = (np.empty(size, np.float32) for size in (elements, 8, 1))
        arrays = x, parts, np.zeros(1, np.int32), out
        return warpcheck.verify(sum_in_the_last_block, *arrays, last, grid=8, timeout=timeout)

    verify(7).assert_holds()
    assert not verify(6, timeout=2)
    assert verify(7, elements=8191).verdict == "violated"


@triton.jit
def in_place_behind_branches(x, first, second, COUNT: tl.constexpr):
    at, head = tl.arange(0, 16), tl.program_id(0)
    if head < first:
        tl.store(x + at, libdevice.log(tl.load(x + at, at < COUNT)), at < COUNT)
    if head < second:
        tl.store(x + 16 + at, 2 * tl.load(x + 16 + at, at < COUNT), at < COUNT)


def test_spare_threads_may_branch_on_their_copies():
    x = np.empty(32, np.float32)
    warpcheck.verify(in_place_behind_branches, x, 2, 3, 4, grid=1).assert_holds()
