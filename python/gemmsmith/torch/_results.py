"""Results that go into a tensor of the caller's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gemmsmith import Error, Layout
from gemmsmith._records import PACKED


def check(out: Tensor, shape: Sequence[int], dtype: torch.dtype, like: Tensor) -> None:
    if out.shape != shape or out.dtype is not dtype or out.device != like.device:
        raise Error(
            f"out is {out.dtype} {list(out.shape)} on {out.device}, but the result is {dtype} "
            f"{list(shape)} on {like.device}. Pass such a tensor."
        )


def place(out: Tensor, layout: Layout | None) -> tuple[Tensor, Layout]:
    """What a launch writes: `out` itself, or a packed copy if it has no layout."""
    if layout and layout.batch_stride != 0:
        return out, layout
    if any(size > 1 and not stride for size, stride in zip(out.shape, out.stride(), strict=True)):
        raise Error(f"out has the strides {list(out.stride())}. Pass one whose elements lie apart.")
    return out.contiguous(), PACKED


def finish(out: Tensor, written: Tensor) -> Tensor:
    """Returns `out`, once the tensor that `place` chose has been written."""
    if written is not out:
        return out.copy_(written)
    # So autograd notices if it had saved the old values.
    torch._C._increment_version((out,))
    return out
