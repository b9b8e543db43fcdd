"""Quantisers on real tensors, below PyTorch's dispatcher."""

import torch
from torch import Tensor

from gemmsmith import Context, Quantizer, QuantizerProblem, up_to
from gemmsmith._records import Granularity
from gemmsmith.torch import _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import type_of

_scale_shape = remembered(4096)(_shapes.scales)


@remembered(MOST_HANDLES)
def _quantizer(
    device: int,
    most_rows: int,
    k: int,
    x: torch.dtype,
    q: torch.dtype,
    granularity: Granularity,
    given_scale: bool,
) -> Quantizer:
    problem = QuantizerProblem(
        m=up_to(most_rows),
        k=k,
        x=type_of("x", x),
        q=type_of("dtype", q),
        granularity=granularity,
        given_scale=given_scale,
    )
    return compiled(Context.compile_quantizer, device, problem, options(device, False))


def _quantize_into(
    x: Tensor, scale: Tensor, dtype: torch.dtype, granularity: Granularity, given_scale: bool
) -> Tensor:
    shape, device = x.shape, device_of(x)
    bound = row_bound(shape[:-1].numel())
    quantizer = _quantizer(device, bound, shape[-1], x.dtype, dtype, granularity, given_scale)
    q = x.new_empty(*shape, dtype=dtype)
    launch(quantizer.launch, device, quantizer.workspace_bytes, x.contiguous(), q, scale)
    return q


def quantize(x: Tensor, granularity: Granularity, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    # With no elements, nothing writes the scales.
    allocate = x.new_empty if x.numel() else x.new_ones
    scale = allocate(_scale_shape(x.shape, granularity), dtype=torch.float32)
    return _quantize_into(x, scale, dtype, granularity, False), scale


def quantize_with(x: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    _scale_shape(x.shape, "tensor")
    return _quantize_into(x, scale, dtype, "tensor", True)
