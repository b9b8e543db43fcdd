"""The types and shapes of results, for sizes that may be symbolic.

The library takes only numbers, and reading a symbolic size would add a guard to the graph. So it is
asked about the same problem at another size, and its answer is scaled.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch

from gemmsmith import ConvProblem, Error, NamedOperand, Problem, QuantizerProblem, tensors
from gemmsmith._records import Granularity, Scaling
from gemmsmith.torch._tensors import DTYPES, type_of

# A multiple of every block's side.
_SIDE = 4096


@lru_cache(1024)
def product(
    a: torch.dtype,
    b: torch.dtype,
    scaling: Scaling = "none",
    bias: bool = False,
    epilogue: str = "",
    names: str = "",
    d_scaling: Granularity = "none",
) -> tuple[torch.dtype, int]:
    """The result's usual type, and how many rows of B give one of its columns."""
    problem = Problem(
        m=1,
        n=_SIDE,
        k=_SIDE,
        a=type_of("a", a),
        b=type_of("b", b),
        scaling=scaling,
        bias="f32" if bias else None,
        epilogue=epilogue,
        operands=tuple(map(NamedOperand, names.split())),
        d_scaling=d_scaling,
    )
    d = tensors(problem)["d"]
    return DTYPES[d.type], _SIDE // d.shape[-1]


@lru_cache(16)
def _block(granularity: Granularity) -> tuple[int, ...]:
    """The rows, and then the columns, that a scale covers. Left out where it covers them all."""
    scale = tensors(QuantizerProblem(m=_SIDE, k=_SIDE, granularity=granularity))["scale"]
    return tuple(_SIDE // count for count in scale.shape if count > 1)


def scales(x: Sequence[int], granularity: Granularity) -> tuple[int, ...]:
    """The shape of the scales of a tensor of shape `x`, as PyTorch holds them."""
    block = _block(granularity)
    if not x or (block and block[0] > 1 and len(x) != 2):
        raise Error(f"x is {list(x)}. It must be [..., k], and [m, k] for block_128x128.")
    if not block:
        return ()
    *rows, k = x
    if block[0] > 1:
        rows = [(rows[0] + block[0] - 1) // block[0]]
    return *rows, (k + block[1] - 1) // block[1] if block[1:] else 1


@lru_cache(1024)
def _patch(kernel: int, transposed: bool) -> tuple[int, int]:
    """Along one axis: the positions of x that one use of the kernel reads, and those of y."""
    size = 1 if transposed else kernel
    problem = ConvProblem(
        in_channels=1, out_channels=1, size=(size,), kernel=(kernel,), transposed=transposed
    )
    return size, tensors(problem)["y"].shape[-1]


def convolved(size: int, kernel: int, transposed: bool) -> int:
    """A size of y. A layer has already tied its kernel to its stride, so that is never symbolic."""
    read, written = _patch(int(kernel), transposed)
    return size // read * written
