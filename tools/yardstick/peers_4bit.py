"""The kernels that a server would use for 4-bit weights: Humming, and vLLM's Marlin and Machete."""

import functools
import importlib.metadata
import json
from collections.abc import Iterator
from typing import Any

import torch
from cases import Quantized
from problems import GROUPS
from race import Call, Inputs, Prepare

try:
    from vllm import _custom_ops as vllm
    from vllm.scalar_type import scalar_types
except ImportError:
    vllm = None
try:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config
except ImportError:
    HummingLayer = None

HUMMING_FORMATS = {
    "int4g128": {"dtype": "uint4"},
    "int4g32": {"dtype": "uint4"},
    "mxfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"},
    "nvfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
}


def humming_version() -> str | None:
    return importlib.metadata.version("humming-kernels") if HummingLayer else None


def machete(c: Quantized, t: Inputs) -> Call:
    code, scales = scalar_types.uint4b8, t.weight.scales.T.contiguous()
    b = vllm.machete_prepack_B(t.weight.values.view(torch.int32).T, t.a.dtype, code, scales.dtype)
    group = GROUPS[c.weights][0]
    return lambda: vllm.machete_mm(t.a, b, code, b_group_scales=scales, b_group_size=group)


def marlin(c: Quantized, t: Inputs) -> Call:
    words = t.weight.values.view(torch.int32).T.contiguous()
    b = vllm.gptq_marlin_repack(words, words.new_empty(0), c.k, c.n, 4)
    scales = t.weight.scales.T.reshape(-1, 8, 8).mT.reshape(-1, c.n).contiguous()
    locks = b.new_zeros(torch.cuda.get_device_properties(0).multi_processor_count)
    rest = *[None] * 5, locks, scalar_types.uint4b8, c.m, c.n, c.k
    return lambda: vllm.marlin_gemm(t.a, None, b, None, scales, *rest, use_fp32_reduce=True)


def humming_layer(c: Quantized, w: Inputs) -> Any:
    layer = HummingLayer(
        shape_n=c.n,
        shape_k=c.k,
        weight_config={**HUMMING_FORMATS[c.weights], "group_size": GROUPS[c.weights][0]},
        input_config={"dtype": "float8e4m3"} if c.dtype == "e4m3" else None,
        torch_dtype=torch.bfloat16,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
    ).cuda()
    tensors = {"weight": w.values.view(torch.int32), "weight_scale": w.scales}
    layer.load_from_tensors(tensors | ({} if w.overall is None else {"weight_scale_2": w.overall}))
    layer.transform()
    return layer


def humming(c: Quantized, pdl: bool, t: Inputs) -> Call:
    if not hasattr(t, "humming"):
        t.humming = humming_layer(c, t.weight)
    tuning = dict(get_heuristics_config(t.humming.humming_config, shape_m=c.m))
    given = {
        "outputs": t.a.new_empty(c.m, c.n, dtype=torch.bfloat16),
        "input_scale": None if t.scale_a is None else t.scale_a[:, None],
        "tuning_config": json.dumps(tuning | {"use_pdl": pdl}),
    }
    return lambda: t.humming(t.a, **given)


def contenders(c: Quantized) -> Iterator[tuple[str, Prepare]]:
    if vllm and c.weights.startswith("int4") and c.dtype == "bf16":
        yield "machete", functools.partial(machete, c)
        yield "marlin", functools.partial(marlin, c)
    for pdl in (False, True) if HummingLayer else ():
        yield f"humming/pdl={pdl}", functools.partial(humming, c, pdl)
