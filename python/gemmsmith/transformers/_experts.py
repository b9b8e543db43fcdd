"""The entry `gemmsmith` in Transformers' registries of expert implementations."""

import inspect
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.integrations import finegrained_fp8, moe

from gemmsmith import Error
from gemmsmith.torch import PackedLinear
from gemmsmith.torch._handles import give_way
from gemmsmith.torch._layers import has_own_forward, why_not_tensor
from gemmsmith.torch._stand_ins import without_default_device
from gemmsmith.transformers import _layers  # noqa: F401 (swap gets both by one import)
from gemmsmith.transformers._projection import (
    FP8,
    PackedProjection,
    Projection,
    scaling_of,
    why_not_fp8,
)

_NAME = "gemmsmith"

#: An option by which a later release describes its experts could change what they compute.
_UNKNOWN_OPTIONS = sorted(
    inspect.signature(moe.use_experts_implementation).parameters.keys()
    - {"experts_class", "experts_interface", "is_concatenated", "is_transposed"}
    - {"has_bias", "has_gate", "has_post_expert_norm"}
)


class _Taken(NamedTuple):
    """What `swap` leaves on a module. Unpickling it registers the implementation."""

    replaced: str | None = "eager"
    static_weights: bool = False


_NOT_TAKEN = _Taken()


def holds_experts(module: nn.Module) -> bool:
    return all(hasattr(module, name) for name in ("has_gate", "is_transposed", "down_proj"))


def names_of_weights(experts: Any) -> tuple[str, str]:
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def is_packed(experts: Any) -> bool:
    return any(isinstance(getattr(experts, x), PackedLinear) for x in names_of_weights(experts))


def _projection(experts: Any, name: str) -> Projection | PackedProjection:
    weight = getattr(experts, name)
    bias = getattr(experts, f"{name}_bias") if experts.has_bias else None
    if isinstance(weight, PackedLinear):
        return PackedProjection(weight, bias)
    if weight.dtype != FP8 or not isinstance(experts, finegrained_fp8.FP8Experts):
        return Projection(weight, bias, experts.is_transposed)
    scaling = scaling_of(experts) if _has_whole_blocks(experts) else None
    return Projection(weight, bias, False, scaling, getattr(experts, f"{name}_scale_inv"))


def _has_whole_blocks(experts: Any) -> bool:
    """Gate and up have scales of their own, which must not meet within a block."""
    if experts.block_size is None:
        return False
    return not experts.has_gate or experts.down_proj.shape[-1] % experts.block_size[0] == 0


def _why_not(experts: Any) -> str | None:
    if _UNKNOWN_OPTIONS:
        return f"this Transformers describes experts by {', '.join(_UNKNOWN_OPTIONS)}"
    if not has_own_forward(experts):
        return "its forward has been replaced"
    if is_packed(experts):
        return None
    weight = experts.down_proj
    if not isinstance(experts, finegrained_fp8.FP8Experts):
        return why_not_tensor(weight)
    if weight.dtype == FP8 and not _has_whole_blocks(experts):
        return "its gate and up do not have whole blocks of scales"
    return why_not_fp8(experts, weight)


def _compute(experts: Any, x: Tensor, ids: Tensor, routing: Tensor) -> Tensor | None:
    up, down = (_projection(experts, name) for name in names_of_weights(experts))
    if _UNKNOWN_OPTIONS or not (up.takes(x) and down.takes(x)):
        return without_default_device(_compute, experts, x, ids, routing)
    static_weights = getattr(experts, "_gemmsmith", _NOT_TAKEN).static_weights
    (tokens, picks), count = ids.shape, up.experts

    # The ids of other ranks' experts are sorted past the last end, where results are zeros.
    ids, order = ids.flatten().sort()
    limits = torch.arange(1, count + 1, dtype=ids.dtype, device=ids.device)
    ends = torch.searchsorted(ids, limits, out_int32=True)

    rows = up(x[order // picks], static_weights, ends)
    rows = experts._apply_gate(rows) if experts.has_gate else experts.act_fn(rows)
    rows = down(rows, static_weights, ends)
    if getattr(experts, "has_post_expert_norm", False):
        rows = experts._apply_post_expert_norm(rows, ids.clamp(max=count - 1))

    unsorted = torch.empty_like(rows).index_copy_(0, order, rows)
    return (unsorted.view(tokens, picks, rows.shape[-1]) * routing[..., None]).sum(1).to(x.dtype)


def _forward(
    experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Any:
    given = hidden_states, top_k_index, top_k_weights
    if is_packed(experts):
        # No other code can take these weights. A backward pass through them raises.
        if (y := _compute(experts, *given)) is None:
            raise Error(f"The experts take no {hidden_states.dtype} on {hidden_states.device}.")
        return y
    # FP8 weights get no gradient, whatever they say.
    is_fp8 = isinstance(experts, finegrained_fp8.FP8Experts)
    learners = hidden_states, top_k_weights, *(() if is_fp8 else experts.parameters())
    learns = torch.is_grad_enabled() and any(x.requires_grad for x in learners)
    if not (is_fp8 and learns):
        try:
            with torch.set_grad_enabled(learns):
                if (y := _compute(experts, *given)) is not None:
                    return y
        except Error as error:
            give_way(error)
    if not is_fp8:
        return moe.grouped_mm_experts_forward(experts, *given)
    if experts.activation_scheme == "static" or experts.down_proj.itemsize > 1:
        # Only the class's own loop takes these.
        return _FP8_LOOP(experts, *given)
    return finegrained_fp8.fp8_grouped_mm_experts_forward(experts, *given)


_FP8_LOOP = inspect.unwrap(finegrained_fp8.FP8Experts.forward)
moe.ExpertsInterface.register(_NAME, _forward)
finegrained_fp8.FP8ExpertsInterface.register(_NAME, _forward)


def take(experts: Any, static_weights: bool) -> str | None:
    """Or says why not. The choice lies in the config, which all the model's experts share."""
    if reason := _why_not(experts):
        return reason
    current = experts.config._experts_implementation
    replaced = getattr(experts, "_gemmsmith", _NOT_TAKEN).replaced if current == _NAME else current
    experts._gemmsmith = _Taken(_NAME if is_packed(experts) else replaced, static_weights)
    experts.config._experts_implementation_internal = _NAME
    return None


def give_back(module: Any) -> None:
    taken = vars(module).pop("_gemmsmith", _NOT_TAKEN)
    if taken is not _NOT_TAKEN and module.config._experts_implementation == _NAME:
        module.config._experts_implementation_internal = taken.replaced
