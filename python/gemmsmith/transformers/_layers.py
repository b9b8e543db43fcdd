"""Subclasses of Transformers' own linear layers, for `swap`."""

from typing import Any

import torch
from torch import Tensor
from transformers import pytorch_utils
from transformers.integrations import finegrained_fp8

from gemmsmith import Error
from gemmsmith.torch._handles import give_way
from gemmsmith.torch._layers import REPLACEMENTS, Layer
from gemmsmith.torch._stand_ins import linear, without_default_device
from gemmsmith.transformers._projection import FP8, Projection, scaling_of, why_not_fp8


class Conv1D(Layer, pytorch_utils.Conv1D):
    """GPT-2's linear layer, whose weight is [k, n]."""

    bias: Tensor

    def forward(self, x: Tensor) -> Any:
        weight = self.weight
        y = linear(x, weight.t(), self.bias, self._is_static(weight))
        return super().forward(x) if y is None else y


class FP8Linear(Layer, finegrained_fp8.FP8Linear):
    bias: Tensor | None
    weight_scale_inv: Tensor
    activation_scale: Tensor | None

    @staticmethod
    def _why_not_computed(layer: Any) -> str | None:
        return why_not_fp8(layer, layer.weight)

    def forward(self, input: Tensor) -> Any:
        weight = self.weight
        if weight.dtype != FP8:
            # The checkpoint has not quantised this layer.
            y = linear(input, weight, self.bias, self._is_static(weight))
        elif torch.is_grad_enabled() and input.requires_grad:
            y = None
        else:
            y = self._scaled(input)
        return super().forward(input) if y is None else y

    def _scaled(self, x: Tensor) -> Tensor | None:
        scales = scaling_of(self), self.weight_scale_inv, self.activation_scale
        projection = Projection(self.weight, self.bias, False, *scales)
        if not projection.takes(x):
            return without_default_device(self._scaled, x)
        try:
            with torch.no_grad():
                y: Tensor = projection(x, self.static_weights)
            return y
        except Error as error:
            give_way(error)
        return None


REPLACEMENTS.update({pytorch_utils.Conv1D: Conv1D, finegrained_fp8.FP8Linear: FP8Linear})
