"""`bmm` on real tensors, below PyTorch's dispatcher. It also gives the gradients of weights."""

import dataclasses

import torch
from torch import Tensor

from gemmsmith import Context, Error, Gemm, Layout, Problem, Range, Schedule, Tile
from gemmsmith._records import PACKED
from gemmsmith.torch import _results, _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, Ration, compiled, give_way
from gemmsmith.torch._products import allows_tf32
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import FLOATS, are_alike, as_it_lies, type_of

_MOST_KERNELS = 256
# On a GPU, a batch whose sides are all below this has them compiled in.
_LARGE_SIDE = 257
_ONE_FOR_ALL_SHAPES = Schedule(tile=Tile(128, 128, 128), cluster=1, split_k=1, persistent=True)


@remembered(64)
def _ration(device: int) -> Ration:
    return Ration(_MOST_KERNELS)


@remembered(MOST_HANDLES)
def _batch(
    device: int,
    sizes: tuple[int, tuple[int, int], int, int],
    layouts: tuple[Layout, Layout, Layout],
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype],
    tf32: bool,
) -> Gemm | None:
    batch, (least, most), n, k = sizes
    a, b, d = dtypes
    problem = Problem(
        m=Range(least, most),
        n=n,
        k=k,
        a=type_of("a", a, tf32),
        b=type_of("b", b, tf32),
        d=type_of("d", d),
        # A small batch has its K compiled in. A weight's gradient, whose K counts tokens, must not.
        form="dense" if batch == 1 else "strided",
        batch=batch,
        a_layout=layouts[0],
        b_layout=layouts[1],
        d_layout=layouts[2],
    )
    how = options(device, False)
    gemm = _ration(max(device, -1)).compiled(Context.compile, device, problem, how)
    if gemm or (a in FLOATS and b is a):
        return gemm
    # PyTorch has no such product of 8-bit types.
    if device >= 0:
        how = dataclasses.replace(how, schedule=_ONE_FOR_ALL_SHAPES)
        if least == most:
            problem = dataclasses.replace(problem, m=Range(least, max(most, _LARGE_SIDE)))
    return compiled(Context.compile, device, problem, how)


def _layout_at_every_m(x: Tensor) -> Layout | None:
    """That of a stack of whole rows. Unlike `as_it_lies`, it keeps the stride of a single row."""
    (batch, rows, columns), (apart, stride, step) = x.shape, x.stride()
    if step != 1 or stride < columns:
        return None
    follow = batch == 1 or apart == max(rows, 1) * stride
    return Layout(False, 0 if stride == columns else stride, None if follow else apart)


def _most_rows(m: int, n: int, of_a: Layout, of_d: Layout) -> int:
    """The top of the range of M. A view of a tensor's first rows leaves room for only so many."""
    most, stride = row_bound(m), of_d.stride or n
    if of_a.transposed and of_a.stride:
        most = min(most, of_a.stride)
    if of_d.batch_stride and 0 < stride <= of_d.batch_stride:
        most = min(most, of_d.batch_stride // stride)
    return max(m, most)


def _multiply(a: Tensor, b: Tensor, out: Tensor | None) -> Tensor | None:
    (batch, m, k), n, device = a.shape, b.shape[2], device_of(a)
    dtype = _shapes.product(a.dtype, b.dtype)[0]
    b, of_b = as_it_lies(b.mT)
    if out is None:
        a, of_a = as_it_lies(a)
        d, of_d, rows = a.new_empty(batch, m, n, dtype=dtype), PACKED, (m, m)
    else:
        _results.check(out, (batch, m, n), dtype, a)
        a, of_a = (a, found) if (found := _layout_at_every_m(a)) else as_it_lies(a)
        d, of_d = _results.place(out, _layout_at_every_m(out))
        rows = 0, _most_rows(m, n, of_a, of_d)
    dtypes = a.dtype, b.dtype, dtype
    gemm = _batch(device, (batch, rows, n, k), (of_a, of_b, of_d), dtypes, allows_tf32(a))
    if not gemm:
        return None
    launch(gemm.launch, device, gemm.workspace_bytes, a, b, d)
    return d if out is None else _results.finish(out, d)


def bmm(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    if a.dim() != 3 or b.dim() != 3 or (len(a), a.shape[2]) != b.shape[:2]:
        raise Error(
            f"a is {list(a.shape)} and b is {list(b.shape)}. They must be [batch, m, k] and "
            "[batch, k, n]."
        )
    d = None
    try:
        d = _multiply(a, b, out)
    except Error as error:
        # PyTorch would resize a wrong `out`, or write over an input.
        if not are_alike(a, b) or (out is not None and error.status == "invalid_argument"):
            raise
        give_way(error)
    return torch.bmm(a, b, out=out) if d is None else d


def bmm_out(a: Tensor, b: Tensor, out: Tensor) -> None:
    bmm(a, b, out)
