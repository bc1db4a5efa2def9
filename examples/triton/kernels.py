"""Five Triton kernels that `warpcheck.verify` proves, for sm_80 and sm_90."""

import triton
import triton.language as tl


@triton.jit
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=column < columns)


@triton.jit
def layer_norm(x, gain, bias, out, means, columns, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x += row * columns
    out += row * columns
    sums = tl.zeros([BLOCK], tl.float32)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        part = tl.load(x + column, mask=column < columns, other=0.0)
        sums += part
        squares += part * part
    mean = tl.sum(sums, axis=0) / columns
    scale = tl.rsqrt(tl.sum(squares, axis=0) / columns - mean * mean + epsilon)
    tl.store(means + row, mean)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        inside = column < columns
        normal = (tl.load(x + column, mask=inside) - mean) * scale
        result = normal * tl.load(gain + column, mask=inside) + tl.load(bias + column, mask=inside)
        tl.store(out + column, result, mask=inside)


@triton.jit
def matrix_product(
    a, b, out, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for step in range(tl.cdiv(k, DEPTH)):
        inner = step * DEPTH + tl.arange(0, DEPTH)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + row * k + across, mask=(row < m) & (across < k), other=0.0)
        right = tl.load(b + down * n + column, mask=(down < k) & (column < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + column, total.to(tl.float16), mask=(row < m) & (column < n))


@triton.jit
def attention(
    q, k, v, out, length, scale, QUERIES: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr
):
    head = tl.program_id(1) * length * WIDTH
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    feature = tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + head + query * WIDTH + feature, mask=query < length, other=0.0)
    peak = tl.full([QUERIES], -float("inf"), tl.float32)
    mass = tl.zeros([QUERIES], tl.float32)
    total = tl.zeros([QUERIES, WIDTH], tl.float32)
    for start in range(0, length, KEYS):
        key = start + tl.arange(0, KEYS)
        at = head + key[:, None] * WIDTH + feature
        keys = tl.load(k + at, mask=key[:, None] < length, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(key[None, :] < length, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - higher[:, None])
        fade = tl.exp(peak - higher)
        values = tl.load(v + at, mask=key[:, None] < length, other=0.0)
        total = tl.dot(weights.to(tl.float16), values, total * fade[:, None])
        mass = mass * fade + tl.sum(weights, axis=1)
        peak = higher
    result = (total / mass[:, None]).to(tl.float16)
    tl.store(out + head + query * WIDTH + feature, result, mask=query < length)
