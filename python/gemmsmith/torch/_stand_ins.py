"""What a layer runs in the place of PyTorch's function. Each returns None for a call that only
PyTorch can serve as the layer's user expects, be it with a result or with an exception.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling, is_exporting

from gemmsmith.torch import _addmm, _operators, _products
from gemmsmith.torch._autocast import prepare_layer
from gemmsmith.torch._convolutions import is_convolution
from gemmsmith.torch._products import is_linear, packed_linear
from gemmsmith.torch._watchers import are_direct, are_traced, has_only_a_default_device


def are_for_a_graph(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Of all tracers, only these two make graphs that are run where our operators are known."""
    if is_dynamo_compiling():
        return has_only_a_default_device() and are_traced(x, weight, bias)
    return is_exporting() and not torch.onnx.is_in_onnx_export() and are_traced(x, weight, bias)


def without_default_device(stand_in: Callable[..., Tensor | None], *args: Any) -> Tensor | None:
    if is_dynamo_compiling() or not _C._is_torch_function_mode_enabled():
        return None
    if not has_only_a_default_device():
        return None
    with _C.DisableTorchFunction():
        return stand_in(*args)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool) -> Tensor | None:
    if are_direct(x, weight, bias):
        if static_weights or _C._is_any_autocast_enabled():
            x, weight, bias, static_weights = prepare_layer(x, weight, bias, static_weights)
        if is_grad_enabled() and _C._any_requires_grad(x, weight, bias):
            compute = _addmm.linear
        elif (y := packed_linear(x, weight, bias, static_weights)) is not None:
            return y
        else:
            compute = _products.linear
    elif are_for_a_graph(x, weight, bias):
        x, weight, bias, static_weights = prepare_layer(x, weight, bias, static_weights)
        compute = _operators.linear
    else:
        return without_default_device(linear, x, weight, bias, static_weights)
    return compute(x, weight, bias, static_weights) if is_linear(x, weight, bias) else None


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    transposed: bool,
    static_weights: bool,
) -> Tensor | None:
    """For a convolution with no padding, dilation or groups. x may lack the batch dimension."""
    if not (are_direct(x, weight, bias) or are_for_a_graph(x, weight, bias)):
        args = x, weight, bias, stride, transposed, static_weights
        return without_default_device(convolve, *args)
    if tuple(weight.shape[2:]) != stride:
        return None
    x, weight, bias, static_weights = prepare_layer(x, weight, bias, static_weights)
    is_one_sample = x.dim() == weight.dim() - 1
    samples = x.unsqueeze(0) if is_one_sample else x
    if not is_convolution(samples, weight, bias, transposed):
        return None
    y = _operators.conv(samples, weight, bias, transposed, static_weights)
    return y.squeeze(0) if is_one_sample else y
