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
