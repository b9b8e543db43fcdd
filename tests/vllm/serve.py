"""A real engine on a GPU, in a process of its own.

Usage: serve.py CHECKPOINT RESULT SCENARIO [KEYWORDS]    where the keywords are vllm.LLM's, as JSON
"""

import json
import sys

import torch
from checkpoints import HIDDEN, TOKENS, VOCABULARY


def log_probabilities(llm, **keywords):
    """Each row but the first is from a step of decoding, on a token that is forced."""
    from vllm import SamplingParams

    tokens, rows = TOKENS.tolist(), []
    for batch in (range(1, 2), range(2, 16), range(16, len(tokens))):
        prompts = [{"prompt_token_ids": tokens[:i]} for i in batch]
        both = {"max_tokens": 2, "logprobs": -1, "ignore_eos": True, "detokenize": False}
        forced = [SamplingParams(allowed_token_ids=[tokens[i]], **both) for i in batch]
        for output in llm.generate(prompts, forced, use_tqdm=False, **keywords):
            steps = output.outputs[0].logprobs
            rows += steps[1:] if rows else steps
    return torch.tensor([[row[word].logprob for word in range(VOCABULARY)] for row in rows])


def plain(llm, folder):
    return log_probabilities(llm)


def adapted(llm, folder):
    from vllm.lora.request import LoRARequest

    return log_probabilities(llm, lora_request=LoRARequest("adapter", 1, f"{folder}/adapter"))


def updated(llm, folder):
    """As in reinforcement learning: the weights are dropped, and others take their place."""
    log_probabilities(llm)
    llm.sleep(level=2)
    llm.wake_up()
    llm.collective_rpc("reload_weights", kwargs={"weights_path": f"{folder}/next"})
    llm.sleep(level=1)
    llm.wake_up()
    return log_probabilities(llm)


def last_block(llm, folder):
    """A mixture's, for one token, for a few and for many."""
    from vllm.config import set_current_vllm_config
    from vllm.forward_context import set_forward_context

    config = llm.llm_engine.vllm_config
    (block,) = llm.apply_model(lambda model: model.model.layers[-1].mlp)

    @torch.inference_mode()
    def step(x):
        with set_current_vllm_config(config), set_forward_context(None, config, len(x)):
            return block(x.to("cuda", config.model_config.dtype)).cpu()

    return torch.cat([step(x) for x in HIDDEN.tensor_split([1, 4, 12])])


def counters(worker):
    import gemmsmith.torch as gt

    return gt.counters("cuda")._asdict()


def main(folder, result, scenario, keywords="{}"):
    import vllm

    settings = {
        "skip_tokenizer_init": True,
        "max_model_len": 128,
        "max_num_seqs": 96,
        "max_logprobs": -1,
        "enable_prefix_caching": False,
        "gpu_memory_utilization": 0.02,
        "kv_cache_memory_bytes": 64 << 20,
        "compilation_config": {"cudagraph_capture_sizes": [1, 16, 96]},
    }
    llm = vllm.LLM(folder, **settings | json.loads(keywords))
    (at_start,) = llm.collective_rpc(counters)
    rows = globals()[scenario](llm, folder)
    torch.save((rows, at_start, *llm.collective_rpc(counters)), result)


if __name__ == "__main__":
    main(*sys.argv[1:])
