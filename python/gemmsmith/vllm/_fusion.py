"""The pass over vLLM's compiled graph that leaves none of its kernels between our products.

A product loads its weights early only behind a kernel that lets it start early, and vLLM's do not.
So an activation moves into the product before it, and a norm beside a product becomes ours. Where
one layer alone reads a norm, the norm joins its operator, and quantises for it. The norm adds the
residual, as vLLM's does. That comes after any sum over ranks, so tensor parallelism adds it once.
"""

import hashlib
import itertools
from pathlib import Path

import torch
import vllm.ir
from torch import fx
from vllm.compilation.passes.inductor_pass import InductorPass, get_pass_context

import gemmsmith
from gemmsmith.torch import _norms
from gemmsmith.vllm import _activations, _operator
from gemmsmith.vllm._direct import call_directly
from gemmsmith.vllm._graphs import (
    RESHAPE,
    arguments,
    as_rows,
    cancel_reshapes,
    has_rows,
    insert,
    producer,
    readers,
    replace,
    results,
    shape,
    substitute,
)
from gemmsmith.vllm._report import Report

_LAYER = _operator.OPERATOR
_NORM = torch.ops.gemmsmith.norm.default
_ADD = torch.ops.aten.add.Tensor
_HALVES = (torch.bfloat16, torch.float16)
_STOCK_NORMS = (vllm.ir.ops.rms_norm.torch_op, vllm.ir.ops.fused_add_rms_norm.torch_op)

call_directly(_LAYER, _operator.compute)
call_directly(_NORM, _norms.operator)


def _fuse_activation(layer: fx.Node) -> None:
    given, d = arguments(layer), results(layer).get(0)
    found = d and not given["epilogue"] and _activations.after(d)
    if not found:
        return
    end, name, gated = found
    if not gated:
        epilogue = f"{name}({'acc + bias[n]' if given['bias'] else 'acc'})"
    elif given["bias"] or (given["scaling"] == "block" and shape(end)[-1] % 128):
        # A gated pair has one bias for both halves, and no block of scales may lie across them.
        return
    else:
        epilogue = f"{name}(gate) * up"
    substitute(end, insert(layer, _LAYER, given | {"epilogue": epilogue})[0])


def _are_alike(a: object, b: fx.Node) -> bool:
    x, y = a.meta["val"] if isinstance(a, fx.Node) else None, b.meta["val"]
    # Comparing the sizes themselves would pin the graph to them.
    return isinstance(x, torch.Tensor) and (x.dtype, str(x.shape)) == (y.dtype, str(y.shape))


def _is_sum_for(x: fx.Node, norm: fx.Node) -> bool:
    """Whether the norm can compute x itself, as the sum of an input and a residual."""
    is_sum = x.target is _ADD and not x.kwargs and all(_are_alike(term, x) for term in x.args)
    return is_sum and all(user >= norm for user in x.users)


def _plain_weight(weight: fx.Node | None) -> tuple[fx.Node | None, float]:
    """Gemma's norm is given `weight.float() + 1`, which would cost a kernel of its own."""
    offset = 0.0
    if weight and weight.target is _ADD and not weight.kwargs:
        summand, constant = weight.args
        if isinstance(summand, fx.Node) and isinstance(constant, int | float):
            weight, offset = summand, float(constant)
    if weight and weight.target is torch.ops.prims.convert_element_type.default:
        (narrow,) = weight.all_input_nodes
        if weight.args[1] is torch.float32 and narrow.meta["val"].dtype in _HALVES:
            weight = narrow
    return weight, offset


def _take_norm(norm: fx.Node) -> None:
    given, y = arguments(norm), results(norm).get(0)
    x, residual, total = given["x"], given.get("x_residual"), None
    if not residual and _is_sum_for(x, norm):
        total, (x, residual) = x, x.args
    weight, offset = _plain_weight(given["weight"])
    # Elsewhere, as on queries and keys, Inductor fuses the norm with its neighbours.
    neighbours = [producer(x), producer(residual or x), *(readers(y) if y else ())]
    if not (
        any(node.target in (_LAYER, _NORM) for node in neighbours)
        and has_rows(x)
        and given["variance_size"] is None
        and (not weight or shape(weight) == shape(x)[-1:])
        and (not residual or _are_alike(residual, x))
    ):
        return
    settings = {
        "x": as_rows(norm, x),
        "weight": weight,
        "bias": None,
        "residual": residual and as_rows(norm, residual),
        "second_residual": None,
        "centered": False,
        "eps": given["epsilon"],
        "weight_offset": offset,
        "dtype": None,
        "granularity": "none",
        "scale": None,
        "power_of_two": False,
        "static_weights": not weight or weight.op == "placeholder",
    }
    ours = insert(norm, _NORM, settings)
    replace(norm, ours)
    if total:
        substitute(total, ours[1])


def _round_once(norm: fx.Node) -> None:
    """Adds both terms of the previous norm's sum, in place of that rounded sum.

    Inductor does the same for vLLM's norms. The residual's roundings add up over the layers, and
    two in each would leave the logits further from the exact ones.
    """
    given = arguments(norm)
    if not given["residual"]:
        return
    for x, total in itertools.permutations((given["x"], given["residual"])):
        previous = producer(total)
        if previous.target is not _NORM or total is not results(previous).get(1):
            continue
        terms = arguments(previous)
        if not terms["second_residual"]:
            three = {"x": x, "residual": terms["x"], "second_residual": terms["residual"]}
            return replace(norm, insert(norm, _NORM, given | three))


def _fuse_norm(layer: fx.Node) -> None:
    given = arguments(layer)
    y: fx.Node = given["x"]
    norm = producer(y)
    if norm.target is not _NORM or y is not results(norm).get(0) or len(y.users) > 1:
        return
    of_norm, total = arguments(norm), results(norm).get(1)
    # The sum will come from the layer, so nothing may need it sooner.
    if not of_norm["static_weights"] or (total and any(user < layer for user in total.users)):
        return
    names = "x", "residual", "second_residual", "eps", "weight_offset"
    moved = {name: of_norm[name] for name in names}
    fused = insert(layer, _LAYER, given | moved | {"norm_weight": of_norm["weight"]})
    replace(layer, fused)
    if total:
        substitute(total, fused[1])


_REWRITES = (
    (_fuse_activation, (_LAYER,)),
    (_take_norm, _STOCK_NORMS),
    (cancel_reshapes, (RESHAPE,)),
    (_round_once, (_NORM,)),
    (_fuse_norm, (_LAYER,)),
)


class Fusion(InductorPass):
    def __init__(self, report: Report, users_pass: InductorPass | None) -> None:
        self.report, self._users_pass = report, users_pass

    def __call__(self, graph: fx.Graph) -> None:
        users_pass = self._users_pass
        if users_pass and users_pass.is_applicable_for_range(get_pass_context().compile_range):
            users_pass(graph)
        for rewrite, operations in _REWRITES:
            for node in [node for node in graph.nodes if node.target in operations]:
                rewrite(node)
            graph.eliminate_dead_code()

    def uuid(self) -> str:
        """All that decides the graph: the package's code, and the layers that were taken."""
        sources = sorted(Path(gemmsmith.__file__).parent.rglob("*.py"))
        factors = (
            [source.read_bytes() for source in sources],
            list(self.report.outcomes.values()),
            self._users_pass and self._users_pass.uuid(),
        )
        return hashlib.sha256(repr(factors).encode()).hexdigest()[:16]
