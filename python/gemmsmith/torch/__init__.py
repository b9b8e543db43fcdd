"""Operators and drop-in layers for PyTorch 2.9 and later, on the CPU and on a GPU."""

from gemmsmith.torch._devices import counters
from gemmsmith.torch._functions import (
    bmm,
    grouped_mm,
    layer_norm,
    linear,
    moe,
    quantize,
    rms_norm,
    scaled_mm,
)
from gemmsmith.torch._layers import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    Linear,
)
from gemmsmith.torch._moe import Router
from gemmsmith.torch._packed import Packed, pack
from gemmsmith.torch._packed_layer import PackedLinear
from gemmsmith.torch._settings import configure
from gemmsmith.torch._swap import SwapReport, swap, unswap

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "Packed",
    "PackedLinear",
    "Router",
    "SwapReport",
    "bmm",
    "configure",
    "counters",
    "grouped_mm",
    "layer_norm",
    "linear",
    "moe",
    "pack",
    "quantize",
    "rms_norm",
    "scaled_mm",
    "swap",
    "unswap",
]
