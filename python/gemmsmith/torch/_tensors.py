"""PyTorch's types and strides in the library's words."""

import math

import torch
from torch import Tensor

from gemmsmith import Error, Layout
from gemmsmith._records import PACKED, Type

#: The types that PyTorch's own layers and gemmsmith both take.
FLOATS = (torch.float32, torch.bfloat16, torch.float16)

_TYPES: dict[torch.dtype, Type] = {
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.float8_e4m3fnuz: "e4m3fnuz",
    torch.int8: "int8",
    torch.int32: "int32",
}
DTYPES = {name: dtype for dtype, name in _TYPES.items()}


def type_of(name: str, dtype: torch.dtype, tf32: bool = False) -> Type:
    if dtype not in _TYPES:
        raise Error(f"{name} is {dtype}. Use one of {', '.join(map(str, _TYPES))}.")
    return "tf32" if tf32 and dtype is torch.float32 else _TYPES[dtype]


def are_alike(x: Tensor, *others: Tensor | None) -> bool:
    """Whether all have one type of `FLOATS`, and lie on one device that may have a target."""
    dtype, device = x.dtype, x.device
    for other in others:
        if other is not None and (other.dtype != dtype or other.device != device):
            return False
    return dtype in FLOATS and (x.is_cuda or x.is_cpu)


def has_even_rows(x: Tensor) -> bool:
    shape, strides = x.shape, x.stride()
    return all(strides[i - 1] == shape[i] * strides[i] for i in range(1, len(shape) - 1))


def as_matrix(x: Tensor) -> Tensor:
    # The tensors of `is_grads_batched` have no `flatten`, and empty ones take no -1.
    *rows, columns = x.shape
    return x if len(rows) == 1 else x.reshape(math.prod(rows), columns)


def layout_of_rows(x: Tensor) -> Layout | None:
    """That of x [..., columns] as a matrix, if its rows are whole and evenly spaced.

    A single row keeps its stride, so that a view has the same layout at every M.
    """
    shape, strides = x.shape, x.stride()
    if len(shape) > 1 and strides[-1] == 1 and strides[-2] > shape[-1] and has_even_rows(x):
        return Layout(False, strides[-2])
    return PACKED if x.is_contiguous() else None


def as_it_lies(x: Tensor) -> tuple[Tensor, Layout]:
    """A matrix or a stack of them, copied only if no layout describes it."""
    if x.is_contiguous():
        return x, PACKED
    *outer, row_stride, column_stride = x.stride()
    rows, columns = x.shape[-2:]
    for transposed, lines, stride, length, step in (
        (False, rows, row_stride, columns, column_stride),
        (True, columns, column_stride, rows, row_stride),
    ):
        if lines == 1:
            stride = length
        if (step == 1 or length == 1) and stride >= length:
            apart = outer[0] if outer and len(x) > 1 and outer[0] != lines * stride else None
            return x, Layout(transposed, 0 if stride == length else stride, apart)
    return x.contiguous(), PACKED
