"""Recognises an activation in Inductor's graph, where it has been taken apart into simple steps.

How it is taken apart changes with PyTorch's version. So each known activation is traced here in the
same way, and the two are compared step by step.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.pattern_matcher import fwd_only
from torch.nn import functional

from gemmsmith.vllm._graphs import has_rows, keeps_rows, shape

_Function = Callable[[Tensor], Tensor]

#: By their names in an epilogue.
_FUNCTIONS: dict[str, _Function] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
}

_WIDE = (torch.float32, torch.bfloat16, torch.float16)


def _gated(function: _Function, x: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return function(x[..., :half]) * x[..., half:]


def _is_cast(node: fx.Node) -> bool:
    return node.target is torch.ops.prims.convert_element_type.default and node.args[1] in _WIDE


def _is_step(node: fx.Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or _is_cast(node) or node.target is torch.ops.aten.slice.Tensor


def _follow(source: fx.Node) -> tuple[fx.Node, Hashable] | None:
    """The one value that is computed from `source` alone and then used, and its formula."""
    formulas: dict[fx.Node, Any] = {source: "x"}
    reached = [source]
    for node in reached:
        for user in node.users:
            known = all(x in formulas for x in user.all_input_nodes)
            if user not in formulas and known and _is_step(user):
                inputs = fx.map_arg((user.args, tuple(user.kwargs.items())), lambda x: formulas[x])
                # An epilogue stays in FP32, where these steps may round in between.
                formulas[user] = formulas[node] if _is_cast(user) else (user.target, inputs)
                reached.append(user)
    used = [node for node in reached if any(user not in formulas for user in node.users)]
    return (used[0], formulas[used[0]]) if len(used) == 1 else None


def _formula(function: _Function, x: Tensor) -> Hashable:
    (source,) = fwd_only(lambda x: function(x), [x]).graph.find_nodes(op="placeholder")
    found = _follow(source)
    return found and found[1]


def after(source: fx.Node) -> tuple[fx.Node, str, bool] | None:
    """The end of the activation that alone reads `source`, its name, and whether it is gated."""
    while len(source.users) == 1 and keeps_rows(reshape := next(iter(source.users))):
        source = reshape
    found, x = _follow(source), source.meta["val"]
    if not found or not has_rows(found[0]) or found[0].meta["val"].dtype != x.dtype:
        return None
    end, formula = found
    gated = shape(source)[-1] == 2 * shape(end)[-1]
    if formula == "x" or not (gated or shape(source) == shape(end)):
        return None
    for name, function in _FUNCTIONS.items():
        if formula == _formula(functools.partial(_gated, function) if gated else function, x):
            return end, name, gated
    return None
