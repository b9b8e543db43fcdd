"""Quantisers on real tensors, below PyTorch's dispatcher."""

import torch
from torch import Tensor

from gemmsmith import Context, Layout, Quantizer, QuantizerProblem, up_to
from gemmsmith._records import PACKED, Granularity
from gemmsmith.torch import _results, _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import layout_of_rows, type_of

_scale_shape = remembered(4096)(_shapes.scales)


def as_rows(x: Tensor) -> tuple[Tensor, Layout]:
    """x [..., k], copied only if its rows are not whole and evenly spaced."""
    layout = PACKED if x.is_contiguous() else layout_of_rows(x)
    return (x.contiguous(), PACKED) if layout is None else (x, layout)


def result_rows(x: Tensor, dtype: torch.dtype, out: Tensor | None) -> tuple[Tensor, Layout]:
    """What a launch writes for a result of x's shape. `_results.finish` brings it to `out`."""
    if out is None:
        return x.new_empty(*x.shape, dtype=dtype), PACKED
    _results.check(out, x.shape, dtype, x)
    return _results.place(out, PACKED if out.is_contiguous() else layout_of_rows(out))


def new_scales(x: Tensor, granularity: Granularity) -> Tensor:
    # With no elements, nothing writes them.
    allocate = x.new_empty if x.numel() else x.new_ones
    return allocate(_scale_shape(x.shape, granularity), dtype=torch.float32)


@remembered(MOST_HANDLES)
def _quantizer(
    device: int,
    most_rows: int,
    k: int,
    dtypes: tuple[torch.dtype, torch.dtype],
    layouts: tuple[Layout, Layout],
    granularity: Granularity,
    given_scale: bool,
    power_of_two: bool,
) -> Quantizer:
    problem = QuantizerProblem(
        m=up_to(most_rows),
        k=k,
        x=type_of("x", dtypes[0]),
        q=type_of("dtype", dtypes[1]),
        granularity=granularity,
        given_scale=given_scale,
        power_of_two=power_of_two,
        x_layout=layouts[0],
        q_layout=layouts[1],
    )
    return compiled(Context.compile_quantizer, device, problem, options(device, False))


def _quantize(
    x: Tensor,
    scale: Tensor,
    dtype: torch.dtype,
    out: Tensor | None,
    granularity: Granularity,
    given_scale: bool,
    power_of_two: bool,
) -> Tensor:
    shape, device = x.shape, device_of(x)
    (x, x_layout), (q, q_layout) = as_rows(x), result_rows(x, dtype, out)
    bound = row_bound(shape[:-1].numel())
    dtypes, layouts = (x.dtype, dtype), (x_layout, q_layout)
    quantizer = _quantizer(
        device, bound, shape[-1], dtypes, layouts, granularity, given_scale, power_of_two
    )
    launch(quantizer.launch, device, quantizer.workspace_bytes, x, q, scale)
    return q if out is None else _results.finish(out, q)


def quantize(
    x: Tensor,
    granularity: Granularity,
    dtype: torch.dtype,
    power_of_two: bool = False,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    scale = new_scales(x, granularity)
    return _quantize(x, scale, dtype, out, granularity, False, power_of_two), scale


def quantize_with(
    x: Tensor, scale: Tensor, dtype: torch.dtype, out: Tensor | None = None
) -> Tensor:
    _scale_shape(x.shape, "tensor")
    return _quantize(x, scale, dtype, out, "tensor", True, False)
