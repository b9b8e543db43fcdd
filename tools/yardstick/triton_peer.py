"""The peers' Triton kernels."""

# Triton gives annotations a meaning of its own.
# ruff: noqa: ANN001, ANN201
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl


@triton.jit
def scale_rows(d, scale_a, scale_b, N, BLOCK: tl.constexpr):
    row, cols = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at, inside = d + row * N + cols, cols < N
    tl.store(
        at, tl.load(at, inside) * tl.load(scale_a + row) * tl.load(scale_b + cols, inside), inside
    )


@triton.jit
def persistent_matmul(
    a, b, d, scale_a, scale_b, M, N, K, SCALED: tl.constexpr, BK: tl.constexpr, SMS: tl.constexpr
):
    tiles_n = N // 256
    for tile in tl.range(tl.program_id(0), (M // 128) * tiles_n, SMS, flatten=True):
        band, rest = tile // (8 * tiles_n), tile % (8 * tiles_n)
        row, col = (band * 8 + rest % 8) * 128, (rest // 8) * 256
        total = tl.zeros((128, 256), tl.float32)
        for step in range(K // BK):
            total = tl.dot(a.load([row, step * BK]), b.load([col, step * BK]).T, total)
        if SCALED:
            total *= tl.load(scale_a) * tl.load(scale_b)
        d.store([row, col], total.to(d.dtype))
