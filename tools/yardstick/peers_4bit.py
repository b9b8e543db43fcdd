"""What a server would use for packed weights: Humming, and vLLM's Marlin and Machete."""

import functools
import importlib.metadata
import json
from collections.abc import Iterator
from typing import Any

import adapter
import torch
from cases import Quantized
from problems import GROUPS, bits_of
from race import Call, Inputs, Prepare

try:
    from vllm import _custom_ops as vllm
    from vllm.model_executor.layers.quantization.utils.marlin_utils import marlin_zero_points
    from vllm.scalar_type import scalar_types
except ImportError:
    vllm = None
try:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config
except ImportError:
    HummingLayer = None

HUMMING_FORMATS: dict[str, dict[str, Any]] = {
    "e4m3": {"dtype": "float8e4m3", "group_size_n": 128},
    "int4g128": {"dtype": "uint4"},
    "int4g128z": {"dtype": "uint4", "has_zero_point": True},
    "int4g32": {"dtype": "uint4"},
    "int8g128": {"dtype": "uint8"},
    "mxfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"},
    "nvfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
}


def humming_version() -> str | None:
    return importlib.metadata.version("humming-kernels") if HummingLayer else None


def code_of(weight: Inputs) -> Any:
    if bits_of(weight.format) == 8:
        return scalar_types.uint8b128
    return scalar_types.uint4b8 if weight.zeros is None else scalar_types.uint4


def machete(c: Quantized, t: Inputs) -> Call:
    code, scales = code_of(t.weight), t.weight.scales.T.contiguous()
    zeros = None if t.weight.zeros is None else (-scales * t.weight.zeros.T).contiguous()
    b = vllm.machete_prepack_B(t.weight.values.view(torch.int32).T, t.a.dtype, code, scales.dtype)
    group = GROUPS[c.weights][0]
    return lambda: vllm.machete_mm(t.a, b, code, None, scales, zeros, group)


def marlin(c: Quantized, t: Inputs) -> Call:
    words = t.weight.values.view(torch.int32).T.contiguous()
    b = vllm.gptq_marlin_repack(words, words.new_empty(0), c.k, c.n, bits_of(c.weights))
    scales = t.weight.scales.T.reshape(-1, 8, 8).mT.reshape(-1, c.n).contiguous()
    locks = b.new_zeros(torch.cuda.get_device_properties(0).multi_processor_count)
    zeros = (
        None if t.weight.zeros is None else marlin_zero_points(t.weight.zeros.T, *scales.shape, 4)
    )
    rest = None, None, zeros, None, None, locks, code_of(t.weight), c.m, c.n, c.k
    return lambda: vllm.marlin_gemm(t.a, None, b, None, scales, *rest, use_fp32_reduce=True)


def humming_layer(w: Inputs, inputs: dict[str, Any] | None) -> Any:
    """Made once for all who use `w`."""
    if hasattr(w, "humming"):
        return w.humming
    *experts, n, row_bytes = w.values.shape
    is_fp8 = w.format == "e4m3"
    w.humming = HummingLayer(
        shape_n=n,
        shape_k=row_bytes * 8 // bits_of(w.format),
        weight_config={
            **HUMMING_FORMATS[w.format],
            "group_size": 128 if is_fp8 else GROUPS[w.format][0],
        },
        input_config=inputs and dict(inputs),
        torch_dtype=torch.bfloat16,
        num_experts=experts[0] if experts else None,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
    ).cuda()
    stored = {"weight_scale": w.scales} if is_fp8 else adapter.stored(w)
    tensors = {name.replace("weight_zero", "zero"): x for name, x in stored.items()}
    w.humming.load_from_tensors(tensors | {"weight": w.values.view(torch.int32)})
    w.humming.transform()
    return w.humming


def humming(c: Quantized, pdl: bool, t: Inputs) -> Call:
    layer = humming_layer(t.weight, {"dtype": "float8e4m3"} if c.dtype == "e4m3" else None)
    tuning = dict(get_heuristics_config(layer.humming_config, shape_m=c.m))
    given = {
        "outputs": t.a.new_empty(c.m, c.n, dtype=torch.bfloat16),
        "input_scale": None if t.scale_a is None else t.scale_a[:, None],
        "tuning_config": json.dumps(tuning | {"use_pdl": pdl}),
    }
    return lambda: layer(t.a, **given)


def contenders(c: Quantized) -> Iterator[tuple[str, Prepare]]:
    if vllm and c.weights.startswith("int") and c.dtype == "bf16":
        if c.weights != "int4g32":
            yield "machete", functools.partial(machete, c)
        yield "marlin", functools.partial(marlin, c)
    for pdl in (False, True) if HummingLayer else ():
        yield f"humming/pdl={pdl}", functools.partial(humming, c, pdl)
