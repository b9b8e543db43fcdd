"""Whole layers of experts with SwiGLU, from bf16 tokens and their routing to bf16 tokens."""

import functools
from collections.abc import Iterator
from dataclasses import astuple, replace

import adapter
import peers_layers
import torch
from cases import Experts
from problems import DTYPES, GROUPS, decode_weight, dequantise, random, random_codes, scales
from race import Call, Inputs, Prepare, Trial, measure
from results import OURS, Row

# Their experts, the picks of a token, the hidden size and an expert's width.
QWEN3_30B, DEEPSEEK_TP8 = (128, 8, 2048, 768), (256, 8, 7168, 256)
KIMI_TP8, GPT_OSS_20B = (384, 8, 7168, 256), (32, 4, 2880, 2880)
MIXTURES = [(QWEN3_30B, "bf16"), (QWEN3_30B, "e4m3"), (DEEPSEEK_TP8, "e4m3")]
MIXTURES_4BIT = [(KIMI_TP8, "int4g32"), (GPT_OSS_20B, "mxfp4")]

Mixtures = list[tuple[tuple[int, int, int, int], str]]


def random_weight(shape: tuple[int, int, int], weights: str) -> Inputs:
    """Its products keep their inputs' magnitude."""
    if weights in GROUPS:
        return random_codes(shape, weights)
    values, size = random(shape, weights), shape[-1] ** -0.5
    if (blocks := scales(shape, "block" if weights == "e4m3" else "none", 128)) is None:
        return Inputs(format=weights, values=values.mul_(size), scales=None)
    return Inputs(format=weights, values=values, scales=blocks * size)


@functools.lru_cache(1)
def expert_weights(experts: int, hidden: int, inner: int, weights: str) -> dict[str, Inputs]:
    """All sets of inputs share them, and stay out of L2 by their routing."""
    return {
        "gate_up": random_weight((experts, 2 * inner, hidden), weights),
        "down": random_weight((experts, hidden, inner), weights),
    }


def decoded(w: Inputs, expert: int) -> torch.Tensor:
    values, own = w.values[expert], None if w.scales is None else w.scales[expert]
    if w.format in GROUPS:
        return decode_weight(Inputs(**vars(w) | {"values": values, "scales": own}))
    return dequantise(values, own, "block", 128)


def routing(c: Experts, rng: torch.Generator | None = None) -> torch.Tensor:
    popularity = torch.exp(0.5 * torch.randn(c.experts, generator=rng))
    return torch.multinomial(popularity.expand(c.tokens, -1), c.top, generator=rng)


def make_inputs(c: Experts) -> Inputs:
    return Inputs(
        x=random((c.tokens, c.hidden), "bf16"),
        ids=routing(c).int().cuda(),
        shares=torch.randn(c.tokens, c.top, device="cuda").softmax(-1),
        **expert_weights(c.experts, c.hidden, c.inner, c.weights),
    )


def refresh(c: Experts, t: Inputs) -> None:
    for name, value in vars(make_inputs(c)).items():
        if torch.is_tensor(value):
            getattr(t, name).copy_(value)


def reference(t: Inputs) -> list[torch.Tensor]:
    y = torch.zeros_like(t.x, dtype=torch.float32)
    for expert in t.ids.unique().tolist():
        token, pick = torch.where(t.ids == expert)
        gate, up = (t.x[token].float() @ decoded(t.gate_up, expert).T).chunk(2, -1)
        rows = (gate * gate.sigmoid() * up) @ decoded(t.down, expert).T
        y.index_add_(0, token, t.shares[token, pick, None] * rows)
    return [y]


def work(c: Experts) -> tuple[int, int]:
    rng, each = torch.Generator().manual_seed(0), 3 * c.hidden * c.inner
    in_use = sum(len(routing(c, rng).unique()) for _ in range(8)) / 8
    if c.weights in GROUPS:
        group, scale_type = GROUPS[c.weights]
        size = 0.5 + scale_type.itemsize / group
    else:
        size = DTYPES[c.weights].itemsize
    return 2 * c.tokens * c.top * each, int(in_use * each * size) + 4 * c.tokens * c.hidden


def time_layer(c: Experts, peers: dict[str, Prepare] | None = None) -> Row:
    bind, label = functools.partial, " ".join(map(str, astuple(c)))
    # The reference does not quantise activations.
    tolerance = 7e-2 if c.dtype == "e4m3" else 1.2e-2
    trial = Trial(
        label, c.dtype, work(c), bind(make_inputs, c), bind(refresh, c), reference, tolerance
    )
    peers = peers or dict(peers_layers.contenders(c))
    return measure(trial, peers, {OURS: bind(adapter.prepare, c)})


def always_sorted(c: Experts, t: Inputs) -> Call:
    """An expert map, even this idle one, makes gemmsmith sort however few tokens there are."""
    problem = replace(adapter.layer_problem(c), all_experts=c.experts)
    layer = adapter.compiled_layer(problem, adapter.DEPENDENT_LAUNCH)
    unmoved = torch.arange(c.experts, device="cuda", dtype=torch.int32)
    call: Call = adapter.prepare_layer(c, t, layer, expert_map=unmoved)
    return call


def cases(mixtures: Mixtures, tokens: list[int]) -> list[Experts]:
    return [
        Experts(m, *sizes, weights, "e4m3" if weights == "e4m3" else "bf16")
        for sizes, weights in mixtures
        for m in tokens
    ]


def layer_decode() -> Iterator[Row]:
    return map(time_layer, cases(MIXTURES, [1, 16, 128]))


def layer_prefill() -> Iterator[Row]:
    return map(time_layer, cases(MIXTURES, [1024, 8192]))


def layer_4bit() -> Iterator[Row]:
    return map(time_layer, cases(MIXTURES_4BIT, [1, 16, 128, 4096]))


def few_tokens() -> Iterator[Row]:
    for c in cases(MIXTURES + MIXTURES_4BIT, [1, 2, 3, 4, 6, 8]):
        yield time_layer(c, {"sorted": functools.partial(always_sorted, c)})
