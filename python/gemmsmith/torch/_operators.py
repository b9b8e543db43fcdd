"""`torch.ops.gemmsmith`: what torch.compile, torch.export and autograd see.

A gradient may arrive as any kind of tensor, and under any mode or transform. PyTorch's own
operators take those that ours cannot, and those that are to be differentiated again.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from gemmsmith._records import Granularity, Packing, Scaling
from gemmsmith.torch import (
    _batches,
    _convolutions,
    _flops,
    _grouped,
    _moe,
    _norms,
    _products,
    _quantizers,
    _shapes,
)
from gemmsmith.torch._dispatch import define
from gemmsmith.torch._tensors import as_matrix
from gemmsmith.torch._watchers import are_direct, are_traced

# B has K last, as a layer's weight has.
_PRODUCT = (
    "Tensor a, Tensor b, Tensor? bias, bool static_weights, str epilogue, str names, "
    "Tensor[] operands, bool interleaved, Tensor? scale_a, Tensor? scale_b, str scaling, "
    "ScalarType? out_dtype, bool fast_accum, Tensor? scale_d, str d_scaling"
)


def _are_ours(a: Tensor, b: Tensor, c: Tensor | None = None) -> bool:
    return not is_grad_enabled() and (are_direct(a, b, c) or are_traced(a, b, c))


def _save_factors(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    """Each factor is needed only for the other's gradient."""
    a, b = inputs[:2]
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
    ctx.set_materialize_grads(False)


def _fake_product(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    static_weights: bool = False,
    epilogue: str = "",
    names: str = "",
    operands: Sequence[Tensor] = (),
    interleaved: bool = False,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    scaling: str = "none",
    out_dtype: torch.dtype | None = None,
    fast_accum: bool = False,
    scale_d: Tensor | None = None,
    d_scaling: Granularity = "none",
    ends: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    # All modes that scale the same operands give the same kind of result.
    like: Scaling = "none" if scale_b is None else "weight_row" if scale_a is None else "row"
    reads_bias = bool(epilogue) and bias is not None
    dtype, rows = _shapes.product(a.dtype, b.dtype, like, reads_bias, epilogue, names, d_scaling)
    d = a.new_empty((*a.shape[:-1], b.shape[-2] // rows), dtype=out_dtype or dtype)
    scales = _shapes.scales(d.shape, d_scaling) if d_scaling == "block_1x128" else (0,)
    return d, a.new_empty(scales, dtype=torch.float32)


def _stock_dx(dy: Tensor, columns: Tensor) -> Tensor:
    """By `mm`, which takes more kinds of tensor than `linear` does."""
    dx = as_matrix(dy).mm(columns.t())
    return dx if dy.dim() == 2 else dx.reshape(*dy.shape[:-1], columns.shape[0])


def linear_gradients(
    dy: Tensor, x: Tensor | None, columns: Tensor | None, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Those of x, the weight and the bias. `columns` is `weight.T`."""
    if dy.layout == torch.strided:
        dy = dy.contiguous()
    rows = as_matrix(dy)
    dx = dweight = None
    if wanted[0] and columns is not None:
        dx = linear(dy, columns, None, False) if _are_ours(dy, columns) else _stock_dx(dy, columns)
    if wanted[1] and x is not None:
        a, b = rows.t(), as_matrix(x)
        dweight = bmm(a[None], b[None])[0] if _are_ours(a, b) else a.mm(b)
    return dx, dweight, rows.sum(0) if wanted[2] else None


def _linear_backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
    if dy is None:
        return (None,) * 4
    x, weight = ctx.saved_tensors
    columns = None if weight is None else weight.T
    return *linear_gradients(dy, x, columns, ctx.needs_input_grad), None


linear = define(
    "linear(Tensor x, Tensor weight, Tensor? bias, bool static_weights) -> Tensor",
    _products.linear,
    lambda *args: _fake_product(*args)[0],
    _linear_backward,
    _save_factors,
    flops=_flops.layer,
)


def _product(*args: Any) -> tuple[Tensor, Tensor]:
    d, scales = _products.multiply(*args)
    return d, d.new_empty(0, dtype=torch.float32) if scales is None else scales


product = define(
    f"product({_PRODUCT}, Tensor? ends=None) -> (Tensor d, Tensor scales)",
    _product,
    _fake_product,
    flops=_flops.layer,
    direct=_products.multiply,
)

product_out = define(
    f"product_out({_PRODUCT}, Tensor? ends, Tensor(a!) out) -> Tensor scales",
    lambda *args: _product(*args)[1],
    lambda *args: _fake_product(*args[:-1])[1],
    flops=_flops.layer,
    direct=lambda *args: _products.multiply(*args)[1],
)


# B holds bytes, and the arguments that follow say what they stand for.
_PACKED = f"{_PRODUCT}, Tensor? ends, str code, int group, str scale, bool zeros, int n, int k"


def _multiply_packed(*args: Any, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    *usual, code, group, scale, zeros, n, k = args
    return _product(*usual, out, (Packing(code, group, scale, zeros), n, k))


def _fake_packed(a: Tensor, b: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    """The result is that of unscaled weights of A's type."""
    *usual, _, _, _, _, n, k = args
    return _fake_product(a, a.new_empty(n, k), *usual)


packed_product = define(
    f"packed_product({_PACKED}) -> (Tensor d, Tensor scales)",
    _multiply_packed,
    _fake_packed,
    flops=_flops.packed,
)

packed_product_out = define(
    f"packed_product_out({_PACKED}, Tensor(a!) out) -> Tensor scales",
    lambda *args: _multiply_packed(*args[:-1], out=args[-1])[1],
    lambda *args: _fake_packed(*args[:-1])[1],
    flops=lambda *args, out_shape: _flops.packed(*args[:-1], out_shape=out_shape),
)


def _any_bmm(a: Tensor, b: Tensor) -> Tensor:
    return bmm(a, b) if _are_ours(a, b) else a.bmm(b)


def _bmm_backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    if dy is None:
        return None, None
    a, b = ctx.saved_tensors
    wants_da, wants_db = ctx.needs_input_grad
    return (_any_bmm(dy, b.mT) if wants_da else None, _any_bmm(a.mT, dy) if wants_db else None)


bmm = define(
    "bmm(Tensor a, Tensor b) -> Tensor",
    _batches.bmm,
    lambda a, b: _fake_product(a, b.mT)[0],
    _bmm_backward,
    _save_factors,
    flops=_flops.bmm,
)

bmm_out = define(
    "bmm_out(Tensor a, Tensor b, Tensor(a!) out) -> ()",
    _batches.bmm_out,
    lambda a, b, out: None,
    flops=_flops.bmm,
)


def _save_grouped(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    a, b, ends, _ = inputs
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None, ends)


def _grouped_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """The gradients of each form are two of the forms."""
    a, b, ends = ctx.saved_tensors
    wants_da, wants_db = ctx.needs_input_grad[:2]
    da = grouped(dy, b.mT, ends, False) if wants_da else None
    return da, grouped(a.mT, dy, ends, False) if wants_db else None, None, None


def _fake_grouped(a: Tensor, b: Tensor, ends: Tensor, static_weights: bool) -> Tensor:
    return a.new_empty(_grouped.result_shape(a.shape, b.shape, ends.shape))


grouped = define(
    "grouped(Tensor a, Tensor b, Tensor ends, bool static_weights) -> Tensor",
    _grouped.grouped,
    _fake_grouped,
    _grouped_backward,
    _save_grouped,
    flops=_flops.grouped,
)

_MOE = (
    "Tensor x, Tensor up, Tensor down, Tensor? ids, Tensor? weights, Tensor?[] extras, "
    "int[] up_format, int[] down_format, str activation, bool interleaved, str scaling, "
    "bool power_of_two, bool fast_accum, bool weighs_input, bool static_weights, int picks, "
    "str scoring, int groups, int kept_groups, bool renormalize, float scale"
)

moe = define(
    f"moe({_MOE}) -> Tensor", _moe.compute, lambda x, *_: x.new_empty(x.shape), flops=_moe.flops
)

moe_out = define(
    f"moe_out({_MOE}, Tensor(a!) out, Tensor(b!)? workspace) -> ()",
    _moe.compute_into,
    lambda *_: None,
    flops=_moe.flops,
)


def _fake_scales(x: Tensor, granularity: Granularity, *_: Any) -> Tensor:
    return x.new_empty(_shapes.scales(x.shape, granularity), dtype=torch.float32)


quantize = define(
    "quantize(Tensor x, str granularity, ScalarType dtype, bool power_of_two=False)"
    " -> (Tensor, Tensor)",
    _quantizers.quantize,
    lambda x, granularity, dtype, *_: (
        x.new_empty(x.shape, dtype=dtype),
        _fake_scales(x, granularity),
    ),
)

quantize_out = define(
    "quantize_out(Tensor x, str granularity, ScalarType dtype, bool power_of_two, Tensor(a!) out)"
    " -> Tensor scales",
    lambda *args: _quantizers.quantize(*args)[1],
    _fake_scales,
)

quantize_with = define(
    "quantize_with(Tensor x, Tensor scale, ScalarType dtype) -> Tensor",
    _quantizers.quantize_with,
    lambda x, scale, dtype: x.new_empty(x.shape, dtype=dtype),
)


def _quantize_with_out(*args: Any) -> None:
    _quantizers.quantize_with(*args)


quantize_with_out = define(
    "quantize_with_out(Tensor x, Tensor scale, ScalarType dtype, Tensor(a!) out) -> ()",
    _quantize_with_out,
    lambda *_: None,
)

_NORM = (
    "Tensor x, Tensor? weight, Tensor? bias, Tensor? residual, Tensor? second_residual, "
    "bool centered, float eps, float weight_offset, ScalarType? dtype, str granularity, "
    "Tensor? scale, bool power_of_two, bool static_weights"
)

norm = define(
    f"norm({_NORM}) -> (Tensor y, Tensor sum, Tensor scales)",
    _norms.operator,
    _norms.fake,
    direct=_norms.normalize,
)

norm_out = define(
    f"norm_out({_NORM}, Tensor(a!)? out, Tensor(b!)? sum_out)"
    " -> (Tensor y, Tensor sum, Tensor scales)",
    _norms.operator,
    _norms.fake,
    direct=_norms.normalize,
)

conv_backward = define(
    "conv_backward(Tensor dy, Tensor x, Tensor weight, bool transposed, bool[] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    _convolutions.backward,
    _convolutions.fake_backward,
    flops=_flops.conv_backward,
)


def _save_conv(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, weight, _, ctx.transposed, _ = inputs
    ctx.save_for_backward(x, weight)
    ctx.set_materialize_grads(False)


def _conv_backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
    if dy is None:
        return (None,) * 5
    (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad[:3]
    compute = conv_backward if _are_ours(dy, x, weight) else _convolutions.stock_backward
    gradients = compute(dy, x, weight, ctx.transposed, wanted)
    return *(g if needed else None for g, needed in zip(gradients, wanted, strict=True)), None, None


conv = define(
    "conv(Tensor x, Tensor weight, Tensor? bias, bool transposed, bool static_weights) -> Tensor",
    _convolutions.forward,
    _convolutions.fake_forward,
    _conv_backward,
    _save_conv,
    flops=_flops.conv,
)
