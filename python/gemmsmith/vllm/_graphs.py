"""Reads and rewrites the calls in a graph, whether they have one result or several.

A model from Transformers holds its tokens as [1, m, k], and reshapes them for each layer. Our
calls take [m, k], so that those reshapes cancel.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode

RESHAPE = torch.ops.aten.reshape.default


def arguments(call: fx.Node) -> dict[str, Any]:
    """By name, with the defaults filled in."""
    operation: Any = call.target
    defaults = {each.name: each.default_value for each in operation._schema.arguments}
    return defaults | dict(zip(defaults, call.args, strict=False)) | dict(call.kwargs)


def results(call: fx.Node) -> dict[Any, fx.Node]:
    """Those that the graph uses, by their places."""
    if isinstance(call.meta["val"], torch.Tensor):
        return {0: call}
    return {user.args[1]: user for user in call.users}


def shape(value: fx.Node) -> list[int]:
    """With -1 for a size that varies. Reading that size would pin the graph to it."""
    return [size if isinstance(size, int) else -1 for size in value.meta["val"].shape]


def has_rows(value: fx.Node) -> bool:
    """Whether it can become [m, k] and be shaped back: k is fixed, and one size at most varies."""
    sizes = shape(value)
    return len(sizes) > 1 and sizes[-1] > 0 and sizes.count(-1) <= 1


def keeps_rows(node: fx.Node) -> bool:
    return node.target is RESHAPE and shape(node)[-1:] == shape(node.all_input_nodes[0])[-1:] != [
        -1
    ]


def unshaped(value: fx.Node) -> fx.Node:
    return unshaped(value.all_input_nodes[0]) if keeps_rows(value) else value


def producer(value: fx.Node) -> fx.Node:
    value = unshaped(value)
    return value.all_input_nodes[0] if value.target is operator.getitem else value


def readers(value: fx.Node) -> list[fx.Node]:
    return [x for user in value.users for x in (readers(user) if keeps_rows(user) else [user])]


def _call(place: fx.Node, operation: Any, *args: Any) -> fx.Node:
    values: Any = fx.map_arg(args, lambda node: node.meta["val"])
    mode: Any = detect_fake_mode(values)
    with place.graph.inserting_before(place), mode:
        call = place.graph.call_function(operation, args)
        call.meta["val"] = operation(*values)
    return call


def insert(place: fx.Node, operation: Any, given: dict[str, Any]) -> list[fx.Node]:
    """Adds a call before `place`, and returns its results."""
    call = _call(place, operation, *(given[each.name] for each in operation._schema.arguments))
    return [_call(place, operator.getitem, call, index) for index in range(len(call.meta["val"]))]


def as_rows(place: fx.Node, value: fx.Node) -> fx.Node:
    sizes = shape(value)
    return value if len(sizes) == 2 else _call(place, RESHAPE, value, [-1, sizes[-1]])


def substitute(old: fx.Node, new: fx.Node) -> None:
    """Whatever read `old` now reads `new`, in the shape that it expects."""
    sizes = shape(old)
    for user in list(old.users):
        user.replace_input_with(
            old, new if shape(new) == sizes else _call(user, RESHAPE, new, sizes)
        )


def replace(call: fx.Node, by: Sequence[fx.Node]) -> None:
    for index, old in results(call).items():
        substitute(old, by[index])


def cancel_reshapes(reshape: fx.Node) -> None:
    first = unshaped(reshape)
    if first is not reshape and has_rows(first) and shape(first) == shape(reshape):
        reshape.replace_all_uses_with(first)
