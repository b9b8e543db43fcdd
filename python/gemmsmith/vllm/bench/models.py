"""Well-known architectures with random weights, so that a benchmark downloads nothing."""

from typing import Any

import torch

_Config = dict[str, Any]


def _sizes(
    hidden: int, inner: int, layers: int, heads: tuple[int, int, int], words: int
) -> _Config:
    queries, keys, width = heads
    return {
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": queries,
        "num_key_value_heads": keys,
        "head_dim": width,
        "vocab_size": words,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": False,
        "dtype": "bfloat16",
    }


def _compressed(kind: str, **sides: _Config) -> _Config:
    groups = {"group_0": {"targets": ["Linear"], **sides}}
    form = {"format": f"{kind}-quantized", "config_groups": groups}
    return {"quant_method": "compressed-tensors", "ignore": ["lm_head"], **form}


def _by_row(kind: str) -> _Config:
    return _compressed(
        kind,
        weights={"num_bits": 8, "type": kind, "strategy": "channel"},
        input_activations={"num_bits": 8, "type": kind, "strategy": "token", "dynamic": True},
    )


_ARCHITECTURES = {
    "llama-8b": _sizes(4096, 14336, 32, (32, 8, 128), 128256)
    | {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "rope_theta": 5e5},
    "qwen3-4b": _sizes(2560, 9728, 36, (32, 8, 128), 151936)
    | {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "rope_theta": 1e6},
    "gemma3-4b": _sizes(2560, 10240, 34, (8, 4, 256), 262208)
    | {"architectures": ["Gemma3ForCausalLM"], "model_type": "gemma3_text", "sliding_window": 1024}
    | {"tie_word_embeddings": True},
}

_FP8: _Config = {"quant_method": "fp8", "activation_scheme": "dynamic"}
_FP8_BLOCK = _FP8 | {"weight_block_size": [128, 128]}
_FORMATS: dict[str, _Config | None] = {
    "bf16": None,
    "fp8": _by_row("float"),
    "fp8-static": _FP8 | {"activation_scheme": "static"},
    "fp8-block": _FP8_BLOCK,
    "int8": _by_row("int"),
    "int4": _compressed("pack", weights={"num_bits": 4, "strategy": "group", "group_size": 128}),
}

#: Each model's config.json.
MODELS: dict[str, _Config] = {
    f"{name}-{form}": architecture | ({"quantization_config": quantization} if quantization else {})
    for name, architecture in _ARCHITECTURES.items()
    for form, quantization in _FORMATS.items()
}

_QWEN3_MOE = _sizes(2048, 6144, 48, (32, 4, 128), 151936) | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "rope_theta": 1e6,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
}
_ROUTERS = [f"model.layers.{i}.mlp.gate" for i in range(48)]
MODELS |= {
    "qwen3-30b-a3b-bf16": _QWEN3_MOE,
    "qwen3-30b-a3b-fp8": _QWEN3_MOE
    | {"quantization_config": _FP8_BLOCK | {"modules_to_not_convert": ["lm_head", *_ROUTERS]}},
    "gpt-oss-20b": _sizes(2880, 2880, 24, (64, 8, 64), 201088)
    | {
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "max_position_embeddings": 131072,
        "rope_theta": 1.5e5,
        "num_local_experts": 32,
        "num_experts_per_tok": 4,
        "sliding_window": 128,
        "swiglu_limit": 7.0,
        "quantization_config": {"quant_method": "mxfp4"},
    },
}


def randomize(model: torch.nn.Module) -> None:
    """vLLM's dummy weights are zeros in 8 bits, on which a GPU draws less power and runs faster."""
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        x = parameter.data
        if x.dtype == torch.uint8:
            # MXFP4.
            x.fill_(118) if "scale" in name else x.random_(256)
        elif x.itemsize == 1:
            spread, most = (64, 448) if x.is_floating_point() else (32, 127)
            x.copy_(torch.randn_like(x, dtype=torch.bfloat16).mul_(spread).clamp_(-most, most))
        elif x.dtype == torch.int32:
            # Codes of int4. Unless their mean is 8, which stands for 0, all tokens become alike.
            low, high = (torch.randint_like(x.view(torch.uint8), 1, 16) for _ in range(2))
            x.view(torch.uint8).copy_(low | high << 4)
        elif "weight_scale" in name:
            x.fill_(1e-4 if x.dtype == torch.float32 else 1e-3)
        elif "input_scale" in name:
            x.fill_(0.02)
        elif "bias" in name or "sinks" in name:
            x.zero_()
        elif x.dim() == 1:
            x.fill_(1)
        elif ".gate." in name or ".router." in name:
            # Each token's embedding outweighs what the layers add, so these spread the tokens.
            x.normal_(0, 0.02)
        else:
            x.normal_(0, 1 if "embed" in name else 0.005)
