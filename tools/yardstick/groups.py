"""Groups of unequal sizes, beside cuBLAS's grouped call.

That call reads its sizes from the host's memory and cannot be captured. So neither side is, and
each turn is queued while the GPU waits, which leaves the host's time out.
"""

import ctypes
import functools
import random
from collections.abc import Iterable, Iterator

import adapter
import problems
import torch
from peers import CUDA_TYPE, ptr
from race import Call, Inputs, Trial, measure
from results import OURS, Row

import gemmsmith as gs

# The number of groups, and the sides from which each draws its m, n and k.
CASES = [(64, range(32, 257, 16)), (16, range(512, 2049, 128))]

Sizes = list[tuple[int, int, int]]


def trial_of(label: str, sizes: Sizes) -> Trial:
    def make_inputs() -> Inputs:
        return Inputs(
            a=[problems.random((m, k), "bf16") for m, _, k in sizes],
            b=[problems.random((n, k), "bf16") for _, n, k in sizes],
        )

    def refresh(t: Inputs) -> None:
        for x in t.a + t.b:
            x.normal_()

    def reference(t: Inputs) -> list[torch.Tensor]:
        return [a.double() @ b.double().T for a, b in zip(t.a, t.b, strict=True)]

    work = (
        sum(2 * m * n * k for m, n, k in sizes),
        sum(2 * (m * k + n * k + m * n) for m, n, k in sizes),
    )
    return Trial(label, "bf16", work, make_inputs, refresh, reference, in_graph=False)


def outputs(t: Inputs) -> tuple[torch.Tensor, ...]:
    return tuple(a.new_empty(len(a), len(b)) for a, b in zip(t.a, t.b, strict=True))


def cublas_grouped(sizes: Sizes, t: Inputs) -> Call:
    def ints(values: Iterable[int]) -> ctypes.Array[ctypes.c_int]:
        return (ctypes.c_int * len(sizes))(*values)

    gemm, d, count = (
        ctypes.CDLL("libcublas.so.13").cublasGemmGroupedBatchedEx,
        outputs(t),
        len(sizes),
    )
    m, n, k = map(ints, zip(*sizes, strict=True))
    ones, zeros = ints([1] * count), ints([0] * count)
    alpha, beta = ((ctypes.c_float * count)(*[value] * count) for value in (1, 0))
    tables = [adapter.address_table(matrices) for matrices in (t.a, t.b, d)]
    bf16, compute_f32 = CUDA_TYPE[torch.bfloat16], 68

    def call() -> tuple[torch.Tensor, ...]:
        handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
        a, b, out = ((ptr(x), bf16, stride) for x, stride in zip(tables, (k, k, n), strict=True))
        status = gemm(
            handle, ones, zeros, n, m, k, alpha, *b, *a, beta, *out, count, ones, compute_f32
        )
        assert status == 0, f"cuBLAS status {status}"
        return d

    return call


def our_groups(sizes: Sizes, sides: range, t: Inputs) -> Call:
    d, most = outputs(t), sides[-1]
    # A Group: its sizes, the addresses of A, B, C and D, and zeros for its other seven fields.
    records = [
        [*size, a.data_ptr(), b.data_ptr(), 0, out.data_ptr(), *[0] * 7]
        for size, a, b, out in zip(sizes, t.a, t.b, d, strict=True)
    ]
    table = torch.tensor(records, device="cuda")
    problem = gs.Problem(m=most, n=most, k=most, form="groups", batch=len(sizes))
    gemm = adapter.compiled(problem, static_weights=False)
    return adapter.launcher(gemm, {"groups": table}, d, m=most, expected_m=(sides[0] + most) // 2)


def groups() -> Iterator[Row]:
    for count, sides in CASES:
        side = functools.partial(random.Random(count).choice, sides)
        sizes = [(side(), side(), side()) for _ in range(count)]
        yield measure(
            trial_of(f"{count} groups, sides {sides[0]} to {sides[-1]}", sizes),
            {"cublas": functools.partial(cublas_grouped, sizes)},
            {OURS: functools.partial(our_groups, sizes, sides)},
        )
