"""A block of Llama 3.1 8B as the vLLM plugin launches it, beside the other ways that it could.

This tests the choices that hold only among other layers: a chain's one kernel and its wide tiles,
its cap on early weights, and the rows up to which the mixed product stands in for a quantiser. A
copy takes the place of attention, and like that it lets no kernel start early.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import adapter
import torch
from fusion import GATED, HIDDEN, INNER, normal, quantize_rows, refresh, swiglu
from race import Call, Inputs, Prepare, Trial, measure
from results import OURS, Row
from torch import Tensor
from torch.nn import functional

import gemmsmith as gs
from gemmsmith.vllm._operator import FEW_ROWS

ROWS = gs.up_to(128)
OPTIONS = gs.Options(static_weights=True)
EPS = 1e-5


class Layer(NamedTuple):
    n: int
    k: int
    follows_norm: bool
    epilogue: str = ""

    def steps(self, fp8: bool) -> gs.ChainProblem:
        scaled: dict[str, Any] = {"a": "e4m3", "scaling": "row", "fast_accum": True} if fp8 else {}
        product = gs.Problem(m=ROWS, n=self.n, k=self.k, epilogue=self.epilogue, **scaled)
        if not self.follows_norm:
            quantizer = gs.QuantizerProblem(m=ROWS, k=self.k) if fp8 else None
            return gs.ChainProblem(quantizer=quantizer, product=product)
        norm = gs.NormProblem(m=ROWS, k=self.k, eps=EPS, weight="bf16", residual=True)
        norm = replace(norm, y="e4m3", granularity="row") if fp8 else norm
        return gs.ChainProblem(norm=norm, product=product)


LAYERS = (
    Layer(6144, HIDDEN, follows_norm=True),
    Layer(HIDDEN, HIDDEN, follows_norm=False),
    Layer(2 * INNER, HIDDEN, follows_norm=True, epilogue=GATED),
    Layer(HIDDEN, INNER, follows_norm=False),
)

# Gives the launches of one layer, whose tensors have the names of a chain's.
Way = Callable[[gs.ChainProblem, dict[str, Any]], list[Callable[[], None]]]


@functools.cache
def compiled(verb: str, problem: Any, options: gs.Options = OPTIONS) -> Any:
    return getattr(adapter.context(), verb)(problem, options)


def launch(handle: Any, **tensors: Any) -> Callable[[], None]:
    return adapter.bound(handle, handle.launch, **tensors)


def apart(p: gs.ChainProblem, t: dict[str, Any]) -> list[Callable[[], None]]:
    first = []
    if p.norm:
        of_norm = {"weight": t["norm_weight"], "residual": t["residual"], "sum": t["sum"]}
        norm = compiled("compile_norm", p.norm)
        first = [launch(norm, x=t["x"], y=t["a"], scale=t["scale_a"], **of_norm)]
    elif p.quantizer:
        quantizer = compiled("compile_quantizer", p.quantizer)
        first = [launch(quantizer, x=t["x"], q=t["a"], scale=t["scale_a"])]
    rest = {name: t[name] for name in ("b", "d", "scale_a", "scale_b")}
    return [*first, launch(compiled("compile", p.product), a=t["a" if first else "x"], **rest)]


def chained(p: gs.ChainProblem, t: dict[str, Any]) -> list[Callable[[], None]]:
    return [launch(compiled("compile_chain", p), **t)] if p.norm or p.quantizer else apart(p, t)


def unwidened(p: gs.ChainProblem, t: dict[str, Any]) -> list[Callable[[], None]]:
    """A chain keeps the product's own tile if it is given any field of a schedule."""
    options = replace(OPTIONS, schedule=gs.Schedule(tma=True))
    is_chain = p.norm or p.quantizer
    return [launch(compiled("compile_chain", p, options), **t)] if is_chain else apart(p, t)


def mixed(p: gs.ChainProblem, t: dict[str, Any]) -> list[Callable[[], None]]:
    if not p.quantizer:
        return chained(p, t)
    product = replace(p.product, a="bf16", b="e4m3", scaling="weight_row", fast_accum=False)
    return [
        launch(compiled("compile", product), a=t["x"], b=t["b"], scale_b=t["scale_b"], d=t["d"])
    ]


def block(way: Way, t: Inputs) -> Call:
    steps: list[Callable[[], Any]] = []
    x, residual, m = t.x, t.residual, len(t.x)
    for layer, (b, scale_b) in zip(LAYERS, t.weights, strict=True):
        d = normal(m, layer.n // 2 if layer.epilogue else layer.n)
        tensors = {"x": x, "a": b.new_empty(m, layer.k), "b": b, "d": d, "scale_b": scale_b}
        tensors["scale_a"] = None if scale_b is None else scale_b.new_empty(m)
        if layer.follows_norm:
            tensors |= {"norm_weight": t.ones[0], "residual": residual, "sum": normal(m, HIDDEN)}
            residual = tensors["sum"]
        steps += way(layer.steps(scale_b is not None), tensors)
        x = d
        if layer is LAYERS[0]:
            x = normal(m, HIDDEN)
            steps.append(functools.partial(torch.neg, d[:, :HIDDEN], out=x))
    return adapter.in_turn(x, *steps)


def reference(t: Inputs) -> list[Tensor]:
    qkv, out, gate_up, down = (b.float() * (1 if s is None else s) for b, s in t.weights)
    residual = t.x.float() + t.residual
    residual -= (functional.rms_norm(residual, (HIDDEN,), eps=EPS) @ qkv.T)[:, :HIDDEN] @ out.T
    return [swiglu(functional.rms_norm(residual, (HIDDEN,), eps=EPS) @ gate_up.T) @ down.T]


def trial(m: int, fp8: bool) -> Trial:
    def make_inputs() -> Inputs:
        weights = (normal(x.n, x.k, deviation=x.k**-0.5) for x in LAYERS)
        return Inputs(
            x=normal(m, HIDDEN),
            residual=normal(m, HIDDEN),
            weights=[quantize_rows(w) if fp8 else (w, None) for w in weights],
            ones=[normal(HIDDEN).fill_(1)],
        )

    size, dtype = sum(x.n * x.k for x in LAYERS), "e4m3" if fp8 else "bf16"
    work = 2 * m * size, size if fp8 else 2 * size
    return Trial(
        f"M = {m}, {dtype}", dtype, work, make_inputs, refresh, reference, 0.1 if fp8 else 0.01
    )


def race_ways(m: int, fp8: bool) -> Row:
    ways: list[Way] = [chained, apart, *[unwidened] * (m == 1), *[mixed] * fp8]
    ours = mixed if fp8 and 1 < m <= FEW_ROWS else chained
    others: dict[str, Prepare] = {
        way.__name__: functools.partial(block, way) for way in ways if way is not ours
    }
    return measure(trial(m, fp8), others, {OURS: functools.partial(block, ours)})


def chains() -> Iterator[Row]:
    return (race_ways(m, fp8) for fp8 in (False, True) for m in (1, 2, 8, 16, 24, 32, 64, 128))
