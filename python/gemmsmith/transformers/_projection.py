"""One weight of Transformers' FP8 layers or of its experts, and the product by it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemmsmith._records import Scaling
from gemmsmith.torch import PackedLinear, grouped_mm, linear, quantize
from gemmsmith.torch._layers import why_not_tensor
from gemmsmith.torch._scales import GRANULARITIES
from gemmsmith.torch._stand_ins import are_for_a_graph
from gemmsmith.torch._tensors import FLOATS
from gemmsmith.torch._watchers import are_direct

FP8 = torch.float8_e4m3fn
_BLOCKS: dict[tuple[int, ...], Scaling] = {(128, 128): "block", (1, 128): "block_1x128"}


def scaling_of(module: Any) -> Scaling | None:
    """That of an FP8 module, if gemmsmith has it."""
    is_static = module.activation_scheme == "static"
    if module.block_size is None:
        return "tensor" if is_static else "row_tensor"
    return None if is_static else _BLOCKS.get(tuple(module.block_size))


def why_not_fp8(module: Any, weight: Tensor) -> str | None:
    if weight.dtype not in FLOATS and not scaling_of(module):
        return f"it has {module.activation_scheme} inputs and blocks of {module.block_size}"
    return why_not_tensor(weight, (FP8, *FLOATS))


class Projection(NamedTuple):
    #: With K last, or with K in the middle if `transposed`.
    weight: Tensor
    bias: Tensor | None
    transposed: bool = False
    scaling: Scaling | None = "none"
    scale: Tensor | None = None
    input_scale: Tensor | None = None

    @property
    def experts(self) -> int:
        return len(self.weight)

    def takes(self, x: Tensor) -> bool:
        weight = self.weight
        if not (are_direct(x, weight, self.bias) or are_for_a_graph(x, weight, self.bias)):
            return False
        if x.dtype not in FLOATS or x.device != weight.device or not (x.is_cuda or x.is_cpu):
            return False
        if self.scale is not None:
            return weight.dtype == FP8 and self.scaling is not None
        is_cast = weight.dtype in FLOATS and torch.is_autocast_enabled(x.device.type)
        return is_cast or weight.dtype == x.dtype

    def __call__(self, x: Tensor, static_weights: bool, ends: Tensor | None = None) -> Any:
        weight = self.weight.mT if self.transposed else self.weight
        # Anything but a parameter was computed for this call, and so are converted scales.
        static_weights = static_weights and type(self.weight) is nn.Parameter
        if ends is not None and self.scale is None and torch.is_grad_enabled():
            return self._with_gradients(x, weight, ends)
        if self.scale is None:
            return linear(x, weight, self.bias, ends=ends, static_weights=static_weights)
        assert self.scaling
        q, scale = quantize(
            x,
            GRANULARITIES[self.scaling][0],
            scale=None if self.input_scale is None else self.input_scale.float(),
            power_of_two=self.scale.dtype == torch.float8_e8m0fnu,
        )
        return linear(
            q,
            weight,
            self.bias,
            scaling=self.scaling,
            scale_x=scale,
            scale_weight=self.scale.float(),
            ends=ends,
            static_weights=static_weights and self.scale.dtype == torch.float32,
            out_dtype=x.dtype,
        )

    def _with_gradients(self, x: Tensor, weight: Tensor, ends: Tensor) -> Tensor:
        y = grouped_mm(x, weight.mT, ends)
        if self.bias is None:
            return y
        # Rows past the last end get a bias of zeros.
        rows = torch.arange(len(x), dtype=ends.dtype, device=ends.device)
        biases = nn.functional.pad(self.bias, (0, 0, 0, 1)).to(y.dtype)
        return y + biases[torch.searchsorted(ends, rows, right=True)]


class PackedProjection(NamedTuple):
    layer: PackedLinear
    bias: Tensor | None

    @property
    def experts(self) -> int:
        return self.layer.weight_shape[0]

    def takes(self, x: Tensor) -> bool:
        return True

    def __call__(self, x: Tensor, static_weights: bool, ends: Tensor) -> Any:
        return self.layer(x, self.bias, ends)
