"""Turns the layers of a model into ours, and back."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemmsmith import Error
from gemmsmith.torch._devices import context
from gemmsmith.torch._layers import REPLACEMENTS, Layer, why_no_patches
from gemmsmith.torch._tensors import FLOATS


class SwapReport(NamedTuple):
    """Linear and convolutional layers by name: ours now, and left alone with the reason."""

    swapped: list[str]
    skipped: dict[str, str]


def _why_not(layer: nn.Module) -> str | None:
    if type(layer) not in REPLACEMENTS:
        return f"{type(layer).__name__} is a subclass, which may compute something else"
    if "forward" in vars(layer):
        return "its forward has been replaced"
    weight: Any = layer.weight
    if type(weight) not in (nn.Parameter, Tensor) or weight.layout != torch.strided:
        return f"its weight is a {type(weight).__name__} with layout {weight.layout}"
    if weight.dtype not in FLOATS:
        return f"its weight is {weight.dtype}"
    if weight.device.type not in ("cpu", "cuda", "meta"):
        return f"its weight is on {weight.device}"
    if weight.is_cuda:
        try:
            context(weight.get_device())
        except Error as error:
            return str(error)
    return None if isinstance(layer, nn.Linear) else why_no_patches(layer)


def swap(model: nn.Module, *, static_weights: bool = False) -> SwapReport:
    """Makes each layer of `model` that qualifies one of ours, in place.

    Only its class changes, so parameters, ties, hooks, optimisers and state dicts are as before.
    `static_weights` is set on every layer of ours, those of an earlier call too.
    """
    report = SwapReport([], {})
    for name, layer in model.named_modules():
        if not any(isinstance(layer, kind) for kind in REPLACEMENTS):
            continue
        if not isinstance(layer, Layer):
            if reason := _why_not(layer):
                report.skipped[name] = reason
                continue
            layer.__class__ = REPLACEMENTS[type(layer)]
        assert isinstance(layer, Layer)
        layer.static_weights = static_weights
        report.swapped.append(name)
    return report


def unswap(model: nn.Module) -> None:
    """Makes each layer of ours PyTorch's again, for tools that look layers up by exact class."""
    for layer in model.modules():
        if isinstance(layer, Layer):
            layer.become_stock()
