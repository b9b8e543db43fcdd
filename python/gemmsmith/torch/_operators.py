"""`torch.ops.gemmsmith`: what torch.compile, torch.export and autograd see."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemmsmith.torch import _convolutions, _products
from gemmsmith.torch._dispatch import define

_EPILOGUE = "bool static_weights, str epilogue, str names, Tensor[] operands, bool interleaved"


def _save_factors(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    """Each factor is needed only for the other's gradient."""
    a, b = inputs[:2]
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def _fake_product(
    a: Tensor, n: int, epilogue: str = "", scaled: bool = False, dtype: torch.dtype | None = None
) -> Tensor:
    shape = (*a.shape[:-1], _products.result_width(n, epilogue))
    return a.new_empty(shape, dtype=dtype or _products.result_type(a, scaled))


def _as_matrix(x: Tensor) -> Tensor:
    return x.flatten(0, -2) if x.dim() > 1 else x[None]


def _linear_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    wants_dx, wants_dweight, wants_dbias = ctx.needs_input_grad[:3]
    dy = dy.contiguous()
    rows = _as_matrix(dy)
    return (
        linear(dy, weight.T, None, False) if wants_dx else None,
        bmm(rows.T[None], _as_matrix(x)[None])[0] if wants_dweight else None,
        rows.sum(0) if wants_dbias else None,
        None,
    )


linear = define(
    "linear(Tensor x, Tensor weight, Tensor? bias, bool static_weights) -> Tensor",
    _products.linear,
    lambda x, weight, *_: _fake_product(x, weight.shape[0]),
    _linear_backward,
    _save_factors,
)

fused_linear = define(
    f"fused_linear(Tensor x, Tensor weight, Tensor? bias, {_EPILOGUE}) -> Tensor",
    _products.multiply,
    lambda x, weight, bias, static, epilogue, *_: _fake_product(x, weight.shape[0], epilogue),
)


def _fake_scaled(a: Tensor, b: Tensor, bias: Tensor | None, static: bool, *rest: Any) -> Tensor:
    epilogue, _, _, _, scale_a, _, out_dtype = rest[:7]
    return _fake_product(a, b.shape[-2], epilogue, scale_a is not None, out_dtype)


# In these two, B has K last, as a layer's weight has.
scaled_mm = define(
    f"scaled_mm(Tensor a, Tensor b, Tensor? bias, {_EPILOGUE}, Tensor scale_a, Tensor scale_b, "
    "ScalarType? out_dtype, bool fast_accum) -> Tensor",
    _products.multiply,
    _fake_scaled,
)

grouped_mm = define(
    f"grouped_mm(Tensor a, Tensor b, Tensor? bias, {_EPILOGUE}, Tensor? scale_a, Tensor? scale_b, "
    "ScalarType? out_dtype, bool fast_accum, Tensor ends) -> Tensor",
    _products.multiply,
    _fake_scaled,
)


def _bmm_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
    a, b = ctx.saved_tensors
    wants_da, wants_db = ctx.needs_input_grad
    return bmm(dy, b.mT) if wants_da else None, bmm(a.mT, dy) if wants_db else None


bmm = define(
    "bmm(Tensor a, Tensor b) -> Tensor",
    _products.bmm,
    lambda a, b: _fake_product(a, b.shape[-1]),
    _bmm_backward,
    _save_factors,
)

quantize = define(
    "quantize(Tensor x, str granularity, ScalarType dtype) -> (Tensor, Tensor)",
    _products.quantize,
    lambda x, granularity, dtype: (
        x.new_empty(x.shape, dtype=dtype),
        x.new_empty(_products.scale_shape(x, granularity), dtype=torch.float32),
    ),
)

quantize_with = define(
    "quantize_with(Tensor x, Tensor scale, ScalarType dtype) -> Tensor",
    _products.quantize_with,
    lambda x, scale, dtype: x.new_empty(x.shape, dtype=dtype),
)

conv_backward = define(
    "conv_backward(Tensor dy, Tensor x, Tensor weight, bool transposed, bool[] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    _convolutions.backward,
    _convolutions.new_gradients,
)


def _save_conv(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, weight, _, ctx.transposed, _ = inputs
    ctx.save_for_backward(x, weight)


def _conv_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:3]
    gradients = conv_backward(dy, *ctx.saved_tensors, ctx.transposed, wanted)
    return *(g if needed else None for g, needed in zip(gradients, wanted, strict=True)), None, None


conv = define(
    "conv(Tensor x, Tensor weight, Tensor? bias, bool transposed, bool static_weights) -> Tensor",
    _convolutions.forward,
    lambda x, weight, bias, transposed, _: _convolutions.new_result(x, weight, transposed),
    _conv_backward,
    _save_conv,
)
