"""Reads a layer of experts as vLLM has loaded it, before any of vLLM's kernels has repacked it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmsmith.torch import pack
from gemmsmith.torch._tensors import type_of
from gemmsmith.vllm._schemes import leave

#: The two weights by their names in a launch, and what vLLM's names for their tensors begin with.
_SIDES = {"up": "w13_", "down": "w2_"}


@dataclasses.dataclass
class Weights:
    description: str
    #: Of its `MoeProblem`.
    fields: dict[str, Any]
    #: The layer's name for each tensor of a launch.
    names: dict[str, str]
    #: What is to take the place of some of the layer's tensors.
    replacements: dict[str, Tensor] = dataclasses.field(default_factory=dict)


def _both(slot: str, name: str) -> dict[str, str]:
    return {slot + side: prefix + name for side, prefix in _SIDES.items()}


def _read_plain(layer: Any, _: Any) -> Weights:
    return Weights(str(layer.w13_weight.dtype).removeprefix("torch."), {}, _both("", "weight"))


def _read_8bit(layer: Any, method: Any) -> Weights:
    b = type_of("w13_weight", layer.w13_weight.dtype)
    if b not in ("e4m3", "int8"):
        leave("its weights are not yet quantised.")
    scale = "weight_scale_inv" if hasattr(layer, "w13_weight_scale_inv") else "weight_scale"
    names = _both("", "weight") | _both("scale_", scale)
    if (block := getattr(layer, "weight_block_size", None)) is not None:
        # vLLM makes them smaller where a rank's shard would cut them.
        if tuple(getattr(method, "moe_block_shape", block)) != (128, 128):
            leave("its blocks are not 128 x 128 on this rank.")
        return Weights(f"{b} with block scales", {"b": b, "scaling": "block"}, names)

    # Gates and ups keep their own scales, where vLLM would round one of them again.
    found = Weights(f"{b} with row scales", {"b": b, "scaling": "row"}, names)
    for prefix in _SIDES.values():
        experts, rows, _ = getattr(layer, prefix + "weight").shape
        scales = getattr(layer, prefix + scale).reshape(experts, -1)
        found.replacements[prefix + scale] = scales.repeat_interleave(rows // scales.shape[1], 1)
    if getattr(layer, "w13_input_scale", None) is not None:
        found.fields["scaling"] = "tensor_row"
        for slot, name in ("scale_x", "w13_input_scale"), ("scale_h", "w2_input_scale"):
            found.names[slot], found.replacements[name] = name, getattr(layer, name).max()[None]
    return found


def _parts(tensors: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """NVFP4's gates and ups have an overall scale each, and so are packed as two layers."""
    overall = tensors.get("weight_scale_2", tensors.get("weight_global_scale"))
    count = 1 if overall is None else overall[0].numel()
    if count == 1:
        return [tensors]
    return [{name: x.chunk(count, 1)[i] for name, x in tensors.items()} for i in range(count)]


def _packed(
    layer: Any, config: dict[str, Any], *names: str, aliases: tuple[str, ...] = ()
) -> Weights:
    """The codes' name comes first. `aliases` are what `pack` calls them, where that differs."""
    found = Weights("", {}, _both("", names[0]))
    for side, prefix in _SIDES.items():
        pairs = zip(aliases or names, names, strict=False)
        w = pack(_parts({alias: getattr(layer, prefix + name) for alias, name in pairs}), config)
        found.description = f"{w.packing.code} with {w.packing.scale} scales"
        found.fields[f"{side}_packing"] = w.packing
        found.replacements |= {prefix + name: w.data.new_empty(0) for name in names}
        found.replacements[prefix + names[0]] = w.data
    return found


def _require_plain_inputs(method: Any, is_reordered: bool) -> None:
    narrow = getattr(method, "input_dtype", None) or getattr(method, "marlin_input_dtype", None)
    if is_reordered or narrow is not None:
        leave("its inputs are reordered or quantised.")


def _read_compressed(layer: Any, method: Any) -> Weights:
    """Some releases have turned its tensors into GPTQ's by now."""
    scheme = method.weight_quant
    _require_plain_inputs(method, scheme.actorder in ("group", "dynamic"))
    names = ["weight_packed", "weight_scale"] + ["weight_zero_point"] * (not scheme.symmetric)
    bits, size, symmetric = scheme.num_bits, method.group_size, scheme.symmetric
    if layer.w13_weight_packed.is_transposed:
        gptq = {"bits": bits, "group_size": size, "sym": symmetric, "checkpoint_format": "gptq_v2"}
        return _packed(layer, gptq, *names, aliases=("qweight", "scales", "qzeros"))
    weights = {"num_bits": bits, "group_size": size, "symmetric": symmetric}
    return _packed(layer, {"config_groups": {"all": {"weights": weights}}}, *names)


def _read_gptq(layer: Any, method: Any) -> Weights:
    config = method.quant_config
    _require_plain_inputs(method, getattr(config, "desc_act", False))
    if not config.is_sym:
        leave("vLLM does not keep its zero points whole.")
    fields = {"bits": config.weight_bits, "group_size": config.group_size, "sym": True}
    return _packed(layer, fields, "qweight", "scales")


def _read_awq(layer: Any, method: Any) -> Weights:
    _require_plain_inputs(method, is_reordered=False)
    fields = {"quant_method": "awq", "bits": 4, "group_size": method.quant_config.group_size}
    return _packed(layer, fields, "qweight", "scales", "qzeros")


def _fp4(*names: str) -> Callable[[Any, Any], Weights]:
    return lambda layer, _: _packed(layer, {}, *names)


#: By the names of vLLM's methods, in each known version.
_READERS = {
    "UnquantizedFusedMoEMethod": _read_plain,
    "Fp8MoEMethod": _read_8bit,
    "CompressedTensorsW8A8Fp8MoEMethod": _read_8bit,
    "CompressedTensorsW8A8Int8MoEMethod": _read_8bit,
    "CompressedTensorsWNA16MoEMethod": _read_compressed,
    "CompressedTensorsWNA16MarlinMoEMethod": _read_compressed,
    "AutoGPTQMoEMethod": _read_gptq,
    "AutoAWQMoEMethod": _read_awq,
    "GptOssMxfp4MoEMethod": _fp4("weight", "weight_scale"),
    "PackedMxfp4MoEMethod": _fp4("weight_packed", "weight_scale"),
    "CompressedTensorsW4A4Mxfp4MoEMethod": _fp4("weight_packed", "weight_scale"),
    "CompressedTensorsW4A4Nvfp4MoEMethod": _fp4(
        "weight_packed", "weight_scale", "weight_global_scale"
    ),
    "ModelOptNvFp4FusedMoE": _fp4("weight", "weight_scale", "weight_scale_2"),
}


def read(layer: Any) -> Weights:
    """Changes nothing in the layer. Raises why it cannot be read, if so."""
    method = layer.quant_method
    if (reader := _READERS.get(type(method).__name__)) is None:
        leave(f"gemmsmith has no kernel for {type(method).__name__}.")
    if layer.params_dtype not in (torch.bfloat16, torch.float16):
        leave(f"it is not measured in {layer.params_dtype}.")
    found = reader(layer, method)
    if getattr(layer, "w13_bias", None) is not None:
        found.fields["bias"] = type_of("w13_bias", layer.w13_bias.dtype)
        found.names |= _both("bias_", "bias")
    return found
