"""Norms on real tensors, below PyTorch's dispatcher."""

from typing import Any

import torch
from torch import Tensor

from gemmsmith import Context, Error, Layout, Norm, NormProblem, up_to
from gemmsmith._records import PACKED, Granularity
from gemmsmith.torch import _results, _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._quantizers import as_rows, new_scales, result_rows
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import type_of


@remembered(MOST_HANDLES)
def _norm(
    device: int,
    most_rows: int,
    k: int,
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype | None, torch.dtype | None],
    layouts: tuple[Layout, Layout, Layout, Layout],
    formula: tuple[bool, bool, bool, float, float],
    scales: tuple[Granularity, bool, bool],
    static_weights: bool,
) -> Norm:
    x, y, weight, bias = dtypes
    x_layout, residual_layout, y_layout, sum_layout = layouts
    residual, second_residual, centered, eps, weight_offset = formula
    granularity, given_scale, power_of_two = scales
    problem = NormProblem(
        m=up_to(most_rows),
        k=k,
        x=type_of("x", x),
        y=type_of("dtype", y),
        centered=centered,
        eps=eps,
        weight=None if weight is None else type_of("weight", weight),
        bias=None if bias is None else type_of("bias", bias),
        weight_offset=weight_offset,
        residual=residual,
        second_residual=second_residual,
        granularity=granularity,
        given_scale=given_scale,
        power_of_two=power_of_two,
        x_layout=x_layout,
        residual_layout=residual_layout,
        y_layout=y_layout,
        sum_layout=sum_layout,
    )
    return compiled(Context.compile_norm, device, problem, options(device, static_weights))


def normalize(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    second_residual: Tensor | None,
    centered: bool,
    eps: float,
    weight_offset: float,
    dtype: torch.dtype | None,
    granularity: Granularity,
    scale: Tensor | None,
    power_of_two: bool,
    static_weights: bool,
    out: Tensor | None = None,
    sum_out: Tensor | None = None,
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Returns those of y, the sum and the scales that it has allocated."""
    shape, x_type, device = x.shape, x.dtype, device_of(x)
    if not shape or (residual is not None and residual.shape != shape):
        raise Error(f"x is {list(shape)}. It must be [..., k], and a residual must have its shape.")
    if dtype is None:
        dtype = x_type
    x, x_layout = as_rows(x)
    y, y_layout = result_rows(x, dtype, out)
    total, residual_layout, sum_layout = None, PACKED, PACKED
    if residual is not None and second_residual is not None:
        # The two share a layout.
        residual, second_residual = residual.contiguous(), second_residual.contiguous()
    if residual is not None:
        residual, residual_layout = as_rows(residual)
        total, sum_layout = result_rows(x, x_type, sum_out)
    elif sum_out is not None:
        raise Error("sum_out is given, but there is no residual. Pass both, or neither.")
    # A copy is no static weight, since the kernel before this one writes it.
    if weight is not None and not weight.is_contiguous():
        weight, static_weights = weight.contiguous(), False
    if bias is not None and not bias.is_contiguous():
        bias, static_weights = bias.contiguous(), False
    given = scale is not None
    if not given and granularity != "none":
        scale = new_scales(x, granularity)

    norm = _norm(
        device,
        row_bound(shape[:-1].numel()),
        shape[-1],
        (
            x_type,
            dtype,
            None if weight is None else weight.dtype,
            None if bias is None else bias.dtype,
        ),
        (x_layout, residual_layout, y_layout, sum_layout),
        (residual is not None, second_residual is not None, centered, eps, weight_offset),
        (granularity, given, power_of_two),
        static_weights,
    )
    tensors = x, y, weight, bias, residual, total, scale, second_residual
    launch(norm.launch, device, norm.workspace_bytes, *tensors)
    if out is not None:
        _results.finish(out, y)
    if sum_out is not None and total is not None:
        _results.finish(sum_out, total)
    return y if out is None else None, total if sum_out is None else None, None if given else scale


def _filled(x: Tensor, y: Tensor | None, total: Tensor | None, scales: Tensor | None) -> Any:
    """An operator returns an empty tensor for each result that it does not have."""
    return (
        x.new_empty(0) if y is None else y,
        x.new_empty(0) if total is None else total,
        x.new_empty(0, dtype=torch.float32) if scales is None else scales,
    )


def operator(*args: Any) -> Any:
    return _filled(args[0], *normalize(*args))


def fake(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    second_residual: Tensor | None,
    centered: bool,
    eps: float,
    weight_offset: float,
    dtype: torch.dtype | None,
    granularity: Granularity,
    scale: Tensor | None,
    power_of_two: bool,
    static_weights: bool,
    out: Tensor | None = None,
    sum_out: Tensor | None = None,
) -> Any:
    y = total = scales = None
    if out is None:
        y = x.new_empty(x.shape, dtype=dtype)
    if residual is not None and sum_out is None:
        total = x.new_empty(x.shape)
    if scale is None and granularity != "none":
        scales = x.new_empty(_shapes.scales(x.shape, granularity), dtype=torch.float32)
    return _filled(x, y, total, scales)
