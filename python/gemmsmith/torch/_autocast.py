"""Autocast, with a cache of cast weights that keeps the rules of PyTorch's own.

Python can neither read that cache nor hear of its being cleared. So ours hangs on an entry that we
plant there, and dies with it.
"""

import threading
import weakref
from typing import Any

import torch
from torch import _C, Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from gemmsmith.torch._tensors import FLOATS
from gemmsmith.torch._watchers import is_plain, is_watched


class _Casts(dict[tuple[int, torch.dtype], Tensor]):
    """By the weight's id, which stays taken while the cast's gradient leads to it."""


class _Thread(threading.local):
    casts: weakref.ref[_Casts] | None = None


_thread = _Thread()


def _plant(casts: _Casts) -> None:
    with torch.autocast("cpu", torch.bfloat16), torch.enable_grad():
        factor = torch.zeros(1, 1, dtype=torch.bfloat16, device="cpu")
        weight = torch.zeros(1, dtype=torch.float32, device="cpu", requires_grad=True)
        # This saves no tensor, so a checkpoint does not notice it.
        node: Any = torch.addmm(weight, factor, factor).grad_fn
        node.next_functions[0][0].metadata["gemmsmith"] = casts


def _cached(weight: Tensor, dtype: torch.dtype) -> Tensor:
    casts = _thread.casts() if _thread.casts else None
    if casts is None:
        casts = _Casts()
        _plant(casts)
        _thread.casts = weakref.ref(casts)
    key = id(weight), dtype
    if key not in casts:
        # A later call may record gradients even if this one does not.
        with torch.enable_grad():
            casts[key] = weight.to(dtype)
    return casts[key]


def _is_cacheable(x: Tensor) -> bool:
    return (
        x.requires_grad
        and x.is_leaf
        and x.dtype is torch.float32
        and not is_watched()
        and is_plain(x)
        and not x._is_view()
        and torch.is_autocast_cache_enabled()
        and not torch.is_inference_mode_enabled()
    )


def _cast(x: Tensor | None, kind: str, dtype: torch.dtype) -> Tensor | None:
    if x is None or x.dtype is dtype or x.dtype not in FLOATS or x.device.type != kind:
        return x
    if not is_dynamo_compiling():
        # Function modes see nothing of PyTorch's cache either.
        with _C.DisableTorchFunction():
            if _is_cacheable(x):
                return _cached(x, dtype)
    return x.to(dtype)


def cast(*tensors: Any) -> tuple[Any, ...]:
    """The tensors as autocast would hand them to a product on the first one's device."""
    kind = tensors[0].device.type
    if kind not in ("cpu", "cuda") or not torch.is_autocast_enabled(kind):
        return tensors
    dtype = torch.get_autocast_dtype(kind)
    return tuple(_cast(x, kind, dtype) for x in tensors)


def prepare_layer(
    x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool
) -> tuple[Tensor, Tensor, Tensor | None, bool]:
    """Applies autocast. A weight that was cast, or that an optimiser writes, is not static."""
    if static_weights and is_grad_enabled() and weight.requires_grad:
        static_weights = False
    if _C._is_any_autocast_enabled():
        stored_as = weight.dtype
        x, weight, bias = cast(x, weight, bias)
        static_weights = static_weights and weight.dtype == stored_as
    return x, weight, bias, static_weights
