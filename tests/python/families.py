"""Small random models of Transformers' families."""

import torch
import transformers

_DENSE = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 200,
}
_PICKS = {"num_experts_per_tok": 2}

SMALL = {
    "gpt2": {"n_embd": 64, "n_head": 4, "n_layer": 2, "vocab_size": 200},
    "qwen3_moe": _DENSE | _PICKS | {"num_experts": 4, "moe_intermediate_size": 128},
    "mixtral": _DENSE | _PICKS | {"num_local_experts": 4},
    "gpt_oss": _DENSE | _PICKS | {"num_local_experts": 4, "head_dim": 32},
    "deepseek_v3": _DENSE
    | _PICKS
    | {"n_routed_experts": 4, "moe_intermediate_size": 128, "first_k_dense_replace": 1}
    | {"n_group": 2, "topk_group": 1, "num_key_value_heads": 4, "q_lora_rank": 128}
    | {"kv_lora_rank": 128, "qk_rope_head_dim": 16, "qk_nope_head_dim": 32, "v_head_dim": 32},
}


def small(family, **changes):
    """Biases and routers, which start as zeros, are random too."""
    config = transformers.AutoConfig.for_model(family, **SMALL[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    with torch.no_grad():
        for x in model.parameters():
            x.add_(torch.randn_like(x), alpha=0.05)
    model.generation_config.eos_token_id = None
    return model.eval()


def fill_fp8(module):
    for name, x in module.named_parameters():
        values = torch.randn(x.shape)
        if "scale" in name:
            values = torch.exp2(torch.randint(-7, -3, x.shape).float())
            values *= 1 if x.dtype == torch.float8_e8m0fnu else 1 + torch.rand(x.shape)
        x.data = values.to(x.dtype)
    return module


#: Keys by their commonest names, with values that all differ and that any family takes.
_TINY = {
    **dict.fromkeys(("hidden_size", "d_model", "embedding_size"), 64),
    **dict.fromkeys(("intermediate_size", "ffn_dim", "ffn_hidden_size", "d_ff"), 112),
    **dict.fromkeys(("num_local_experts", "num_experts", "n_routed_experts"), 8),
    **dict.fromkeys(("num_attention_heads", "mamba_n_heads", "num_heads"), 4),
    **dict.fromkeys(("moe_intermediate_size", "expert_ffn_hidden_size"), 40),
    **dict.fromkeys(("shared_expert_intermediate_size", "shared_intermediate_size"), 24),
    **dict.fromkeys(("n_group", "topk_group", "first_k_dense_replace"), 1),
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 1),
    **dict.fromkeys(("vocab_size", "vocab_size_per_layer_input"), 200),
    **dict.fromkeys(("num_hidden_layers", "depth"), 4),
    **dict.fromkeys(("num_key_value_heads", "num_experts_per_tok", "top_k_experts"), 2),
    **{"head_dim": 32, "rotary_dim": 8, "q_lora_rank": 48, "kv_lora_rank": 16, "dtype": "float32"},
    **{"moe_shared_expert_intermediate_size": 24, "intermediate_size_mlp": 72},
}


def _tiny_keys(config):
    """Under the family's own names."""
    given = config.to_dict()
    keys = {config.attribute_map.get(key, key): value for key, value in _TINY.items()}
    keys = {
        key: value
        for key, value in keys.items()
        if key in given and not isinstance(given[key], list)
    }
    if "kv_lora_rank" in keys:
        keys |= {"num_key_value_heads": 4}
        keys.pop("head_dim", None)
    for name in config.sub_configs:
        if (part := getattr(config, name, None)) is not None:
            keys[name] = {"model_type": part.model_type} | _tiny_keys(part)
    return keys


def tiny_config(family, **changes):
    """Of any family, by shrinking its defaults."""
    keys = _tiny_keys(transformers.AutoConfig.for_model(family))
    return transformers.AutoConfig.for_model(family, **keys | changes)
