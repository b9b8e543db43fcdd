"""The public functions, which put their arguments in the operators' order."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import torch
from torch import _C, Tensor
from typing_extensions import Unpack

from gemmsmith import Error
from gemmsmith._records import Granularity, Scaling
from gemmsmith.torch import _operators
from gemmsmith.torch._autocast import cast, prepare_layer
from gemmsmith.torch._moe import Router, format_of
from gemmsmith.torch._packed import Packed
from gemmsmith.torch._scales import BY_SHAPE
from gemmsmith.torch._tensors import FLOATS


def _epilogue(
    text: str, operands: Mapping[str, Tensor] | None, interleaved: bool
) -> tuple[str, str, Sequence[Tensor], bool]:
    if not operands:
        return text, "", (), interleaved
    for name in operands:
        if not name.isidentifier():
            raise Error(f"An operand is named {name!r}. Use the bare name that the epilogue reads.")
    return text, " ".join(operands), list(operands.values()), interleaved


def _product(out: Tensor | None, *args: Any) -> tuple[Tensor, Tensor]:
    if out is None:
        return _operators.product(*args)
    return out, _operators.product_out(*args, out)


def _packed_product(
    out: Tensor | None, x: Tensor, w: Packed, bias: Tensor | None, static: bool, *args: Any
) -> tuple[Tensor, Tensor]:
    x, data, bias, static = prepare_layer(x, *_with_bias(w, bias), static)
    args = x, data, bias, static, *args, *w.packing, w.n, w.k
    if out is None:
        return _operators.packed_product(*args)
    return out, _operators.packed_product_out(*args, out)


def linear(
    x: Tensor,
    weight: Tensor | Packed,
    bias: Tensor | None = None,
    *,
    scaling: Scaling = "none",
    scale_x: Tensor | None = None,
    scale_weight: Tensor | None = None,
    fast_accum: bool = False,
    ends: Tensor | None = None,
    epilogue: str = "",
    operands: Mapping[str, Tensor] | None = None,
    interleaved: bool = False,
    static_weights: bool = False,
    out_dtype: torch.dtype | None = None,
    out_scaling: Granularity = "none",
    scale_out: Tensor | None = None,
    out: Tensor | None = None,
) -> Any:
    """As `torch.nn.functional.linear`. It has gradients if no keyword but `static_weights` is set.

    `scaling` states the mode. `scale_x` is as `quantize` gives it, and `scale_weight` as a
    checkpoint holds it. With `ends`, as in `grouped_mm`, the weight is [experts, n, k].
    What `pack` gives has its own scales, so `scaling` then speaks of x alone. It may have a bias.

    `epilogue` is an element of the result, such as "gelu(acc + bias[n]) + skip[m,n]", with `skip`
    in `operands`. With "silu(gate) * up" the weight holds two halves, or `interleaved` pairs of
    rows. `static_weights` promises that no kernel which may still be running writes the weight.

    An FP8 result is divided by `scale_out` if `out_scaling` is "tensor". With "block_1x128" its
    scales are computed, and the call returns the pair that `quantize` would.
    """
    if scale_weight is None and out is None and not isinstance(weight, Packed):
        x, weight, bias, static_weights = prepare_layer(x, weight, bias, static_weights)
        if (
            scale_x is scale_out is ends is None
            and out_dtype is None
            and scaling == out_scaling == "none"
            and not (epilogue or operands or interleaved or fast_accum)
        ):
            return _operators.linear(x, weight, bias, static_weights)
    fused = _epilogue(epilogue, operands, interleaved)
    scaled = scale_x, scale_weight, scaling, out_dtype, fast_accum, scale_out, out_scaling
    multiply: Any = _packed_product if isinstance(weight, Packed) else _product
    results = multiply(out, x, weight, bias, static_weights, *fused, *scaled, ends)
    return results if out_scaling == "block_1x128" else results[0]


def _k_last(b: Tensor, rank: int) -> Tensor:
    if b.dim() != rank:
        raise Error(f"b is {list(b.shape)}. It must be [{'experts, ' * (rank - 2)}k, n].")
    return b.mT


def _check_scales(a: Tensor, scale_a: Tensor | None, scale_b: Tensor | None) -> None:
    if (scale_a is None) != (scale_b is None) and (scale_b is None or a.dtype.itemsize == 1):
        raise Error("Only one of scale_a and scale_b is given. Pass both, or neither.")


def scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor | None,
    scale_b: Tensor,
    bias: Tensor | None = None,
    *,
    out_dtype: torch.dtype | None = None,
    fast_accum: bool = False,
    epilogue: str = "",
    operands: Mapping[str, Tensor] | None = None,
    interleaved: bool = False,
    static_weights: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """a [..., k] by b [k, n] in FP8 or int8, as `torch._scaled_mm`. Pass a weight as `weight.T`.

    The shapes of the FP32 scales give the scaling mode, and the result is bf16 by default. A bf16
    or f16 `a` has no `scale_a`, and gives its own type. The other options are those of `linear`.
    """
    _check_scales(a, scale_a, scale_b)
    fused = _epilogue(epilogue, operands, interleaved)
    scaled = scale_a, scale_b, BY_SHAPE, out_dtype, fast_accum, None, "none"
    return _product(out, a, _k_last(b, 2), bias, static_weights, *fused, *scaled, None)[0]


def grouped_mm(
    a: Tensor,
    b: Tensor,
    ends: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    out_dtype: torch.dtype | None = None,
    fast_accum: bool = False,
    epilogue: str = "",
    operands: Mapping[str, Tensor] | None = None,
    interleaved: bool = False,
    static_weights: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Runs of the rows of a [m, k], each by its own matrix of b [experts, k, n].

    `ends` is int32, on the device: the row after each expert's last. Rows past the last end are
    zeros, or in `out` are left as they were. Each expert has its own `scale_b` and bias.

    With wide floats and no argument past `ends` but `static_weights`, it has gradients, and the
    other forms of `torch._grouped_mm`: ends cut the n of a 2D b, or the k where both are 2D.
    """
    _check_scales(a, scale_a, scale_b)
    if scale_b is None and out is None:
        a, b, bias, static_weights = prepare_layer(a, b, bias, static_weights)
        is_plain = bias is None and out_dtype is None and a.dtype == b.dtype and a.dtype in FLOATS
        if is_plain and not (epilogue or operands or interleaved or fast_accum):
            if ends is None:
                return _operators.bmm(a, b)
            if a.dim() == 2 or b.dim() == 2:
                return _operators.grouped(a, b, ends, static_weights)
    b, fused = _k_last(b, 3), _epilogue(epilogue, operands, interleaved)
    scaling = "none" if scale_b is None else BY_SHAPE
    scaled = scale_a, scale_b, scaling, out_dtype, fast_accum, None, "none"
    return _product(out, a, b, bias, static_weights, *fused, *scaled, ends)[0]


def _with_bias(weight: Tensor | Packed, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if isinstance(weight, Packed):
        return weight.data, weight.bias if bias is None else bias
    return weight, bias


def moe(
    x: Tensor,
    gate_up: Tensor | Packed,
    down: Tensor | Packed,
    topk_ids: Tensor | None = None,
    topk_weights: Tensor | None = None,
    *,
    activation: str = "silu(gate) * up",
    interleaved: bool = False,
    bias_gate_up: Tensor | None = None,
    bias_down: Tensor | None = None,
    scaling: Scaling = "none",
    scale_gate_up: Tensor | None = None,
    scale_down: Tensor | None = None,
    scale_x: Tensor | None = None,
    scale_h: Tensor | None = None,
    power_of_two: bool = False,
    fast_accum: bool = False,
    weighs_input: bool = False,
    shared: Tensor | None = None,
    expert_map: Tensor | None = None,
    router: Router | None = None,
    static_weights: bool = False,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
) -> Tensor:
    """A layer of experts, with no gradient. docs/moe.md has its keywords.

    x is [..., hidden], `gate_up` is [experts, 2 * width, hidden] and `down` is [experts, hidden,
    width]. Each token's experts and their weights are [..., picks], or else come from a `router`.
    """
    if (topk_ids is None, topk_weights is None) != (router is not None,) * 2:
        raise Error("Pass both topk_ids and topk_weights, or else a router.")
    formats = format_of(gate_up), format_of(down)
    up_data, bias_gate_up = _with_bias(gate_up, bias_gate_up)
    down_data, bias_down = _with_bias(down, bias_down)
    logits, *routing, routing_bias = (
        (None, 0, "", 1, 1, False, 1.0, None) if router is None else router
    )
    extras = [scale_gate_up, scale_down, scale_x, scale_h, bias_gate_up, bias_down]
    extras += [shared, expert_map, logits, routing_bias]
    how = activation, interleaved, scaling, power_of_two, fast_accum, weighs_input, static_weights
    args = x, up_data, down_data, topk_ids, topk_weights, extras, *formats, *how, *routing
    if out is None and workspace is None:
        return _operators.moe(*args)
    y = x.new_empty(x.shape) if out is None else out
    _operators.moe_out(*args, y, workspace)
    return y


def bmm(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.bmm`, with gradients. int8 gives int32.

    Each new shape is a new problem. But with `out`, which may be a view, one serves every M.
    """
    if out is not None:
        _operators.bmm_out(a, b, out)
        return out
    if _C._is_any_autocast_enabled():
        a, b = cast(a, b)
    return _operators.bmm(a, b)


def quantize(
    x: Tensor,
    granularity: Granularity = "row",
    dtype: torch.dtype = torch.float8_e4m3fn,
    *,
    scale: Tensor | None = None,
    power_of_two: bool = False,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns q and the FP32 scales that multiply it, as `scaled_mm` takes them.

    With granularity "tensor", `scale` may be given. Results then saturate. `power_of_two` rounds
    computed scales up to one. `out` takes q.
    """
    if scale is None:
        if out is None:
            return _operators.quantize(x, granularity, dtype, power_of_two)
        return out, _operators.quantize_out(x, granularity, dtype, power_of_two, out)
    if granularity != "tensor":
        raise Error(f'scale is given, but granularity is "{granularity}". Use "tensor".')
    if power_of_two:
        raise Error("power_of_two is set, but the scale is given. Leave it off.")
    if out is None:
        return _operators.quantize_with(x, scale, dtype), scale
    _operators.quantize_with_out(x, scale, dtype, out)
    return out, scale


class _NormOptions(TypedDict, total=False):
    residual: Tensor | None
    second_residual: Tensor | None
    weight_offset: float
    dtype: torch.dtype | None
    granularity: Granularity
    scale: Tensor | None
    power_of_two: bool
    static_weights: bool
    out: Tensor | None
    sum_out: Tensor | None


def _norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    centered: bool,
    eps: float,
    *,
    residual: Tensor | None = None,
    second_residual: Tensor | None = None,
    weight_offset: float = 0.0,
    dtype: torch.dtype | None = None,
    granularity: Granularity = "none",
    scale: Tensor | None = None,
    power_of_two: bool = False,
    static_weights: bool = False,
    out: Tensor | None = None,
    sum_out: Tensor | None = None,
) -> Any:
    if len(normalized_shape) != 1 or not x.dim() or normalized_shape[0] != x.shape[-1]:
        raise Error(
            f"normalized_shape is {list(normalized_shape)}, and x is {list(x.shape)}. It must be "
            "x's last size alone. For several, flatten them first."
        )
    if dtype is None and out is not None:
        dtype = out.dtype
    elif dtype is None and granularity != "none":
        dtype = torch.float8_e4m3fn
    formula = (
        x,
        weight,
        bias,
        residual,
        second_residual,
        centered,
        float(eps),
        float(weight_offset),
    )
    args = (*formula, dtype, granularity, scale, power_of_two, static_weights)
    if out is None and sum_out is None:
        y, total, scales = _operators.norm(*args)
    else:
        y, total, scales = _operators.norm_out(*args, out, sum_out)
    results = [y if out is None else out]
    if residual is not None:
        results.append(total if sum_out is None else sum_out)
    if granularity != "none":
        results.append(scales if scale is None else scale)
    return results[0] if len(results) == 1 else tuple(results)


def rms_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    **options: Unpack[_NormOptions],
) -> Any:
    """As `torch.nn.functional.rms_norm` over the last dimension, with no gradient.

    Returns y, or a tuple of y, the sum if there is a `residual`, and the scales if there is a
    `granularity`. `residual` is added to x first, and `weight_offset` to the weight.
    `granularity`, `dtype`, `scale` and `power_of_two` are those of `quantize`. `out` takes y and
    `sum_out` the sum, and either may be x or the residual. `static_weights` is as for `linear`.
    """
    if eps is None:
        eps = torch.finfo(torch.float32).eps
    return _norm(x, normalized_shape, weight, None, False, eps, **options)


def layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **options: Unpack[_NormOptions],
) -> Any:
    """As `torch.nn.functional.layer_norm`, with the limits, options and results of `rms_norm`."""
    return _norm(x, normalized_shape, weight, bias, True, eps, **options)
