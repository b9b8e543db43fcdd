"""What a server would use for a layer of experts: Humming, and vLLM's Triton kernels."""

import functools
import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import torch
from cases import Experts
from peers_4bit import humming_layer, humming_version
from race import Call, Inputs, Prepare

torch._dynamo.config.recompile_limit = 256


def _weighted_sum(rows: torch.Tensor, shares: torch.Tensor) -> Any:
    terms = (rows[:, i].float() * shares[:, i, None] for i in range(shares.shape[1]))
    return functools.reduce(torch.add, terms).bfloat16()


weighted_sum = torch.compile(_weighted_sum, dynamic=False)


def humming(c: Experts, pdl: bool, t: Inputs) -> Call:
    """Its sort of the routing is left out of the time, which flatters it."""
    from humming.forward import may_process_input
    from humming.testing.data import generate_moe_tensors
    from humming.tune import get_heuristics_config

    pairs = c.tokens * c.top
    inputs = {"dtype": "float8e4m3", "group_size": 128} if c.dtype == "e4m3" else None

    def routed(layer: Any) -> Any:
        tuning = dict(
            get_heuristics_config(layer.humming_config, shape_m=pairs, gemm_type="indexed")
        )
        *_, order, owners, padded = generate_moe_tensors(
            t.ids, c.experts, "indexed", tuning["block_shape"][0]
        )
        return functools.partial(
            layer,
            sorted_ids=order,
            expert_ids=owners,
            num_tokens_padded=padded,
            valid_shape_m=pairs,
            compute_config='{"gemm_type": "indexed"}',
            tuning_config=json.dumps(tuning | {"use_pdl": pdl}),
        )

    up, down = (routed(humming_layer(w, inputs)) for w in (t.gate_up, t.down))

    def call() -> Any:
        h, scale, _ = may_process_input(
            down.func.humming_config,
            up(t.x, top_k=c.top),
            activation_type="binary_split",
            activation_impl="__fdividef(a, 1.f + __expf(-a)) * b",
        )
        return weighted_sum(down(h, input_scale=scale, top_k=1).view(c.tokens, c.top, -1), t.shares)

    return call


def vllm_triton(c: Experts, t: Inputs) -> Call:
    from vllm.model_executor.layers.fused_moe.config import fp8_w8a8_moe_quant_config
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

    config = None
    if c.weights == "e4m3":
        config = fp8_w8a8_moe_quant_config(
            w1_scale=t.gate_up.scales, w2_scale=t.down.scales, block_shape=[128, 128]
        )
    weights = t.gate_up.values, t.down.values
    return lambda: fused_experts(t.x, *weights, t.shares, t.ids, quant_config=config)


def contenders(c: Experts) -> Iterator[tuple[str, Prepare]]:
    for pdl in (False, True) if humming_version() and c.weights != "bf16" else ():
        yield f"humming/pdl={pdl}", functools.partial(humming, c, pdl)
    if find_spec("vllm") and c.weights in ("bf16", "e4m3"):
        yield "vllm", functools.partial(vllm_triton, c)
