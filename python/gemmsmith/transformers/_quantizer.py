"""The quantiser `gemmsmith`, by which Transformers leaves a checkpoint's quantised layers to us."""

import json
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from gemmsmith import Error
from gemmsmith.torch import PackedLinear, swap
from gemmsmith.transformers import _experts
from gemmsmith.transformers._checkpoint import Checkpoint

_NAME = "gemmsmith"
#: Where tools keep a config that the model's may lack.
_OWN_FILES = "hf_quant_config.json", "quantize_config.json", "quant_config.json"
_HUB_KEYS = "cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token"


@register_quantization_config(_NAME)
class _Config(QuantizationConfigMixin):
    def __init__(self, stored: dict[str, Any], **_: Any) -> None:
        self.quant_method, self.stored = _NAME, stored


@register_quantizer(_NAME)
class _Quantizer(HfQuantizer):
    """Packed layers stand in while the rest is loaded, so that each is given its device."""

    requires_calibration = True
    quantization_config: _Config

    def _process_model_before_weight_loading(self, model: Any, **given: Any) -> None:
        self._checkpoint = Checkpoint(given["checkpoint_files"], self.quantization_config.stored)
        self._pending = []
        ignored = set(model._keys_to_ignore_on_load_unexpected or ())
        for target, parts in self._checkpoint.parts_of(model).items():
            owner = target.rpartition(".")[0]
            layer = _stand_in(model, target)
            layer.packed = torch.empty(sum(x.size for x in parts), dtype=torch.int8, device="meta")
            # A model may initialise its layers' weights from outside.
            layer.weight = torch.empty(0, 0, device="meta")
            self._pending.append((layer, parts))
            ignored.add(f"^{re.escape(owner)}\\.")
        model._keys_to_ignore_on_load_unexpected = ignored
        # Nothing that is left to Transformers is quantised, so all of it takes the model's type.
        self.pre_quantized = False

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        for layer, parts in self._pending:
            del layer.weight
            try:
                layer.hold(self._checkpoint.pack(parts, layer.packed.device))
            except Error as error:
                raise Error(f"{parts[0].layer}: {error}", error.status) from None
        del self._pending, self._checkpoint
        return model

    def is_serializable(self, **_: Any) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def _stand_in(model: nn.Module, target: str) -> PackedLinear:
    """Puts an empty layer in the place of a linear one, or of one weight of some experts."""
    path, _, leaf = target.rpartition(".")
    owner: Any = model.get_submodule(path)
    shape = getattr(owner, leaf).shape
    if type(owner) in (nn.Linear, Conv1D):
        layer = PackedLinear(shape[::-1] if type(owner) is Conv1D else shape, owner.bias)
        model.set_submodule(path, layer)
    elif _experts.holds_experts(owner) and leaf in _experts.names_of_weights(owner):
        layer = PackedLinear((shape[0], *shape[:0:-1]) if owner.is_transposed else shape)
        delattr(owner, leaf)
        setattr(owner, leaf, layer)
        owner._is_hf_initialized = True
    else:
        raise Error(
            f"{target} is quantised, but it belongs to a {type(owner).__name__}, for which "
            "gemmsmith has no packed layer. Load this model without gemmsmith.",
            "unsupported",
        )
    return layer


def _take_stored_config(config: Any, name: str, hub: dict[str, Any]) -> dict[str, Any] | None:
    """Transformers would look for another package by it."""
    owners = config, config.get_text_config(decoder=True)
    stated = [vars(x).pop("quantization_config", None) for x in owners]
    if found := next(filter(None, stated), None):
        return dict(found)
    for own in _OWN_FILES:
        if path := cached_file(name, own, _raise_exceptions_for_missing_entries=False, **hub):
            try:
                return dict(json.loads(Path(path).read_bytes()))
            except (TypeError, ValueError) as error:
                raise Error(f"{path} is no JSON object: {error}. Download it again.") from None
    return None


def load(name: str, model_class: Any, keywords: dict[str, Any]) -> Any:
    if refused := {"config", "quantization_config", "key_mapping", "tp_plan"} & keywords.keys():
        raise Error(
            f"{min(refused)} is given, which gemmsmith's loader does not take. Leave it out."
        )
    hub = {key: keywords[key] for key in _HUB_KEYS if key in keywords}
    remote = keywords.get("trust_remote_code")
    config, keywords = transformers.AutoConfig.from_pretrained(
        name, return_unused_kwargs=True, **keywords
    )
    keywords |= hub | ({} if remote is None else {"trust_remote_code": remote})
    if (stored := _take_stored_config(config, name, hub)) is not None:
        config.quantization_config = {"quant_method": _NAME, "stored": stored}
    model, info = (model_class or transformers.AutoModelForCausalLM).from_pretrained(
        name, config=config, output_loading_info=True, **keywords
    )
    if missing := sorted(info["missing_keys"]):
        raise Error(
            f"{name} lacks {len(missing)} of {type(model).__name__}'s weights, such as "
            f"{missing[0]}. Pass the model_class that it was saved from."
        )
    skipped = swap(model).skipped
    for path, module in model.named_modules():
        if path in skipped and _experts.holds_experts(module) and _experts.is_packed(module):
            raise Error(f"{path} is packed, but {skipped[path]}. Load it without gemmsmith.")
    return model
