"""One context for each device, and launches on PyTorch's streams.

A device is a GPU's index, or for the CPU minus the number of threads that a launch may use. So a
table that tells devices apart also follows `torch.set_num_threads`.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, get_num_threads

from gemmsmith import Context, Counters, Error, Options
from gemmsmith.torch import _settings

#: Whether the extension can ask PyTorch directly for a tensor's memory, and for the current stream.
LENDS_DIRECTLY = hasattr(Tensor, "__dlpack_c_exchange_api__")


def device_of(x: Tensor) -> int:
    return -get_num_threads() if x.is_cpu else x.get_device()


@contextlib.contextmanager
def entered(device: int) -> Iterator[None]:
    """Gives the thread the device's CUDA context, by calls that are legal during a capture."""
    if device < 0:
        yield
        return
    with torch.cuda.device(device):
        # A new thread has no context until it calls the runtime.
        torch.cuda.is_current_stream_capturing()
        yield


def new_context(device: int, **changes: Any) -> Context:
    with entered(device):
        found = Context("cpu" if device < 0 else None, **_settings.current.cache | changes)
    if device >= 0 and found.target == "cpu":
        raise Error(f"cuda:{device}: {found.components()[0].detail}", "unavailable")
    return found


def context(device: int) -> Context:
    contexts, index = _settings.current.contexts, max(device, -1)
    return contexts.get(index) or contexts.setdefault(index, new_context(device))


def counters(device: torch.device | str) -> Counters:
    """The kernels compiled and found for `device`, since `configure` was last called."""
    return context(torch.empty(0, device=device).get_device()).counters()


def options(device: int, static_weights: bool) -> Options:
    chosen = dataclasses.replace(_settings.current.options, static_weights=static_weights)
    if device >= 0:
        return dataclasses.replace(chosen, max_threads=0)
    threads = min(-device, chosen.max_threads or -device)
    return dataclasses.replace(chosen, max_sms=0, max_threads=threads)


def _as_capsule(x: Any) -> Any:
    """An older `Tensor.__dlpack__` refuses parameters and FP8."""
    if isinstance(x, dict):
        return {name: _as_capsule(value) for name, value in x.items()}
    if not isinstance(x, Tensor):
        return x
    is_fp8 = x.is_floating_point() and x.itemsize == 1
    return torch._C._to_dlpack(x.view(torch.uint8) if is_fp8 else x)


def launch(
    function: Callable[..., None],
    device: int,
    workspace_bytes: int,
    *tensors: Tensor | None,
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
