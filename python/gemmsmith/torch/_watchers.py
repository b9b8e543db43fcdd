"""What stands between a call and its tensors' memory: subclasses, modes, transforms and tracers."""

from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _get_function_stack_at,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

ORDINARY = {Tensor, torch.nn.Parameter}
_STAND_INS = {FakeTensor, FunctionalTensor}
_HAS_NAMED_TENSORS = hasattr(Tensor, "has_names")


def is_plain(x: Any) -> bool:
    """Whether x is a tensor whose memory, sizes and strides say all about it."""
    try:
        return (
            type(x) in ORDINARY
            and x.data_ptr() != 0
            and not (x.is_neg() or x._is_zerotensor() or x.is_nested)
            and not (_HAS_NAMED_TENSORS and x.has_names())
        )
    except RuntimeError:
        # Sparse, oneDNN and batched tensors have no storage to point to.
        return False


def is_watched() -> bool:
    """Whether anything in this thread wants to see, or to change, each operator that runs."""
    return bool(
        is_dynamo_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def are_direct(a: Any, b: Any, bias: Any = None) -> bool:
    """Whether a kernel may be launched on these with nobody the wiser."""
    return not is_watched() and is_plain(a) and is_plain(b) and (bias is None or is_plain(bias))


def are_traced(a: Any, b: Any, bias: Any = None) -> bool:
    """Whether these stand for plain tensors in a graph, with no transform that needs our rule."""
    kinds = ORDINARY if is_dynamo_compiling() else _STAND_INS
    for x in (a, b) if bias is None else (a, b, bias):
        if type(x) not in kinds or x.layout != torch.strided or x.is_nested:
            return False
    return not _are_functorch_transforms_active() and forward_ad._current_level < 0


def has_only_a_default_device() -> bool:
    """`torch.device` and `set_default_device` are function modes that change no product."""
    modes = [_get_function_stack_at(i) for i in range(_len_torch_function_stack())]
    return all(type(mode) is DeviceContext for mode in modes)
