"""`bmm` on real tensors, below PyTorch's dispatcher. It also gives the gradients of weights."""

import dataclasses

import torch
from torch import Tensor

from gemmsmith import Context, Error, Gemm, Layout, Problem, Range, Schedule, Tile
from gemmsmith.torch import _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, Ration, compiled, give_way
from gemmsmith.torch._products import allows_tf32
from gemmsmith.torch._settings import remembered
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
    sizes: tuple[int, int, int, int],
    layouts: tuple[Layout, Layout],
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype],
    tf32: bool,
) -> Gemm | None:
    batch, m, n, k = sizes
    a, b, d = dtypes
    problem = Problem(
        m=m,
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
    )
    how = options(device, False)
    gemm = _ration(max(device, -1)).compiled(Context.compile, device, problem, how)
    if gemm or (a in FLOATS and b is a):
        return gemm
    # PyTorch has no such product of 8-bit types.
    if device >= 0:
        how = dataclasses.replace(how, schedule=_ONE_FOR_ALL_SHAPES)
        problem = dataclasses.replace(problem, m=Range(m, max(m, _LARGE_SIDE)))
    return compiled(Context.compile, device, problem, how)


def _multiply(a: Tensor, b: Tensor) -> Tensor | None:
    (batch, m, k), n, device = a.shape, b.shape[2], device_of(a)
    a, a_layout = as_it_lies(a)
    b, b_layout = as_it_lies(b.mT)
    dtypes = (a.dtype, b.dtype, _shapes.product(a.dtype, b.dtype)[0])
    gemm = _batch(device, (batch, m, n, k), (a_layout, b_layout), dtypes, allows_tf32(a))
    if not gemm:
        return None
    d = a.new_empty(batch, m, n, dtype=dtypes[2])
    launch(gemm.launch, device, gemm.workspace_bytes, a, b, d)
    return d


def bmm(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() != 3 or b.dim() != 3 or (len(a), a.shape[2]) != b.shape[:2]:
        raise Error(
            f"a is {list(a.shape)} and b is {list(b.shape)}. They must be [batch, m, k] and "
            "[batch, k, n]."
        )
    d = None
    try:
        d = _multiply(a, b)
    except Error as error:
        if not are_alike(a, b):
            raise
        give_way(error)
    return torch.bmm(a, b) if d is None else d
