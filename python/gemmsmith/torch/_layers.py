"""Subclasses of PyTorch's layers that change nothing but who computes.

Each reads its weight once in a call, as PyTorch's do: a parametrisation may change its state at a
read. TorchScript skips a branch under `not is_scripting()` if that is the whole test.
"""
# ruff: noqa: SIM102

from collections.abc import Container
from types import MethodType
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch._jit_internal import is_scripting
from torch.nn import functional as F
from torch.nn.modules.conv import _ConvNd, _ConvTransposeNd

from gemmsmith import Error
from gemmsmith.torch._devices import context
from gemmsmith.torch._stand_ins import convolve, linear
from gemmsmith.torch._tensors import FLOATS
from gemmsmith.torch._watchers import ORDINARY


def why_not_tensor(weight: Any, dtypes: Container[torch.dtype] = FLOATS) -> str | None:
    if type(weight) not in ORDINARY or weight.layout != torch.strided:
        return f"its weight is a {type(weight).__name__} with layout {weight.layout}"
    if weight.dtype not in dtypes:
        return f"its weight is {weight.dtype}"
    if weight.device.type not in ("cpu", "cuda", "meta"):
        return f"its weight is on {weight.device}"
    if weight.is_cuda:
        try:
            context(weight.get_device())
        except Error as error:
            return str(error)
    return None


def _holder_of_forward(layer: nn.Module) -> str:
    """The attribute that a call ends in. A hook of accelerate's has moved it."""
    return "_old_forward" if hasattr(layer, "_hf_hook") else "forward"


def has_own_forward(layer: nn.Module) -> bool:
    forward = getattr(layer, _holder_of_forward(layer), None)
    return bool(forward == MethodType(type(layer).forward, layer))


def _change_class(layer: nn.Module, kind: type[nn.Module]) -> None:
    holder = _holder_of_forward(layer)
    is_bound = holder in vars(layer) and has_own_forward(layer)
    layer.__class__ = kind
    if is_bound:
        vars(layer)[holder] = MethodType(kind.forward, layer)


class Layer(nn.Module):
    weight: Tensor
    #: Promises that no kernel which may still be running at a call writes the weight.
    static_weights = False

    @classmethod
    def why_not(cls, layer: Any) -> str | None:
        """What keeps a layer of the stock class from becoming one of this."""
        if not has_own_forward(layer):
            return "its forward has been replaced"
        return cls._why_not_computed(layer)

    @staticmethod
    def _why_not_computed(layer: Any) -> str | None:
        return why_not_tensor(layer.weight)

    @classmethod
    def take(cls, layer: nn.Module) -> "Layer":
        _change_class(layer, cls)
        return cast(Layer, layer)

    def _is_static(self, weight: Tensor) -> bool:
        # Anything but a parameter was computed for this call, by a hook or a parametrisation.
        return self.static_weights and type(weight) is nn.Parameter

    def become_stock(self) -> None:
        for stock, ours in REPLACEMENTS.items():
            if type(self) is ours:
                vars(self).pop("static_weights", None)
                _change_class(self, stock)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # This marks a layer for torch.ao.quantization, which converts only the exact classes.
        if name == "qconfig" and value is not None:
            self.become_stock()


class Linear(Layer, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not is_scripting():
            y = linear(input, weight, bias, self._is_static(weight))
            if y is not None:
                return y
        return F.linear(input, weight, bias)


def why_no_patches(layer: Any) -> str | None:
    if tuple(layer.stride) != tuple(layer.kernel_size):
        return f"its stride, {layer.stride}, is not its kernel, {layer.kernel_size}"
    if layer.padding != "valid" and (layer.padding == "same" or any(layer.padding)):
        return f"its padding is {layer.padding}"
    if layer.padding_mode != "zeros":
        return f"its padding mode is {layer.padding_mode}"
    if any(layer.output_padding):
        return f"its output padding is {layer.output_padding}"
    if any(step != 1 for step in layer.dilation):
        return f"its dilation is {layer.dilation}"
    return f"it has {layer.groups} groups" if layer.groups != 1 else None


class _Patches(Layer):
    _rank: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if reason := why_no_patches(self):
            name = type(self).__name__
            raise Error(f"{name} does not cut patches: {reason}. Use torch.nn's.", "unsupported")

    @staticmethod
    def _why_not_computed(layer: Any) -> str | None:
        return why_not_tensor(layer.weight) or why_no_patches(layer)

    def _cuts_patches(self: Any) -> bool:
        """As far as the attributes tell. Any of them may have been set anew since the last call."""
        rank = self._rank
        return bool(
            self.padding in ((0,) * rank, "valid")
            and self.padding_mode == "zeros"
            and self.dilation == (1,) * rank
            and self.groups == 1
            and type(self.stride) is tuple
            and len(self.stride) == rank
        )


class _Conv(_Patches, _ConvNd):
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not is_scripting():
            if self._cuts_patches() and "_conv_forward" not in self.__dict__:
                y = convolve(input, weight, bias, self.stride, False, self._is_static(weight))
                if y is not None:
                    return y
        return self._conv_forward(input, weight, bias)


class _ConvTranspose(_Patches, _ConvTransposeNd):
    __constants__ = [*_ConvTransposeNd.__constants__, "_rank"]  # noqa: RUF012
    stride: Any
    padding: Any
    dilation: Any
    kernel_size: Any

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not is_scripting():
            if not self._cuts_patches() or self.padding == "valid":
                stock: Tensor = super().forward(input, output_size)
                return stock
        stride, padding, dilation, rank = self.stride, self.padding, self.dilation, self._rank
        extra = self._output_padding(
            input, output_size, stride, padding, self.kernel_size, rank, dilation
        )
        weight, bias = self.weight, self.bias
        if not is_scripting():
            if extra in ([0] * rank, (0,) * rank):
                y = convolve(input, weight, bias, stride, True, self._is_static(weight))
                if y is not None:
                    return y
        args = input, weight, bias, stride, padding, extra, self.groups, dilation
        if rank == 1:
            return F.conv_transpose1d(*args)
        return F.conv_transpose2d(*args) if rank == 2 else F.conv_transpose3d(*args)


class Conv1d(_Conv, nn.Conv1d):
    _rank = 1


class Conv2d(_Conv, nn.Conv2d):
    _rank = 2


class Conv3d(_Conv, nn.Conv3d):
    _rank = 3


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    _rank = 1


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    _rank = 2


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    _rank = 3


REPLACEMENTS: dict[type[nn.Module], type[Layer]] = {
    nn.Linear: Linear,
    nn.Conv1d: Conv1d,
    nn.Conv2d: Conv2d,
    nn.Conv3d: Conv3d,
    nn.ConvTranspose1d: ConvTranspose1d,
    nn.ConvTranspose2d: ConvTranspose2d,
    nn.ConvTranspose3d: ConvTranspose3d,
}
