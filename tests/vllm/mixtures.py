"""Gives Transformers' mixtures the layers that their checkpoints have."""

import torch

_PICKS = {"num_experts_per_tok": 2, "norm_topk_prob": True}

#: What each family needs besides a dense model's sizes.
SIZES = {
    "olmoe": _PICKS | {"num_experts": 8, "norm_topk_prob": False, "eos_token_id": 1},
    "qwen3_moe": _PICKS | {"num_experts": 8, "moe_intermediate_size": 256},
    # It routes as DeepSeek-V3 does, and has a shared expert.
    "glm4_moe": _PICKS
    | {"n_routed_experts": 8, "n_group": 4, "topk_group": 2, "routed_scaling_factor": 2.5}
    | {"first_k_dense_replace": 1, "moe_intermediate_size": 256},
    "gpt_oss": _PICKS | {"num_local_experts": 8, "swiglu_limit": 7.0},
}


def _linear(weight):
    layer = torch.nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight.copy_(weight)
    return layer


class Experts(torch.nn.ModuleList):
    """Three linear layers for each. All experts see all tokens."""

    def __init__(self, fused):
        names = "gate_proj", "up_proj", "down_proj"
        super().__init__(
            torch.nn.ModuleDict(zip(names, map(_linear, (*gate_up.chunk(2), down)), strict=True))
            for gate_up, down in zip(fused.gate_up_proj, fused.down_proj, strict=True)
        )
        self.__dict__["activation"] = fused.act_fn

    def forward(self, x, ids, weights):
        y = torch.zeros_like(x)
        for index, expert in enumerate(self):
            h = self.activation(expert.gate_proj(x[None])) * expert.up_proj(x[None])
            y += expert.down_proj(h)[0] * (weights * (ids == index)).sum(-1, keepdim=True)
        return y


def take_apart(model):
    for layer in model.model.layers:
        if hasattr(layer.mlp, "experts") and model.config.model_type != "gpt_oss":
            layer.mlp.experts = Experts(layer.mlp.experts)
        for bias in layer.mlp.buffers():
            bias.normal_(0, 0.1).copy_(bias.bfloat16())


def gpt_oss_tensors(model, to_mxfp4):
    """Leaves the decoded weights in the model, which holds them transposed."""
    for name, x in model.named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            rows = x.mT.contiguous()
            codes, scales = to_mxfp4(rows.flatten(0, 1)).values()
            x.copy_(rows.mT)
            yield name, None
            yield f"{name}_blocks", codes.view(*rows.shape[:2], -1, 16)
            yield f"{name}_scales", scales.view(*rows.shape[:2], -1)
