"""Turns the layers of a model into ours, and back."""

import importlib
import sys
from types import ModuleType
from typing import NamedTuple

from torch import nn

from gemmsmith.torch._layers import REPLACEMENTS, Layer
from gemmsmith.torch._matrices import matrices


class SwapReport(NamedTuple):
    #: The modules that are ours now.
    swapped: list[str]
    #: Every other module that holds a matrix, with the reason.
    skipped: dict[str, str]
    #: Of the weights in the model's matrices, those that gemmsmith multiplies by.
    share: float


def _experts() -> ModuleType | None:
    """Our code for Transformers' experts. Loading it also adds their layers to `REPLACEMENTS`."""
    if "transformers.modeling_utils" not in sys.modules:
        return None
    from gemmsmith.transformers import is_supported

    return importlib.import_module("gemmsmith.transformers._experts") if is_supported() else None


def _take(layer: nn.Module, static_weights: bool) -> str | None:
    """Or says why not."""
    if not isinstance(layer, Layer):
        ours = REPLACEMENTS.get(type(layer))
        if ours is None and isinstance(layer, tuple(REPLACEMENTS)):
            return f"{type(layer).__name__} is a subclass, which may compute something else"
        if ours is None:
            return f"gemmsmith has no layer for {type(layer).__name__}"
        if reason := ours.why_not(layer):
            return reason
        layer = ours.take(layer)
    layer.static_weights = static_weights
    return None


def _is_offloaded(module: nn.Module) -> bool:
    """accelerate's hook then copies the weights in for each call."""
    return hasattr(module, "_hf_hook") and any(x.is_meta for x in module.parameters())


def swap(model: nn.Module, *, static_weights: bool = False) -> SwapReport:
    """Makes each layer of `model` that qualifies one of ours, in place.

    Parameters, ties, hooks, optimisers and state dicts are as before. `static_weights` is set on
    every layer of ours, those of an earlier call too.
    """
    experts = _experts()
    swapped, skipped = [], {}
    served: dict[int, int] = {}
    weights: dict[int, int] = {}
    for name, module in model.named_modules():
        own = matrices(module)
        take = experts.take if experts and experts.holds_experts(module) else _take
        if take is _take and not own and not isinstance(module, tuple(REPLACEMENTS)):
            continue
        weights |= own
        if reason := take(module, static_weights and not _is_offloaded(module)):
            skipped[name] = reason
        else:
            swapped.append(name)
            served |= own
    return SwapReport(swapped, skipped, sum(served.values()) / max(sum(weights.values()), 1))


def unswap(model: nn.Module) -> None:
    """Makes each layer of ours what it was, for tools that look layers up by exact class."""
    experts = _experts()
    for module in model.modules():
        if isinstance(module, Layer):
            module.become_stock()
        elif experts:
            experts.give_back(module)
