"""A module that holds packed weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith import Error, Packing
from gemmsmith.torch._functions import linear
from gemmsmith.torch._layers import Layer
from gemmsmith.torch._packed import Packed


class PackedLinear(Layer):
    """A linear layer, or one matrix of each expert. It has no gradient.

    Its weights move with the module, but stay out of its state dict.
    """

    packed: Tensor
    packing: Packing | None = None

    def __init__(self, weight_shape: Sequence[int], bias: nn.Parameter | None = None) -> None:
        super().__init__()
        self.weight_shape, self.bias = torch.Size(weight_shape), bias
        self.out_features, self.in_features = weight_shape[-2:]
        self.register_buffer("packed", torch.empty(0, dtype=torch.int8), persistent=False)

    def hold(self, weights: Packed) -> None:
        if weights.shape != self.weight_shape:
            raise Error(
                f"The weights are {list(weights.shape)}. Expected {list(self.weight_shape)}."
            )
        self.packed, self.packing = weights.data, weights.packing
        if weights.bias is not None:
            self.bias = nn.Parameter(weights.bias, requires_grad=False)

    def forward(self, x: Tensor, bias: Tensor | None = None, ends: Tensor | None = None) -> Any:
        """FP32 inputs are rounded to bf16."""
        if self.packing is None:
            raise Error("The layer has no weights yet. Give it what `pack` returns, by `hold`.")
        weights = Packed(self.packed, self.packing, self.out_features, self.in_features, self.bias)
        narrow = x.bfloat16() if x.dtype == torch.float32 else x
        return linear(
            narrow, weights, bias, ends=ends, static_weights=self.static_weights, out_dtype=x.dtype
        )

    def extra_repr(self) -> str:
        return f"{list(self.weight_shape)}, {self.packing}"
