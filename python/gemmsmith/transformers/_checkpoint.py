"""A checkpoint's quantised layers, and the weight of a model that each one belongs to."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping

from gemmsmith import Error
from gemmsmith.torch import Packed, pack

#: The bytes of the types that codes are stored in, and that no plain matrix has.
_CODES = {"I32": 4, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1}
_CODES_NAME = re.compile(r"(.*)(?:\.qweight|\.weight_packed|\.weight|_blocks)")
#: gpt-oss has no dot in "gate_up_proj_blocks".
_LAYER_AND_LEAF = re.compile(r"(.*)(?:_(blocks|scales)|\.([^.]*))")
_EXPERT = re.compile(r"\.(\d+)\.(?!.*\.\d+\.)")


class Part(NamedTuple):
    """A layer of the checkpoint. Parts that have one `expert` are joined, by their `order`."""

    expert: int
    order: int
    layer: str
    #: Of its codes.
    size: int


class Checkpoint:
    def __init__(self, files: Sequence[str], config: dict[str, Any]) -> None:
        if not files or not all(str(file).endswith(".safetensors") for file in files):
            raise Error(f"The weights are in {list(files or ())}. Save them as safetensors.")
        self._config = config
        opened: list[Any] = [safe_open(file, "pt") for file in files]
        self._files = {name: file for file in opened for name in file.keys()}  # noqa: SIM118
        self._names: dict[str, list[str]] = defaultdict(list)
        #: Those of each matrix of codes, or of what goes with them.
        self._bytes: dict[str, int] = {}
        for name, file in self._files.items():
            if own := _LAYER_AND_LEAF.fullmatch(name):
                self._names[own[1]].append(name)
            header = file.get_slice(name)
            size, shape = _CODES.get(header.get_dtype()), header.get_shape()
            if size and len(shape) > 1:
                self._bytes[name] = size * math.prod(shape)

    def parts_of(self, model: Any) -> dict[str, list[Part]]:
        """By the name of the parameter that they make. Layers that the model lacks are left out."""
        mapping, parameters = get_model_conversion_mapping(model), model.state_dict()
        renamings = [x for x in mapping if isinstance(x, loading.WeightRenaming)]
        converters = [x for x in mapping if isinstance(x, loading.WeightConverter)]
        by_pattern = {pattern: x for x in converters for pattern in x.source_patterns}
        found = defaultdict(list)
        for name, size in self._bytes.items():
            plain = re.sub(r"\.(qweight|weight_packed)$", ".weight", name).removesuffix("_blocks")
            target, pattern = loading.rename_source_key(
                plain, renamings, converters, model.base_model_prefix, parameters
            )
            if target not in parameters and plain in parameters:
                target, pattern = plain, None
            if target not in parameters or not parameters[target].is_floating_point():
                continue
            if not (codes := _CODES_NAME.fullmatch(name)):
                # Transformers would cast it, without its scales.
                raise Error(
                    f"{name} is quantised, but in no format that gemmsmith reads. Load this model "
                    "without gemmsmith.",
                    "unsupported",
                )
            place = _place(codes[1], by_pattern.get(pattern), pattern)
            found[target].append(Part(*place, codes[1], size))
        return {target: sorted(parts) for target, parts in found.items()}

    def pack(self, parts: Sequence[Part], device: torch.device) -> Packed:
        """A bias is left to Transformers."""
        experts = defaultdict(list)
        for expert, _, layer, _ in parts:
            names = (name for name in self._names[layer] if not name.endswith(".bias"))
            experts[expert].append({x: self._files[x].get_tensor(x).to(device) for x in names})
        packed = [pack(layers, self._config) for layers in experts.values()]
        return packed[0] if parts[0].expert < 0 else Packed.stack(packed)


def _place(layer: str, converter: Any, pattern: str | None) -> tuple[int, int]:
    """Its expert, or -1, and its order."""
    if converter is None:
        return -1, 0
    steps = [(type(x).__name__, getattr(x, "dim", None)) for x in converter.operations]
    expert = _EXPERT.search(layer)
    if not expert or steps not in (
        [("MergeModulelist", 0)],
        [("MergeModulelist", 0), ("Concatenate", 1)],
    ):
        raise Error(
            f"Transformers rearranges {layer} by {converter.operations}, which packed weights "
            "cannot follow. Load this model without gemmsmith.",
            "unsupported",
        )
    return int(expert[1]), converter.source_patterns.index(pattern)
