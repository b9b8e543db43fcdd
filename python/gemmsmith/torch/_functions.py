"""The public functions, which put their arguments in the operators' order."""

from collections.abc import Mapping, Sequence

import torch
from torch import _C, Tensor

from gemmsmith import Error
from gemmsmith._records import Granularity
from gemmsmith.torch import _operators
from gemmsmith.torch._autocast import cast, prepare_layer


def _epilogue(
    text: str, operands: Mapping[str, Tensor] | None, interleaved: bool
) -> tuple[str, str, Sequence[Tensor], bool]:
    if not operands:
        return text, "", (), interleaved
    for name in operands:
        if not name.isidentifier():
            raise Error(f"An operand is named {name!r}. Use the bare name that the epilogue reads.")
    return text, " ".join(operands), list(operands.values()), interleaved


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    epilogue: str = "",
    operands: Mapping[str, Tensor] | None = None,
    interleaved: bool = False,
    static_weights: bool = False,
) -> Tensor:
    """As `torch.nn.functional.linear`. It has gradients unless it has an epilogue.

    `epilogue` is an element of the result, such as "gelu(acc + bias[n]) + skip[m,n]", with `skip`
    in `operands`. With "silu(gate) * up" the weight holds two halves, or `interleaved` pairs of
    rows. `static_weights` promises that no kernel which may still be running writes the weight.
    """
    x, weight, bias, static_weights = prepare_layer(x, weight, bias, static_weights)
    if not (epilogue or operands or interleaved):
        return _operators.linear(x, weight, bias, static_weights)
    fused = _epilogue(epilogue, operands, interleaved)
    plain = None, None, "none", None, False, None, "none"
    return _operators.product(x, weight, bias, static_weights, *fused, *plain)[0]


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
) -> Tensor:
    """a [..., k] by b [k, n] in FP8 or int8, as `torch._scaled_mm`. Pass a weight as `weight.T`.

    The shapes of the FP32 scales give the scaling mode, and the result is bf16 by default. A bf16
    or f16 `a` has no `scale_a`, and gives its own type. The other options are those of `linear`.
    """
    _check_scales(a, scale_a, scale_b)
    fused = _epilogue(epilogue, operands, interleaved)
    scaled = scale_a, scale_b, "", out_dtype, fast_accum, None, "none"
    return _operators.product(a, _k_last(b, 2), bias, static_weights, *fused, *scaled)[0]


def grouped_mm(
    a: Tensor,
    b: Tensor,
    ends: Tensor,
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
) -> Tensor:
    """Runs of the rows of a [m, k], each by its own matrix of b [experts, k, n].

    `ends` is int32, on the device: the row after each expert's last. Rows past the last end are
    zeros. Each expert has its own `scale_b` and bias.
    """
    _check_scales(a, scale_a, scale_b)
    if scale_b is None:
        a, b, bias, static_weights = prepare_layer(a, b, bias, static_weights)
    b, fused = _k_last(b, 3), _epilogue(epilogue, operands, interleaved)
    scaled = (
        scale_a,
        scale_b,
        "none" if scale_b is None else "",
        out_dtype,
        fast_accum,
        None,
        "none",
    )
    return _operators.product(a, b, bias, static_weights, *fused, *scaled, ends)[0]


def bmm(a: Tensor, b: Tensor) -> Tensor:
    """As `torch.bmm`, with gradients. int8 gives int32. Each new shape is a new problem."""
    if _C._is_any_autocast_enabled():
        a, b = cast(a, b)
    return _operators.bmm(a, b)


def quantize(
    x: Tensor,
    granularity: Granularity = "row",
    dtype: torch.dtype = torch.float8_e4m3fn,
    *,
    scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns q and the FP32 scales that multiply it, as `scaled_mm` takes them.

    With granularity "tensor", `scale` may be given. Results then saturate.
    """
    if scale is None:
        return _operators.quantize(x, granularity, dtype)
    if granularity != "tensor":
        raise Error(f'scale is given, but granularity is "{granularity}". Use "tensor".')
    return _operators.quantize_with(x, scale, dtype), scale
