"""Registers operators, and skips PyTorch's dispatcher where nothing would notice.

Going through it to a function in Python doubles the host's work, and more with autograd.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import _C, Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from gemmsmith import Error

_Result = TypeVar("_Result")

_LIBRARY = torch.library.Library("gemmsmith", "DEF")
_PLAIN = {Tensor, torch.nn.Parameter, type(None), bool, str, tuple, torch.dtype}


def _are_plain(args: Sequence[Any]) -> bool:
    return all(_are_plain(x) if type(x) is list else type(x) in _PLAIN for x in args)


def _register(
    schema: str,
    compute: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None,
    save: Callable[..., None] | None,
) -> Any:
    def refuse(ctx: Any, *gradients: Any) -> None:
        raise Error(
            f"gemmsmith's {name} has no gradient. For training, use linear with no epilogue, bmm "
            "or the convolutions.",
            "unsupported",
        )

    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, compute, "CPU")
    _LIBRARY.impl(name, compute, "CUDA")
    operator = getattr(torch.ops.gemmsmith, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_autograd(operator, backward or refuse, setup_context=save, lib=_LIBRARY)
    return operator


def define(
    schema: str,
    compute: Callable[..., _Result],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
) -> Callable[..., _Result]:
    """Adds an operator to `torch.ops.gemmsmith`, and returns the quickest way of calling it.

    Its first argument is a tensor. Further tensors may come in a list, but not in a tuple.
    """
    operator = recorded = _register(schema, compute, fake, backward, save)
    if backward and save:

        def forward(ctx: Any, *args: Any) -> Any:
            result = compute(*args)
            save(ctx, args, result)
            return result

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        node: Any = type(
            f"Gemmsmith{operator._opname.title()}", (torch.autograd.Function,), methods
        )
        recorded = node.apply

    def call(*args: Any) -> Any:
        if is_dynamo_compiling():
            return operator(*args)
        if forward_ad._current_level >= 0:
            raise Error("gemmsmith has no forward-mode gradients. Use reverse mode.", "unsupported")
        if (
            not (_PLAIN.issuperset(map(type, args)) or _are_plain(args))
            or not (args[0].is_cuda or args[0].is_cpu)
            or _C._len_torch_dispatch_stack()
            or _C._is_torch_function_mode_enabled()
            or _C._are_functorch_transforms_active()
            or _C._is_tracing()
        ):
            return operator(*args)
        if is_grad_enabled() and _C._any_requires_grad(*args):
            return recorded(*args)
        return compute(*args)

    return call
