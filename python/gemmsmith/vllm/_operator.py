"""`torch.ops.gemmsmith.layer`: a linear layer on 16-bit inputs, with all that comes before it.

A step with more tokens than the largest CUDA graph runs from Python, where the host can set the
pace. So this is one operator for a norm, a quantiser and a product, and looks up all three at once.
"""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith import (
    Chain,
    ChainProblem,
    Context,
    Gemm,
    NormProblem,
    Packing,
    Problem,
    QuantizerProblem,
    tensors,
    up_to,
)
from gemmsmith._records import Scaling
from gemmsmith.torch import _shapes
from gemmsmith.torch._devices import context, device_of, launch, options
from gemmsmith.torch._dispatch import define
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._scales import GRANULARITIES
from gemmsmith.torch._settings import remembered
from gemmsmith.torch._tensors import type_of

#: More than any step or image has. One range then serves all, whatever the server's flags, so
#: nothing compiles after start-up.
ROWS = up_to(1 << 20)

#: Up to here, decoding FP8 weights for 16-bit inputs takes less time than a quantiser does. One
#: row, though, the product quantises itself.
FEW_ROWS = 16
#: The targets that can.
_DECODE = ("sm_90a", "cpu")


class _Kernels(NamedTuple):
    layer: Chain | Gemm
    #: The mixed product, where it can stand in for a quantiser and its product.
    for_few_rows: Gemm | None
    width: int
    #: The shape of one row's scales, where the layer computes them.
    scales: tuple[int, ...] | None


def _weights(shape: torch.Size, packed: str) -> tuple[int, int, Packing | None]:
    n, k, *packing = json.loads(packed) if packed else shape
    return n, k, Packing(*packing) if packed else None


@remembered(MOST_HANDLES)
def _kernels(
    device: int,
    shape: torch.Size,
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype | None, torch.dtype | None],
    present: tuple[bool, bool, bool],
    packed: str,
    scaling: Scaling,
    power_of_two: bool,
    epilogue: str,
    eps: float | None,
    weight_offset: float,
) -> _Kernels:
    (n, k, packing), (given_scale, residual, second_residual) = _weights(shape, packed), present
    x, weight = type_of("x", dtypes[0]), type_of("weight", dtypes[1])
    bias, norm_weight = (None if each is None else type_of("bias", each) for each in dtypes[2:])
    granularity = GRANULARITIES[scaling][0]
    # Weights change only between steps, and a step begins with an ordinary launch, which waits.
    how = options(device, static_weights=True)
    inputs: dict[str, Any] = {"m": ROWS, "k": k, "x": x, "granularity": granularity}
    inputs |= {"given_scale": given_scale, "power_of_two": power_of_two}
    product = Problem(
        m=ROWS,
        n=n,
        k=k,
        a=weight,
        d=x,
        packing=packing,
        scaling=scaling,
        # vLLM's own kernel keeps these sums in the tensor core too.
        fast_accum=weight == "e4m3" and scaling != "block",
        bias=bias,
        epilogue=epilogue,
    )
    layer: Chain | Gemm
    if eps is not None:
        norm = NormProblem(
            **inputs,
            y=weight,
            eps=eps,
            weight=norm_weight,
            weight_offset=weight_offset,
            residual=residual,
            second_residual=second_residual,
        )
        chain = ChainProblem(norm=norm, product=product)
        layer = compiled(Context.compile_chain, device, chain, how)
    elif scaling != "none":
        chain = ChainProblem(quantizer=QuantizerProblem(**inputs, q=weight), product=product)
        layer = compiled(Context.compile_chain, device, chain, how)
    else:
        layer = compiled(Context.compile, device, product, how)
    mixed = None
    if eps is None and (weight, scaling) == ("e4m3", "row") and context(device).target in _DECODE:
        few = replace(
            product, m=up_to(FEW_ROWS), a=x, b=weight, scaling="weight_row", fast_accum=False
        )
        mixed = compiled(Context.compile, device, few, how)
    computes = scaling != "none" and not given_scale
    return _Kernels(
        layer,
        mixed,
        tensors(product)["d"].shape[-1],
        _shapes.scales((k,), granularity) if computes else None,
    )


def compute(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    weight_scale: Tensor | None,
    scale: Tensor | None,
    norm_weight: Tensor | None,
    residual: Tensor | None,
    second_residual: Tensor | None,
    packed: str,
    *settings: Any,
) -> list[Tensor]:
    device, dtype, x = device_of(x), (x if packed else weight).dtype, x.contiguous()
    dtypes = (
        x.dtype,
        dtype,
        None if bias is None else bias.dtype,
        None if norm_weight is None else norm_weight.dtype,
    )
    present = scale is not None, residual is not None, second_residual is not None
    layer, mixed, width, scales = _kernels(device, weight.shape, dtypes, present, packed, *settings)
    *rows, k = x.shape
    results = [x.new_empty(*rows, width)]
    if mixed and k < x.numel() <= FEW_ROWS * k:
        layer = mixed
    if isinstance(layer, Gemm):
        given = x, weight, results[0], None, weight_scale, bias
        launch(layer.launch, device, layer.workspace_bytes, *given)
        return results
    if scales is not None:
        scale = x.new_empty((*rows, *scales) if scales else (), dtype=torch.float32)
    total = None
    if residual is not None:
        residual, total = residual.contiguous(), torch.empty_like(x)
        results.append(total)
    if second_residual is not None:
        second_residual = second_residual.contiguous()
    product = x.new_empty(*rows, k, dtype=dtype), weight, results[0], scale, weight_scale, bias
    norm = norm_weight, None, residual, total, second_residual
    launch(layer.launch, device, layer.workspace_bytes, x, *product, *norm)
    return results


def _fake(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    weight_scale: Tensor | None,
    scale: Tensor | None,
    norm_weight: Tensor | None,
    residual: Tensor | None,
    second_residual: Tensor | None,
    packed: str,
    scaling: Scaling,
    power_of_two: bool,
    epilogue: str,
    *_: Any,
) -> list[Tensor]:
    rows = _shapes.product(x.dtype, x.dtype, "none", bias is not None, epilogue)[1]
    d = x.new_empty(*x.shape[:-1], _weights(weight.shape, packed)[0] // rows)
    return [d] if residual is None else [d, x.new_empty(x.shape)]


#: The weight is [n, k], and `scale` is the input's, if the checkpoint gives one. With an `eps`, x
#: passes through RMSNorm first. With residuals, their sum with x is a second result. For a packed
#: weight, `packed` is a JSON list of n, k and the fields of its `Packing`.
layer = define(
    "layer(Tensor x, Tensor weight, Tensor? bias, Tensor? weight_scale, Tensor? scale, "
    "Tensor? norm_weight, Tensor? residual, Tensor? second_residual, str packed, "
    "str scaling, "
    "bool power_of_two, str epilogue, float? eps, float weight_offset) -> Tensor[]",
    compute,
    _fake,
)
OPERATOR = torch.ops.gemmsmith.layer.default
