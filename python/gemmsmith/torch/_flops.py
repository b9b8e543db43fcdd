"""What `FlopCounterMode` counts for our operators, from their tensors' shapes.

As for PyTorch's own, that is the products alone, with two operations for each.
"""

import math
from collections.abc import Sequence
from typing import Any

from torch import Size


def layer(a: Size, b: Size, *_: Any, out_shape: Size) -> int:
    return 2 * math.prod(a) * b[-2]


def packed(a: Size, b: Size, *args: Any, out_shape: Size) -> int:
    """The last two arguments are n and k."""
    n: int = args[-2]
    return 2 * math.prod(a) * n


def bmm(a: Size, b: Size, *_: Size, out_shape: Size | None) -> int:
    return 2 * math.prod(a) * b[-1]


def grouped(a: Size, b: Size, *_: Any, out_shape: Size) -> int:
    return 2 * a[-2] * a[-1] * b[-1]


def _patches(x: Size, weight: Size, y: Size, transposed: bool) -> int:
    return 2 * x[0] * math.prod((x if transposed else y)[2:]) * math.prod(weight)


def conv(
    x: Size, weight: Size, bias: Size | None, transposed: bool, *_: Any, out_shape: Size
) -> int:
    return _patches(x, weight, out_shape, transposed)


def conv_backward(
    dy: Size, x: Size, weight: Size, transposed: bool, wanted: Sequence[bool], *, out_shape: Any
) -> int:
    return sum(wanted[:2]) * _patches(x, weight, dy, transposed)
