"""gemmsmith's C ABI through ctypes, for benchmarks. Names are those of gemmsmith.h.

    gemm = Context().compile(Problem(m=up_to(64), n=128, k=256, a=Type.F16), Options(stages=4))
    gemm.launch(Args(m=3, a=a.data_ptr(), b=b.data_ptr(), d=d.data_ptr()), stream)

The library is $GEMMSMITH_LIBRARY, or else build/libgemmsmith.so.
"""

import ctypes
import functools
import os
import weakref
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
    sizeof,
)
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar

UNSET = -(2**63)
MAX_OPERANDS = 8

Status = IntEnum(
    "Status",
    "OK INVALID_ARGUMENT UNSUPPORTED UNAVAILABLE COMPILE_FAILED RUNTIME_FAILED CACHE_MISS",
    start=0,
)
Type = IntEnum("Type", "UNSET F32 TF32 BF16 F16 E4M3 E5M2 E4M3FNUZ INT8 INT32", start=0)
Scaling = IntEnum("Scaling", "NONE TENSOR ROW BLOCK ROW_TENSOR TENSOR_ROW BLOCK_1X128", start=0)
Granularity = IntEnum("Granularity", "NONE TENSOR ROW BLOCK_1X128 BLOCK_128X128", start=0)
Extent = IntEnum("Extent", "UNSET SCALAR M N MATRIX", start=0)
Gating = IntEnum("Gating", "NONE HALVES INTERLEAVED", start=0)
Form = IntEnum("Form", "DENSE STRIDED POINTERS GROUPS EXPERTS MASKED", start=0)
Axis = IntEnum("Axis", "UNSET M N", start=0)
OnMiss = IntEnum("OnMiss", "UNSET COMPILE WARN FAIL", start=0)
Switch = IntEnum("Switch", "UNSET OFF ON", start=-1)


class Error(RuntimeError):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def _fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, ctype) for ctype, names in runs for name in names.split()]


class _Struct(Structure):
    def __setattr__(self, name: str, value: object) -> None:
        # ctypes would take a misspelt field for a new attribute.
        if not hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no field {name}")
        super().__setattr__(name, value)


class _SizedStruct(_Struct):
    """Starts from the library's defaults."""

    _init: ClassVar[str]

    def __init__(self, **fields: object) -> None:
        getattr(library(), self._init)(byref(self), sizeof(self))
        super().__init__(**fields)


class ContextOptions(_SizedStruct):
    _init = "gs_context_options_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_char_p, "target cache_dir"),
        (c_void_p, "warn warn_data log log_data cache_layers"),
        (c_size_t, "cache_layer_count"),
        (c_int64, "cache_max_bytes"),
        (c_int32, "on_miss trust_cache"),
        (c_char_p, "tuning record"),
        (c_int32, "sms ignore_tuning"),
    )


class Counters(_Struct):
    _fields_ = _fields(
        (c_int64, "compiled cached"),
        (c_double, "compile_seconds load_seconds"),
        (c_int64, "from_layers missed unusable evicted unstored"),
    )


class Range(_Struct):
    _fields_ = _fields((c_int64, "min max"))


def exactly(size: int) -> Range:
    return Range(size, size)


def up_to(size: int) -> Range:
    return Range(0, size)


class Layout(_Struct):
    _fields_ = _fields((c_int64, "stride batch_stride inner_stride"), (c_int32, "transposed"))

    def __init__(self, **fields: int) -> None:
        super().__init__(**{"batch_stride": UNSET, "inner_stride": UNSET, **fields})


class NamedOperand(_Struct):
    _fields_ = _fields((c_char_p, "name"), (c_int32, "type extent"), (Layout, "layout"))

    def __init__(self, **fields: object) -> None:
        super().__init__(**{"layout": Layout(), **fields})


class Problem(_SizedStruct):
    _init = "gs_problem_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (Range, "m"),
        (c_int64, "n k"),
        (c_int32, "a b d scaling fast_accum"),
        (c_float, "alpha beta"),
        (c_int32, "bias"),
        (Range, "batch"),
        (c_int64, "inner_batch"),
        (c_int32, "form gather scatter"),
        (Layout, "a_layout b_layout c_layout d_layout scale_a_layout scale_b_layout bias_layout"),
        (Layout, "scale_d_layout"),
        (c_char_p, "epilogue"),
        (NamedOperand * MAX_OPERANDS, "operands"),
        (c_int32, "gating d_scaling"),
    )


class Tile(_Struct):
    _fields_ = _fields((c_int32, "m n k"))


class Options(_SizedStruct):
    _init = "gs_options_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int32, "static_weights dependent_launch batch_invariant max_sms max_threads"),
        (Tile, "tile"),
        (c_int32, "stages cluster split_k cluster_axis tma persistent swap device_maps"),
    )


class Group(_Struct):
    _fields_ = _fields(
        (c_int64, "m n k"),
        (c_void_p, "a b c d scale_a scale_b bias"),
        (c_int64, "a_stride b_stride c_stride d_stride"),
    )


class RowMap(_Struct):
    _fields_ = _fields((c_void_p, "index"), (c_int64, "rows"))


class Args(_SizedStruct):
    _init = "gs_args_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "m batch"),
        (c_void_p, "a b c d scale_a scale_b bias groups ends counts"),
        (c_int64, "expected_m"),
        (RowMap, "gather scatter"),
        (c_void_p, "workspace"),
        (c_void_p * MAX_OPERANDS, "operands"),
        (c_void_p, "scale_d"),
    )


class QuantizerProblem(_SizedStruct):
    _init = "gs_quantizer_problem_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (Range, "m"),
        (c_int64, "k"),
        (c_int32, "x q granularity given_scale"),
        (Layout, "x_layout q_layout scale_layout"),
    )


class QuantizerArgs(_SizedStruct):
    _init = "gs_quantizer_args_init"
    _fields_ = _fields((c_size_t, "size"), (c_int64, "m"), (c_void_p, "x q scale workspace"))


Axes = c_int64 * 3


class ConvProblem(_SizedStruct):
    _init = "gs_conv_problem_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (Range, "batch"),
        (c_int64, "in_channels out_channels"),
        (c_int32, "dims type"),
        (Axes, "x_size kernel stride padding dilation"),
        (c_int64, "groups"),
        (c_int32, "transposed channels_last bias gradients"),
    )


class ConvArgs(_SizedStruct):
    _init = "gs_conv_args_init"
    _fields_ = _fields(
        (c_size_t, "size"), (c_int64, "batch"), (c_void_p, "x weight bias y workspace")
    )


class ConvGradientArgs(_SizedStruct):
    _init = "gs_conv_gradient_args_init"
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "batch"),
        (c_void_p, "x weight dy dx dweight dbias workspace"),
    )


# Each function's result, and then its parameters.
PROTOTYPES: dict[str, list[Any]] = {
    "gs_version": [c_char_p],
    "gs_last_error": [c_char_p],
    "gs_context_options_init": [None, POINTER(ContextOptions), c_size_t],
    "gs_problem_init": [None, POINTER(Problem), c_size_t],
    "gs_options_init": [None, POINTER(Options), c_size_t],
    "gs_args_init": [None, POINTER(Args), c_size_t],
    "gs_quantizer_problem_init": [None, POINTER(QuantizerProblem), c_size_t],
    "gs_quantizer_args_init": [None, POINTER(QuantizerArgs), c_size_t],
    "gs_conv_problem_init": [None, POINTER(ConvProblem), c_size_t],
    "gs_conv_args_init": [None, POINTER(ConvArgs), c_size_t],
    "gs_conv_gradient_args_init": [None, POINTER(ConvGradientArgs), c_size_t],
    "gs_context_create": [c_int32, POINTER(ContextOptions), POINTER(c_void_p)],
    "gs_context_destroy": [None, c_void_p],
    "gs_context_target": [c_char_p, c_void_p],
    "gs_context_counters": [c_int32, c_void_p, POINTER(Counters), c_size_t],
    "gs_compile": [c_int32, c_void_p, POINTER(Problem), POINTER(Options), POINTER(c_void_p)],
    "gs_precompile": [c_int32, c_void_p, POINTER(Problem), POINTER(Options)],
    "gs_gemm_destroy": [None, c_void_p],
    "gs_gemm_workspace_bytes": [c_size_t, c_void_p],
    "gs_launch": [c_int32, c_void_p, POINTER(Args), c_void_p],
    "gs_check": [c_int32, c_void_p, POINTER(Args), c_void_p],
    "gs_compile_quantizer": [
        c_int32,
        c_void_p,
        POINTER(QuantizerProblem),
        POINTER(Options),
        POINTER(c_void_p),
    ],
    "gs_precompile_quantizer": [c_int32, c_void_p, POINTER(QuantizerProblem), POINTER(Options)],
    "gs_quantizer_destroy": [None, c_void_p],
    "gs_quantizer_workspace_bytes": [c_size_t, c_void_p],
    "gs_quantizer_launch": [c_int32, c_void_p, POINTER(QuantizerArgs), c_void_p],
    "gs_convert_to_fnuz": [c_int32, c_void_p, c_size_t, c_void_p, c_size_t],
    "gs_compile_conv": [
        c_int32,
        c_void_p,
        POINTER(ConvProblem),
        POINTER(Options),
        POINTER(c_void_p),
    ],
    "gs_precompile_conv": [c_int32, c_void_p, POINTER(ConvProblem), POINTER(Options)],
    "gs_conv_destroy": [None, c_void_p],
    "gs_conv_workspace_bytes": [c_size_t, c_void_p],
    "gs_conv_forward": [c_int32, c_void_p, POINTER(ConvArgs), c_void_p],
    "gs_conv_backward": [c_int32, c_void_p, POINTER(ConvGradientArgs), c_void_p],
}


@functools.cache
def library() -> ctypes.CDLL:
    built = Path(__file__).resolve().parent / "../../build/libgemmsmith.so"
    loaded = ctypes.CDLL(os.environ.get("GEMMSMITH_LIBRARY") or os.path.normpath(built))
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


def _check(status: int) -> None:
    if status != Status.OK:
        raise Error(Status(status), library().gs_last_error().decode(errors="replace"))


class Gemm:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        weakref.finalize(self, library().gs_gemm_destroy, handle)
        self.workspace_bytes: int = library().gs_gemm_workspace_bytes(handle)

    def launch(self, args: Args, stream: int | None = None) -> None:
        _check(library().gs_launch(self._handle, args, stream))

    def check(self, args: Args, stream: int | None = None) -> None:
        _check(library().gs_check(self._handle, args, stream))


class Quantizer:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        weakref.finalize(self, library().gs_quantizer_destroy, handle)
        self.workspace_bytes: int = library().gs_quantizer_workspace_bytes(handle)

    def launch(self, args: QuantizerArgs, stream: int | None = None) -> None:
        _check(library().gs_quantizer_launch(self._handle, args, stream))


class Conv:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        weakref.finalize(self, library().gs_conv_destroy, handle)
        self.workspace_bytes: int = library().gs_conv_workspace_bytes(handle)

    def forward(self, args: ConvArgs, stream: int | None = None) -> None:
        _check(library().gs_conv_forward(self._handle, args, stream))

    def backward(self, args: ConvGradientArgs, stream: int | None = None) -> None:
        _check(library().gs_conv_backward(self._handle, args, stream))


class Context:
    def __init__(self, target: str = "", cache_dir: str | Path = "") -> None:
        options = ContextOptions(target=target.encode(), cache_dir=os.fsencode(cache_dir))
        self._handle = c_void_p()
        _check(library().gs_context_create(options, self._handle))
        weakref.finalize(self, library().gs_context_destroy, self._handle)
        self.target: str = library().gs_context_target(self._handle).decode()

    def compile(self, problem: Problem, options: Options | None = None) -> Gemm:
        handle = c_void_p()
        _check(library().gs_compile(self._handle, problem, options, handle))
        return Gemm(handle)

    def precompile(self, problem: Problem, options: Options | None = None) -> None:
        _check(library().gs_precompile(self._handle, problem, options))

    def compile_quantizer(
        self, problem: QuantizerProblem, options: Options | None = None
    ) -> Quantizer:
        handle = c_void_p()
        _check(library().gs_compile_quantizer(self._handle, problem, options, handle))
        return Quantizer(handle)

    def compile_conv(self, problem: ConvProblem, options: Options | None = None) -> Conv:
        handle = c_void_p()
        _check(library().gs_compile_conv(self._handle, problem, options, handle))
        return Conv(handle)

    def precompile_conv(self, problem: ConvProblem, options: Options | None = None) -> None:
        _check(library().gs_precompile_conv(self._handle, problem, options))

    def counters(self) -> Counters:
        counters = Counters()
        _check(library().gs_context_counters(self._handle, counters, sizeof(counters)))
        return counters
