"""Subclasses of PyTorch's layers that change nothing but who computes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemmsmith import Error
from gemmsmith.torch._devices import context
from gemmsmith.torch._functions import convolve, linear


class _Layer(nn.Module):
    weight: Tensor
    #: Promises that no kernel which may still be running at a call writes the weight.
    static_weights = False

    def _is_static(self, weight: Tensor) -> bool:
        # Anything but a parameter was computed for this call, by a hook or a parametrisation.
        return self.static_weights and type(weight) is nn.Parameter


class Linear(_Layer, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        return linear(input, weight, self.bias, static_weights=self._is_static(weight))


def _why_no_patches(layer: Any) -> str | None:
    if tuple(layer.stride) != tuple(layer.kernel_size):
        return f"its stride, {layer.stride}, is not its kernel, {layer.kernel_size}"
    if layer.padding != "valid" and (layer.padding == "same" or any(layer.padding)):
        return f"its padding is {layer.padding}"
    if any(layer.output_padding):
        return f"its output padding is {layer.output_padding}"
    if any(step != 1 for step in layer.dilation):
        return f"its dilation is {layer.dilation}"
    return f"it has {layer.groups} groups" if layer.groups != 1 else None


class _Conv(_Layer):
    bias: Tensor | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if reason := _why_no_patches(self):
            name = type(self).__name__
            raise Error(f"{name} does not cut patches: {reason}. Use torch.nn's.", "unsupported")

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        return convolve(input, weight, self.bias, False, self._is_static(weight))


class _ConvTranspose(_Conv):
    _output_padding: Any
    kernel_size: tuple[int, ...]

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight, bias, kernel = self.weight, self.bias, self.kernel_size
        rank = len(kernel)
        extra = self._output_padding(input, output_size, kernel, (0,) * rank, kernel, rank)
        if not any(extra):
            return convolve(input, weight, bias, True, self._is_static(weight))
        # No patch reaches the extra elements, which hold the bias alone.
        y = convolve(input, weight, None, True, self._is_static(weight))
        y = nn.functional.pad(y, [side for after in reversed(extra) for side in (0, after)])
        return y if bias is None else y + bias.to(y.dtype).view(-1, *(1,) * rank)


class Conv1d(_Conv, nn.Conv1d):
    pass


class Conv2d(_Conv, nn.Conv2d):
    pass


class Conv3d(_Conv, nn.Conv3d):
    pass


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    pass


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    pass


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    pass


_REPLACEMENTS: dict[type[nn.Module], type[_Layer]] = {
    nn.Linear: Linear,
    nn.Conv1d: Conv1d,
    nn.Conv2d: Conv2d,
    nn.Conv3d: Conv3d,
    nn.ConvTranspose1d: ConvTranspose1d,
    nn.ConvTranspose2d: ConvTranspose2d,
    nn.ConvTranspose3d: ConvTranspose3d,
}


class SwapReport(NamedTuple):
    """Linear and convolutional layers by name: ours now, and left alone with the reason."""

    swapped: list[str]
    skipped: dict[str, str]


def _why_not(layer: nn.Module) -> str | None:
    if type(layer) not in _REPLACEMENTS:
        return f"{type(layer).__name__} is a subclass, which may compute something else"
    if "forward" in vars(layer):
        return "its forward has been replaced"
    weight: Any = layer.weight
    if type(weight) not in (nn.Parameter, Tensor) or weight.layout != torch.strided:
        return f"its weight is a {type(weight).__name__} with layout {weight.layout}"
    if weight.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        return f"its weight is {weight.dtype}"
    if weight.device.type not in ("cpu", "cuda", "meta"):
        return f"its weight is on {weight.device}"
    if weight.is_cuda:
        try:
            context(weight.get_device())
        except Error as error:
            return str(error)
    return None if isinstance(layer, nn.Linear) else _why_no_patches(layer)


def swap(model: nn.Module, *, static_weights: bool = False) -> SwapReport:
    """Makes each layer of `model` that qualifies one of ours, in place.

    Only its class changes, so parameters, ties, hooks, optimisers and state dicts are as before.
    `static_weights` is set on every layer of ours, those of an earlier call too.
    """
    report = SwapReport([], {})
    for name, layer in model.named_modules():
        if not any(isinstance(layer, kind) for kind in _REPLACEMENTS):
            continue
        if not isinstance(layer, _Layer):
            if reason := _why_not(layer):
                report.skipped[name] = reason
                continue
            layer.__class__ = _REPLACEMENTS[type(layer)]
        assert isinstance(layer, _Layer)
        layer.static_weights = static_weights
        report.swapped.append(name)
    return report
