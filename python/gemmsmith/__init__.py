"""Matrix multiplication, compiled at run time, on the tensors of any library that speaks DLPack.

`gemmsmith.torch` has operators and layers for PyTorch.
"""

from gemmsmith._native import Chain, Context, Conv, Gemm, Moe, Norm, Quantizer, tensors, validate
from gemmsmith._native import __version__ as __version__
from gemmsmith._records import (
    ChainProblem,
    Component,
    ConvProblem,
    Counters,
    Error,
    Kernel,
    Layout,
    MoeProblem,
    NamedOperand,
    NormProblem,
    Options,
    Packing,
    Problem,
    QuantizerProblem,
    Range,
    Routing,
    Schedule,
    TensorInfo,
    Tile,
    up_to,
)

__all__ = [
    "Chain",
    "ChainProblem",
    "Component",
    "Context",
    "Conv",
    "ConvProblem",
    "Counters",
    "Error",
    "Gemm",
    "Kernel",
    "Layout",
    "Moe",
    "MoeProblem",
    "NamedOperand",
    "Norm",
    "NormProblem",
    "Options",
    "Packing",
    "Problem",
    "Quantizer",
    "QuantizerProblem",
    "Range",
    "Routing",
    "Schedule",
    "TensorInfo",
    "Tile",
    "tensors",
    "up_to",
    "validate",
]
