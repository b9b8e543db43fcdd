"""The structs of the C++ API, with its names and defaults. Its headers document every field.

The extension reads and makes these by the library's table of fields.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Type = Literal["f32", "tf32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "int8", "int32", "int64"]
Scaling = Literal[
    "none", "tensor", "row", "block", "row_tensor", "tensor_row", "block_1x128", "weight_row"
]
Granularity = Literal["none", "tensor", "row", "block_1x128", "block_128x128"]
Form = Literal["dense", "strided", "pointers", "groups", "experts", "masked"]
OnMiss = Literal["compile", "warn", "fail"]
Status = Literal[
    "invalid_argument",
    "unsupported",
    "unavailable",
    "compile_failed",
    "runtime_failed",
    "cache_miss",
]


class Error(RuntimeError):
    """Every failure that gemmsmith reports. It names the field, its value and the remedy."""

    def __init__(self, message: str, status: Status = "invalid_argument") -> None:
        super().__init__(message)
        self.status = status


class Range(NamedTuple):
    """The values that a size may take at launch. An integer stands for exactly that size."""

    min: int
    max: int


def up_to(max: int) -> Range:
    return Range(0, max)


class Layout(NamedTuple):
    """Where an operand's elements lie. A tensor keeps its shape: a transposed A is [m, k]."""

    transposed: bool = False
    stride: int = 0
    batch_stride: int | None = None
    inner_stride: int | None = None


PACKED = Layout()


class NamedOperand(NamedTuple):
    """A tensor that an epilogue reads."""

    name: str
    type: Type = "f32"
    layout: Layout = PACKED
    extent: Literal["scalar", "m", "n", "matrix"] | None = None


class Packing(NamedTuple):
    """The format of a B that was packed with its scales."""

    code: Literal["int4", "e2m1", "int8", "e4m3", "e5m2"] = "int4"
    group: int = 128
    scale: Literal["f32", "bf16", "f16", "e4m3", "e8m0"] = "bf16"
    zero_points: bool = False


@dataclass(frozen=True, kw_only=True)
class Problem:
    """D[m,n] = epilogue(A[m,k] * B[n,k]^T)."""

    m: int | Range
    n: int
    k: int
    a: Type = "bf16"
    b: Type | None = None
    d: Type | None = None
    packing: Packing | None = None
    scaling: Scaling = "none"
    fast_accum: bool = False

    alpha: float = 1
    beta: float = 0
    bias: Type | None = None
    epilogue: str = ""
    operands: tuple[NamedOperand, ...] = ()
    gating: Literal["none", "halves", "interleaved"] = "none"
    d_scaling: Granularity = "none"

    form: Form = "dense"
    batch: int | Range = 1
    inner_batch: int = 1
    gather: bool = False
    scatter: bool = False

    a_layout: Layout = PACKED
    b_layout: Layout = PACKED
    c_layout: Layout = PACKED
    d_layout: Layout = PACKED
    scale_a_layout: Layout = PACKED
    scale_b_layout: Layout = PACKED
    bias_layout: Layout = PACKED
    scale_d_layout: Layout = PACKED


@dataclass(frozen=True, kw_only=True)
class ConvProblem:
    """A convolution whose stride equals its kernel, on tensors of PyTorch's shapes."""

    batch: int | Range = 1
    in_channels: int
    out_channels: int
    size: tuple[int, ...]
    kernel: tuple[int, ...]
    transposed: bool = False
    channels_last: bool = False
    weight_channels_last: bool = False
    type: Type = "bf16"
    bias: bool = False
    gradients: bool = False
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1


@dataclass(frozen=True, kw_only=True)
class QuantizerProblem:
    """Turns x [m, k] into the 8-bit elements and FP32 scales that a product reads."""

    m: int | Range
    k: int
    x: Type = "bf16"
    q: Type = "e4m3"
    granularity: Granularity = "row"
    given_scale: bool = False
    x_layout: Layout = PACKED
    q_layout: Layout = PACKED
    scale_layout: Layout = PACKED
    power_of_two: bool = False


@dataclass(frozen=True, kw_only=True)
class NormProblem:
    """RMSNorm, or if `centered` LayerNorm, over each row of x [m, k] or of x + residual."""

    m: int | Range
    k: int
    x: Type = "bf16"
    y: Type | None = None
    centered: bool = False
    eps: float = 1e-5
    weight: Type | None = None
    bias: Type | None = None
    weight_offset: float = 0
    residual: bool = False
    second_residual: bool = False
    granularity: Granularity = "none"
    given_scale: bool = False
    power_of_two: bool = False
    x_layout: Layout = PACKED
    residual_layout: Layout = PACKED
    y_layout: Layout = PACKED
    sum_layout: Layout = PACKED
    scale_layout: Layout = PACKED


@dataclass(frozen=True, kw_only=True)
class ChainProblem:
    """A norm or a quantiser, and then the product whose A it makes."""

    norm: NormProblem | None = None
    quantizer: QuantizerProblem | None = None
    product: Problem


class Routing(NamedTuple):
    """Picks each token's experts from a router's logits."""

    scoring: Literal["softmax", "sigmoid"] = "softmax"
    logits: Type = "f32"
    bias: bool = False
    groups: int = 1
    kept_groups: int = 1
    renormalize: bool = False
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class MoeProblem:
    """A layer of experts, of which each of m tokens visits `picks`."""

    m: int | Range
    picks: int
    experts: int
    hidden: int
    width: int
    x: Type = "bf16"
    a: Type | None = None
    b: Type | None = None
    up_packing: Packing | None = None
    down_packing: Packing | None = None
    scaling: Scaling = "none"
    power_of_two: bool = False
    fast_accum: bool = False
    bias: Type | None = None
    activation: str = "silu(gate) * up"
    gating: Literal["none", "halves", "interleaved"] = "none"
    ids: Type = "int32"
    all_experts: int = 0
    routing: Routing | None = None
    weighs_input: bool = False
    shared: bool = False
    max_workspace: int = 1 << 30
    x_layout: Layout = PACKED
    y_layout: Layout = PACKED
    up_layout: Layout = PACKED
    down_layout: Layout = PACKED


class Tile(NamedTuple):
    m: int
    n: int
    k: int


class Schedule(NamedTuple):
    """The planner fills in what is None. It honours what is set, or refuses with the reason."""

    tile: Tile | None = None
    stages: int | None = None
    cluster: int | None = None
    cluster_axis: Literal["m", "n"] | None = None
    split_k: int | None = None
    tma: bool | None = None
    persistent: bool | None = None
    swap: bool | None = None
    device_maps: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to compute: promises about the caller, limits, and any fields of the schedule."""

    schedule: Schedule = Schedule()  # noqa: RUF009 (it is a tuple)
    static_weights: bool = False
    dependent_launch: bool = True
    batch_invariant: bool = False
    max_sms: int = 0
    max_threads: int = 0


class Kernel(NamedTuple):
    """One kernel of a plan."""

    schedule: Schedule
    serves: tuple[Range, ...]
    threads: int
    registers: int
    shared_bytes: int
    estimated_us: float
    reason: str
    name: str = ""


class TensorInfo(NamedTuple):
    """One tensor of a problem. Strides count elements."""

    type: Type
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    written: bool


class Counters(NamedTuple):
    """Kernels that a context has compiled or found in the cache, and the time that took."""

    compiled: int
    cached: int
    compile_seconds: float
    load_seconds: float
    from_layers: int
    missed: int
    unusable: int
    evicted: int
    unstored: int


class Component(NamedTuple):
    """A device, a compiler or the cache, and what was found of it."""

    name: str
    found: bool
    detail: str
