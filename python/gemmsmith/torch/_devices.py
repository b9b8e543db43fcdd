"""One context for each device, the problems compiled in it, and launches on PyTorch's streams.

A device is the index that `Tensor.get_device` gives: -1 for the CPU.
"""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from gemmsmith import Context, Conv, Counters, Error, Gemm, Options, Quantizer
from gemmsmith._records import OnMiss, Type

_P = ParamSpec("_P")
_Result = TypeVar("_Result")
_Handle = TypeVar("_Handle", Gemm, Conv, Quantizer)
_Path = str | os.PathLike[str]

_TYPES: dict[torch.dtype, Type] = {
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.float8_e4m3fnuz: "e4m3fnuz",
    torch.int8: "int8",
    torch.int32: "int32",
}


#: Whether the extension can ask PyTorch directly for a tensor's memory, and for the current stream.
LENDS_DIRECTLY = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")


@dataclasses.dataclass
class _Settings:
    max_tokens: int = 16384
    options: Options = dataclasses.field(default_factory=Options)
    cache: dict[str, Any] = dataclasses.field(default_factory=dict)
    contexts: dict[int, Context] = dataclasses.field(default_factory=dict)


_settings = _Settings()
_tables: list[Any] = []
# A CUDA graph may hold a launch of any of these, and never says when it is done with it.
_kept: list[Gemm | Conv | Quantizer] = []


def configure(
    *,
    max_tokens: int = _Settings.max_tokens,
    batch_invariant: bool = False,
    dependent_launch: bool = True,
    max_sms: int = 0,
    max_threads: int = 0,
    cache_dir: _Path | None = None,
    cache_layers: list[_Path] | tuple[_Path, ...] = (),
    on_miss: OnMiss | None = None,
) -> None:
    """Replaces all settings of the process. Graphs that were captured before stay valid.

    A layer's first call compiles for every row count up to `max_tokens`. The others are the
    fields of `Options` and `Context`.
    """
    global _settings
    if not isinstance(max_tokens, int) or max_tokens < 1:
        raise Error(f"max_tokens is {max_tokens!r}. Use an integer of at least 1.")
    cache: dict[str, Any] = {
        "cache_dir": cache_dir,
        "cache_layers": cache_layers,
        "on_miss": on_miss,
    }
    limits = Options(
        batch_invariant=batch_invariant,
        dependent_launch=dependent_launch,
        max_sms=max_sms,
        max_threads=max_threads,
    )
    _settings = _Settings(max_tokens, limits, cache, {-1: Context("cpu", **cache)})
    for table in _tables:
        table.cache_clear()


def counters(device: torch.device | str) -> Counters:
    """The kernels compiled and found for `device`, since `configure` was last called."""
    return context(torch.empty(0, device=device).get_device()).counters()


def context(device: int) -> Context:
    settings = _settings
    if device in settings.contexts:
        return settings.contexts[device]
    if device < 0:
        return settings.contexts.setdefault(device, Context("cpu", **settings.cache))
    with torch.cuda.device(device):
        # A context adopts the thread's CUDA context, which this makes current.
        torch.cuda.current_stream().query()
        found = Context(**settings.cache)
        if found.target == "cpu":
            raise Error(f"cuda:{device}: {found.components()[0].detail}", "unavailable")
    return settings.contexts.setdefault(device, found)


def options(device: int, static_weights: bool = False) -> Options:
    other_limit: dict[str, Any] = {"max_sms" if device < 0 else "max_threads": 0}
    return dataclasses.replace(_settings.options, static_weights=static_weights, **other_limit)


def row_bound(rows: int) -> int:
    """The top of the range that serves `rows`. Few ranges mean few compilations."""
    most = _settings.max_tokens
    if rows <= most:
        return most
    # Experts are precompiled for a small multiple, which a power of two could overshoot.
    return -(-rows // most) * most if rows <= 16 * most else 1 << (rows - 1).bit_length()


def type_of(name: str, dtype: torch.dtype) -> Type:
    if dtype not in _TYPES:
        raise Error(f"{name} is {dtype}. Use one of {', '.join(map(str, _TYPES))}.")
    return _TYPES[dtype]


def remembered(function: Callable[_P, _Result], size: int | None = 4096) -> Callable[_P, _Result]:
    """Keeps the latest results until the settings change."""
    table = functools.lru_cache(size)(function)
    _tables.append(table)
    return table  # type: ignore[return-value]


def once(build: Callable[_P, _Handle]) -> Callable[_P, _Handle]:
    """Remembers the handles of `build`, whose first argument is the device."""

    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _Handle:
        device = args[0]
        assert isinstance(device, int)
        if device >= 0 and _is_capturing(device):
            raise Error(
                "This layer is not compiled yet, and a CUDA graph is being captured. Run the "
                "same step once before the capture."
            )
        handle = build(*args, **kwargs)
        _kept.append(handle)
        return handle

    return remembered(guarded, None)


def _is_capturing(device: int) -> bool:
    with torch.cuda.device(device):
        return bool(torch.cuda.is_current_stream_capturing())


def _as_capsule(x: Any) -> Any:
    """An older `Tensor.__dlpack__` refuses parameters and FP8."""
    if isinstance(x, dict):
        return {name: _as_capsule(value) for name, value in x.items()}
    if not isinstance(x, torch.Tensor):
        return x
    is_fp8 = x.is_floating_point() and x.itemsize == 1
    return torch._C._to_dlpack(x.view(torch.uint8) if is_fp8 else x)


def launch(
    function: Callable[..., None],
    device: int,
    workspace_bytes: int,
    *tensors: torch.Tensor | None,
    **named: Any,
) -> None:
    if workspace_bytes:
        where = "cpu" if device < 0 else device
        named["workspace"] = torch.empty(workspace_bytes, dtype=torch.uint8, device=where)
    if not LENDS_DIRECTLY:
        tensors, named = tuple(map(_as_capsule, tensors)), _as_capsule(named)
    # The public spellings of these two queries cost more than the launch.
    if device < 0:
        function(*tensors, **named)
    elif device == torch._C._cuda_getDevice():
        function(*tensors, stream=torch._C._cuda_getCurrentRawStream(device), **named)
    else:
        with torch.cuda.device(device):
            launch(function, device, 0, *tensors, **named)
