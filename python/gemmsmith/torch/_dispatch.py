"""Registers operators, and skips PyTorch's dispatcher where nothing would notice.

Going through it to a function in Python doubles the host's work, and more with autograd.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import _C, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils.flop_counter import register_flop_formula

from gemmsmith import Error
from gemmsmith.torch._watchers import ORDINARY, is_watched

_Result = TypeVar("_Result")

_LIBRARY = torch.library.Library("gemmsmith", "DEF")
_VALUES = {bool, int, float, str, tuple, torch.dtype}


def _are_plain(args: Sequence[Any]) -> bool:
    """The dispatcher works out lazy tensors. One with no memory is refused either way."""
    for x in args:
        if x is None or x is False:
            continue
        kind = type(x)
        if kind in ORDINARY:
            if x.is_neg() or x._is_zerotensor():
                return False
        elif kind not in _VALUES and not (kind is list and _are_plain(x)):
            return False
    return True


def _register(
    schema: str,
    compute: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None,
    save: Callable[..., None] | None,
) -> Any:
    def refuse(ctx: Any, *gradients: Any) -> None:
        raise Error(
            f"gemmsmith's {name} has no gradient. For training, use linear, bmm or grouped_mm "
            "with no keywords, or the convolutions. Otherwise call it under torch.no_grad().",
            "unsupported",
        )

    def write(*args: Any) -> Any:
        if is_grad_enabled() and _C._any_requires_grad(*args):
            refuse(None)
        with _C._AutoDispatchBelowAutograd():
            return operator(*args)

    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, compute, "CPU")
    _LIBRARY.impl(name, compute, "CUDA")
    operator = getattr(torch.ops.gemmsmith, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    if operator._schema.is_mutable:
        _LIBRARY.impl(name, write, "Autograd")
    else:
        torch.library.register_autograd(
            operator, backward or refuse, setup_context=save, lib=_LIBRARY
        )
    return operator


def define(
    schema: str,
    compute: Callable[..., _Result],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
    *,
    flops: Callable[..., int] | None = None,
    direct: Callable[..., Any] | None = None,
) -> Callable[..., _Result]:
    """Adds an operator to `torch.ops.gemmsmith`, and returns the quickest way of calling it.

    Its first argument is a tensor. Further tensors may come in a list, but not in a tuple.
    `direct` may leave out an empty result, which only the dispatcher needs.
    """
    operator = recorded = _register(schema, compute, fake, backward, save)
    if flops:
        register_flop_formula(operator.overloadpacket)(flops)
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

    unrecorded = direct or compute

    def call(*args: Any) -> Any:
        if is_watched() or not (_are_plain(args) and (args[0].is_cuda or args[0].is_cpu)):
            if not is_dynamo_compiling() and forward_ad._current_level >= 0:
                raise Error(
                    "gemmsmith has no forward-mode gradients. Use reverse mode.", "unsupported"
                )
            return operator(*args)
        if is_grad_enabled() and _C._any_requires_grad(*args):
            return recorded(*args)
        return unrecorded(*args)

    return call
