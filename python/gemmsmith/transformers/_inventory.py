"""Builds a model on the meta device, and lists its matrices for tools/model/from_transformers.cpp.

No code of the model's own repository is run.
"""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import nn
from transformers import core_model_loading
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.pytorch_utils import Conv1D

from gemmsmith.torch._layers import why_no_patches
from gemmsmith.torch._matrices import matrices
from gemmsmith.transformers import _experts

_Entry = dict[str, Any]

_TASKS = "IMAGE_TEXT_TO_TEXT", "CAUSAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ"


def _plain(fields: _Entry) -> Any:
    """Transformers spells a number that is not finite as an object."""
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else fields


def _build(fields: _Entry) -> Any:
    family = fields.get("model_type")
    if family not in transformers.CONFIG_MAPPING:
        sys.exit(f"version {transformers.__version__} has no model_type {family!r}")
    config = transformers.CONFIG_MAPPING[family].from_dict(fields)
    named = [getattr(transformers, name, None) for name in config.architectures or ()]
    mappings = [getattr(transformers, f"MODEL_FOR_{task}_MAPPING") for task in _TASKS]
    usual = [x[type(config)] for x in (*mappings, transformers.MODEL_MAPPING) if type(config) in x]
    kinds: list[Any] = [
        x for x in named if getattr(x, "config_class", None) is type(config)
    ] + usual
    if not kinds:
        sys.exit(f"config.json names no class for {family!r} in its architectures")
    with torch.device("meta"):
        return kinds[0]._from_config(config)


def _projections(path: str, module: Any) -> Iterator[tuple[str, _Entry]]:
    """Each that gemmsmith could compute, by the name of its weight."""
    bias = getattr(module, "bias", None) is not None
    if _experts.holds_experts(module):
        for name in _experts.names_of_weights(module):
            experts, *sides = getattr(module, name).shape
            n, k = sides[::-1] if module.is_transposed else sides
            shape = {"n": n, "k": k, "experts": experts, "transposed": module.is_transposed}
            yield f"{path}.{name}", shape | {"bias": module.has_bias}
    elif type(module) is Conv1D:
        yield f"{path}.weight", {"n": module.nf, "k": module.nx, "bias": bias, "transposed": True}
    elif _is_linear(module):
        n, k = module.weight.shape
        yield f"{path}.weight", {"n": n, "k": k, "bias": bias}


def _is_linear(module: Any) -> bool:
    """A server computes a router as one, whatever its class."""
    is_router = re.search("Router|Gate$|Gating", type(module).__name__)
    weight = getattr(module, "weight", None)
    is_matrix = isinstance(weight, nn.Parameter) and weight.dim() == 2
    return is_matrix and (type(module) is nn.Linear or bool(is_router))


def _aliases(model: Any, name: str) -> list[str]:
    """Checkpoints keep older names, and each expert's matrices apart."""
    weight = model.get_parameter(name)
    try:
        saved = core_model_loading.revert_weight_conversion(
            model, {name: weight[:1] if weight.dim() == 3 else weight}
        )
    except (KeyError, IndexError, RuntimeError, ValueError):
        # It is saved joined to another weight.
        return []
    return [alias.removesuffix(".weight") for alias in saved if alias != name]


def _patches(conv: Any, owner: Any) -> _Entry | None:
    """Those that take images of one stated size, or patches that are ready cut."""
    if type(conv) not in (nn.Conv2d, nn.Conv3d) or why_no_patches(conv):
        return None
    size = getattr(owner, "image_size", None)
    if isinstance(conv, nn.Conv3d) and size is None:
        size = conv.kernel_size
    elif isinstance(conv, nn.Conv2d) and isinstance(size, int):
        size = size, size
    if not isinstance(size, list | tuple) or len(size) != len(conv.kernel_size):
        return None
    channels = {"in_channels": conv.in_channels, "out_channels": conv.out_channels}
    return channels | {"size": size, "kernel": conv.kernel_size, "bias": conv.bias is not None}


def _inventory(model: Any) -> _Entry:
    found: _Entry = {"source": f"Transformers {transformers.__version__}", "picks": 0}
    found |= {"matrices": [], "patches": [], "others": []}
    in_f32 = [pattern.replace("*", ".*") for pattern in model._get_dtype_plan(torch.float16)]
    model._weight_conversions = get_model_conversion_mapping(model, add_legacy=False)
    head = model.get_output_embeddings()
    for path, module in model.named_modules():
        owner = model.get_submodule(path.rpartition(".")[0])
        if isinstance(picks := getattr(module, "top_k", None), int):
            found["picks"] = max(found["picks"], picks)
        weights = sum(matrices(module).values())
        if projections := dict(_projections(path, module)):
            for name, matrix in projections.items():
                matrix |= {
                    "path": name.removesuffix(".weight"),
                    "is_head": module is head,
                    "keeps_f32": type(module) is nn.Linear
                    and any(re.search(x, name) for x in in_f32),
                    "head_size": getattr(owner, "head_dim", None),
                    "aliases": _aliases(model, name),
                }
                found["matrices"] += [matrix] if matrix["n"] and matrix["k"] else []
        elif patches := _patches(module, owner):
            found["patches"].append(patches | {"path": path})
        elif weights:
            reason = f"no product is derived for a {type(module).__name__}."
            if isinstance(module, nn.modules.conv._ConvNd) and not why_no_patches(module):
                reason = "the size of its input is not known. Record a manifest for it."
            found["others"].append({"path": path, "reason": reason, "weights": weights})
    return found


def describe(config: str) -> str:
    # The program has put quotes around these.
    fields = json.loads(re.sub(r'"(-?Infinity|NaN)"', r"\1", config), object_hook=_plain)
    with contextlib.redirect_stdout(sys.stderr):
        return json.dumps(_inventory(_build(fields)))
