"""Computes a layer with gemmsmith, from the tensors that vLLM prepared for its own kernel.

Nothing is copied, so whatever vLLM does to the weights later, as when it updates them or sleeps,
needs nothing of us. Weights of 4 bits come through `_packing.py`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from vllm.model_executor.layers.linear import UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod

from gemmsmith import Error
from gemmsmith._records import Granularity
from gemmsmith.torch._scales import GRANULARITIES
from gemmsmith.vllm import _operator

_Apply = Callable[[Any, Any, Tensor | None], Tensor]

_SCALINGS = {both: scaling for scaling, both in GRANULARITIES.items()}

#: By the rows and columns that vLLM's `GroupShape` gives a scale, where -1 is all.
_GROUPS: dict[tuple[int, ...], Granularity] = {
    (-1, -1): "tensor",
    (1, -1): "row",
    (1, 128): "block_1x128",
}


def leave(reason: str) -> NoReturn:
    raise Error(reason, "unsupported")


@dataclasses.dataclass(frozen=True)
class Scheme:
    """How a layer's tensors are quantised, and where vLLM keeps them."""

    #: Of the input and the result.
    dtype: torch.dtype
    inputs: Granularity = "none"
    weights: Granularity = "none"
    #: The inputs' scale comes from the checkpoint.
    static: bool = False
    power_of_two: bool = False
    #: The layer holds its weight as [k, n].
    transposed: bool = False
    weight_name: str = "weight"
    scale_name: str = "weight_scale"
    #: As the operator takes it.
    packed: str = ""

    def __call__(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.multiply(layer, x, getattr(layer, self.weight_name), bias)

    def multiply(self, layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight = weight.t() if self.transposed else weight
        weight_scale = None if self.weights == "none" else getattr(layer, self.scale_name)
        scales = weight_scale, layer.input_scale if self.static else None
        scaling = _SCALINGS[self.inputs, self.weights]
        settings = self.packed, scaling, self.power_of_two, "", None, 0.0
        return _operator.layer(x, weight, bias, *scales, None, None, None, *settings)[0]

    def describe(self, layer: Any) -> str:
        dtype = str(layer.weight.dtype).removeprefix("torch.")
        if self.inputs == "none":
            return dtype
        given = "static" if self.static else "dynamic"
        return f"{dtype} with {self.weights} scales, and inputs with {given} {self.inputs} scales"


class _Served:
    """Stands in for the function by which vLLM's kernel computes a layer."""

    def __init__(self, scheme: Scheme, stock: _Apply) -> None:
        self.scheme, self.stock = scheme, stock

    def __call__(self, layer: Any, x: Any, bias: Tensor | None = None) -> Tensor:
        if isinstance(x, Tensor) and x.dtype == self.scheme.dtype:
            return self.scheme(layer, x, bias)
        return self.stock(layer, x, bias)


def _by_channel(layer: Any, dtype: torch.dtype, inputs: Granularity, static: bool) -> Scheme:
    weights: Granularity = "tensor" if layer.weight_scale.numel() == 1 else "row"
    return Scheme(dtype, inputs, weights, static, transposed=True)


def _read_int8(layer: Any, kernel: Any) -> Scheme:
    if not kernel.config.input_symmetric:
        leave("its inputs have zero points.")
    static = kernel.config.is_static_input_scheme
    return _by_channel(layer, layer.params_dtype, "tensor" if static else "row", static)


def _read_fp8(layer: Any, kernel: Any) -> Scheme:
    config = kernel.config
    scale = config.activation_quant_key.scale
    inputs = _GROUPS.get(tuple(scale.group_shape))
    if inputs is None or getattr(layer, "input_scale_ub", None) is not None:
        leave("its inputs have groups other than 128, or a bound on their scales.")
    if inputs != "block_1x128":
        return _by_channel(layer, config.out_dtype, inputs, scale.static)
    if tuple(config.weight_quant_key.scale.group_shape) != (128, 128):
        leave("its blocks are not 128 x 128.")
    inverse = getattr(layer, "weight_scale_inv", None) is not None
    return Scheme(
        config.out_dtype,
        inputs,
        "block_128x128",
        power_of_two=bool(getattr(kernel, "fallback", kernel).quant_fp8.use_ue8m0),
        scale_name="weight_scale_inv" if inverse else "weight_scale",
    )


#: vLLM's kernels whose tensors we can read, by their names in each known version.
_READERS = {
    "CutlassInt8ScaledMMLinearKernel": _read_int8,
    "CutlassInt8LinearKernel": _read_int8,
    "CutlassFP8ScaledMMLinearKernel": _read_fp8,
    "CutlassFp8LinearKernel": _read_fp8,
    "CutlassFp8BlockScaledMMKernel": _read_fp8,
    "CutlassFp8BlockLinearKernel": _read_fp8,
    "DeepGemmFp8BlockScaledMMKernel": _read_fp8,
    "DeepGemmFp8BlockLinearKernel": _read_fp8,
    "FlashInferFp8DeepGEMMDynamicBlockScaledKernel": _read_fp8,
    "FlashInferFp8DeepGemmDynamicBlockLinearKernel": _read_fp8,
}


def owner_of(layer: Any) -> Any:
    """The object that holds the layer's kernel."""
    return getattr(layer, "scheme", None) or layer.quant_method


def _read(layer: Any) -> tuple[Scheme, Any, str]:
    """Also the object that computes the layer, and the name of the function that does."""
    method = layer.quant_method
    if type(method) in (UnquantizedLinearMethod, UnquantizedEmbeddingMethod):
        if layer.weight.dtype not in (torch.bfloat16, torch.float16):
            leave(f"cuBLAS is faster in {layer.weight.dtype}.")
        return Scheme(layer.weight.dtype), method, "apply"
    owner = owner_of(layer)
    for kernel in vars(owner).values():
        if reader := _READERS.get(type(kernel).__name__):
            return reader(layer, kernel), kernel, "apply_weights"
    leave(f"gemmsmith has no kernel for {type(owner).__name__}.")


def take(layer: Any) -> str:
    """Compiles the layer's kernels and puts them in vLLM's place, or raises why it cannot."""
    scheme, owner, name = _read(layer)
    stock = getattr(owner, name)
    if not isinstance(stock, _Served):
        compile_ahead(scheme, layer, layer.weight, _depth(scheme, layer))
        setattr(owner, name, _Served(scheme, stock))
        # vLLM would otherwise quantise some inputs ahead, and hand them over in a type of its own.
        layer.requires_unquantized_input = True
    return scheme.describe(layer)


def _depth(scheme: Scheme, layer: Any) -> int:
    weight = layer.weight
    k: int = getattr(layer, "input_size_per_partition", None) or weight.shape[-1]
    n = sum(getattr(layer, "output_partition_sizes", weight.shape[:1]))
    if weight.shape != ((k, n) if scheme.transposed else (n, k)):
        leave("vLLM has padded or reshaped its weight.")
    return k


@torch.inference_mode()
def compile_ahead(scheme: Scheme, layer: Any, weight: Tensor, k: int) -> None:
    """One row compiles for all, also where start-up never runs the layer."""
    x = torch.zeros(1, k, dtype=scheme.dtype, device=weight.device)
    # vLLM adds a bias on one rank only where the ranks' results are summed.
    for bias in {None, getattr(layer, "bias", None)}:
        scheme.multiply(layer, x, weight, bias)
