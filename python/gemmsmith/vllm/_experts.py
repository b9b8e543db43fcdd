"""Computes vLLM's layers of experts as one operation each, with their routing where it is known."""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor
from vllm.config import VllmConfig
from vllm.model_executor.model_loader import get_model_cls
from vllm.model_executor.utils import replace_parameter

from gemmsmith import Context, Error, Moe, MoeProblem, Routing
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import compiled
from gemmsmith.torch._tensors import type_of
from gemmsmith.vllm import _expert_weights
from gemmsmith.vllm._operator import ROWS
from gemmsmith.vllm._report import Report
from gemmsmith.vllm._schemes import leave

#: By vLLM's names for them.
_ACTIVATIONS = {
    "silu": "silu(gate) * up",
    "gelu": "gelu(gate) * up",
    "gelu_tanh": "gelu_tanh(gate) * up",
    "relu2_no_mul": "relu(acc) * relu(acc)",
    "swigluoai": "min(gate, 7) * sigmoid(1.702 * min(gate, 7)) * (clamp(up, -7, 7) + 1)",
}

#: vLLM's runner and layer, and those of their subclasses that compute as they do.
_PLAIN_CLASSES = {
    "MoERunner",
    "TransformersMoERunner",
    "RoutedExperts",
    "TransformersRoutedExperts",
    "GptOssRoutedExperts",
}

#: What a layer's `moe_config` may ask that only vLLM's own kernels do.
_DEMANDS = (
    "is_lora_enabled",
    "is_sequence_parallel",
    "require_partial_expert_execution",
    "use_deferred_moe_finalize",
    "qat_activation_key",
)


def _require_plain(runner: Any, layer: Any, config: VllmConfig) -> None:
    moe, parallel = layer.moe_config, layer.moe_config.moe_parallel_config
    # The models outside that package have kernels of their own, which read the same weights.
    is_generic = get_model_cls(config.model_config).__module__.startswith("vllm.model_executor.")
    classes = {type(runner).__name__, type(layer).__name__}
    if not is_generic or not classes <= _PLAIN_CLASSES:
        leave("the model has code of its own for them.")
    if moe.moe_backend != "auto":
        leave(f"--moe-backend is {moe.moe_backend}.")
    if parallel.dp_size > 1 or parallel.pcp_size > 1 or parallel.enable_eplb:
        leave("ranks exchange their tokens or their experts.")
    if demands := [name for name in _DEMANDS if getattr(moe, name, None)]:
        leave(f"{demands[0]} is set.")
    if layer.quant_method.skip_forward_padding or layer.quant_method.has_unpadded_output:
        leave("vLLM's kernel pads their inputs itself.")


def _activation(layer: Any) -> dict[str, Any]:
    name, limit = layer.activation.value, layer.swiglu_limit
    is_plain = layer.swiglu_alpha is None and layer.swiglu_beta is None
    if is_plain and name == "silu" and limit is not None:
        return {"activation": "silu(min(gate, {0})) * clamp(up, -{0}, {0})".format(float(limit))}
    if not is_plain or limit is not None or name not in _ACTIVATIONS:
        leave(f"gemmsmith does not know their form of {name}.")
    gating = "interleaved" if name == "swigluoai" else "none"
    return {"activation": _ACTIVATIONS[name], "gating": gating}


def _routing(router: Any, config: VllmConfig) -> Routing | None:
    """None where vLLM's router must run, since it is of another kind or someone reads its picks."""
    kind, experts = type(router).__name__, router.global_num_experts
    if kind not in ("FusedTopKRouter", "GroupedTopKRouter") or experts > 1024:
        return None
    if getattr(config, "aux_output_config", config.model_config).enable_return_routed_experts:
        return None
    routing = Routing(router.scoring_func, renormalize=bool(router.renormalize))
    if kind == "FusedTopKRouter":
        return routing
    groups = router.num_expert_group
    if experts % groups or experts <= groups or groups > 32 or router.num_fused_shared_experts:
        return None
    return routing._replace(
        bias=router.e_score_correction_bias is not None,
        groups=groups,
        kept_groups=router.topk_group,
        scale=float(router.routed_scaling_factor),
    )


class _Kernel:
    """Stands in for the layer's kernel, of which vLLM asks the first few things here."""

    can_overlap_shared_experts = consumes_expert_mask = False

    def __init__(self, runner: Any, layer: Any, config: VllmConfig) -> None:
        self.layer, self.router = layer, runner.router
        self.routing = _routing(self.router, config)
        self.is_monolithic = self.routing is not None
        # It holds no tensor, so that vLLM may move or replace them.
        self.names: dict[str, str] = {}
        self._handles: dict[tuple[int, torch.dtype, bool], Moe] = {}

    @property
    def prepare_finalize(self) -> "_Kernel":
        return self

    fused_experts = prepare_finalize

    def topk_indices_dtype(self) -> None:
        return None

    def output_is_reduced(self) -> bool:
        return False

    def supports_precomputed_routing(self) -> bool:
        return False

    def take(self) -> str:
        """Compiles its kernels and puts them in vLLM's place, or raises why it cannot."""
        layer, weights = self.layer, _expert_weights.read(self.layer)
        self.problem = MoeProblem(
            m=ROWS,
            picks=layer.top_k,
            experts=layer.local_num_experts,
            hidden=layer.hidden_size,
            width=layer.intermediate_size_per_partition,
            x=type_of("x", layer.params_dtype),
            all_experts=layer.global_num_experts if layer.use_ep else 0,
            weighs_input=layer.apply_router_weight_on_input,
            **_activation(layer),
            **weights.fields,
        )
        if self.problem.up_packing and self.problem.width % 64:
            leave(f"they are {self.problem.width} wide, which is no multiple of 64.")
        new = weights.replacements
        self._try_out({slot: new.get(x, getattr(layer, x)) for slot, x in weights.names.items()})

        self.names = weights.names | ({"expert_map": "expert_map"} if layer.use_ep else {})
        for name, x in new.items():
            replace_parameter(layer, name, x)
        layer.forward_modular, layer.forward_monolithic = self.with_picks, self.with_logits
        layer.quant_method.moe_kernel = self
        layer.quant_method.get_fused_moe_quant_config = lambda _: None
        return weights.description + (", and their routing" if self.routing else "")

    def with_picks(self, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **_: Any) -> Tensor:
        return self._compute(
            x, topk_ids.contiguous(), topk_weights.float().contiguous(), self._own()
        )

    def with_logits(self, x: Tensor, router_logits: Tensor, **_: Any) -> Tensor:
        named = self._own() | {"logits": router_logits.contiguous()}
        if self.routing and self.routing.bias:
            named["routing_bias"] = self.router.e_score_correction_bias.float()
        picks = len(x), self.problem.picks
        ids, weights = (x.new_empty(picks, dtype=each) for each in (torch.int32, torch.float32))
        return self._compute(x, ids, weights, named)

    def _own(self) -> dict[str, Tensor]:
        return {slot: getattr(self.layer, name) for slot, name in self.names.items()}

    def _compute(self, x: Tensor, ids: Tensor, weights: Tensor, named: dict[str, Tensor]) -> Tensor:
        device, x, logits = device_of(x), x.contiguous(), named.get("logits")
        key = device, (ids if logits is None else logits).dtype, logits is not None
        moe = self._handles.get(key) or self._handles.setdefault(key, self._compile(*key))
        y = torch.empty_like(x)
        given = x, named.pop("up"), named.pop("down"), ids, weights, y
        launch(moe.launch, device, moe.workspace_for(len(x)), *given, **named)
        return y

    def _compile(self, device: int, dtype: torch.dtype, routes: bool) -> Moe:
        """`dtype` is that of the logits if it `routes`, or else that of the ids."""
        if routes and self.routing:
            routing = self.routing._replace(logits=type_of("logits", dtype))
            problem = dataclasses.replace(self.problem, routing=routing)
        else:
            ids: Any = "int64" if dtype is torch.int64 else "int32"
            problem = dataclasses.replace(self.problem, ids=ids)
        return compiled(Context.compile_moe, device, problem, options(device, static_weights=True))

    @torch.inference_mode()
    def _try_out(self, tensors: dict[str, Tensor]) -> None:
        """One token compiles for all, and has the library check each tensor."""
        x = tensors["up"].new_zeros(1, self.problem.hidden, dtype=self.layer.params_dtype)
        ids = x.new_zeros(1, self.problem.picks, dtype=torch.int32)
        if self.problem.all_experts:
            tensors["expert_map"] = ids.new_zeros(self.problem.all_experts)
        self._compute(x, ids, ids.float(), tensors)


def offer(runner: Any, layer: Any, config: VllmConfig, report: Report) -> None:
    """vLLM's own processing of the loaded weights then runs only if gemmsmith leaves the layer."""
    method = layer.quant_method
    stock = method.process_weights_after_loading

    @functools.wraps(stock)
    def process(layer: Any) -> None:
        was_taken = isinstance(method.moe_kernel, _Kernel)
        try:
            _require_plain(runner, layer, config)
            return report.taken(layer, _Kernel(runner, layer, config).take())
        except Error as error:
            if error.status == "cache_miss" or was_taken:
                raise
            report.left(layer, str(error))
        stock(layer)

    method.process_weights_after_loading = process
