"""Times Transformers' `generate` with a static cache, before and after `swap`.

Needs transformers. The models have the layers of published ones, and random weights.
"""

import argparse
import copy
import statistics
import time
from typing import Any

import torch
import transformers

import gemmsmith.torch as gt

MODELS: dict[str, dict[str, Any]] = {
    "llama-8b": {
        "model_type": "llama",
        "intermediate_size": 14336,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
    "qwen3-30b-a3b": {"model_type": "qwen3_moe", "head_dim": 128},
}
PROMPT = 16


def seconds(model: Any, prompt: torch.Tensor, tokens: int) -> float:
    start = time.perf_counter()
    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        cache_implementation="static",
    ).cpu()
    return time.perf_counter() - start


def race(name: str, args: argparse.Namespace) -> None:
    config = transformers.AutoConfig.for_model(**MODELS[name], num_hidden_layers=args.layers)
    with torch.device(args.device):
        stock = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        prompt = torch.randint(config.vocab_size, (args.batch, PROMPT))
    ours = copy.deepcopy(stock)
    share = gt.swap(ours, static_weights=True).share

    # The first two rounds compile, and record CUDA graphs.
    rounds = [
        [seconds(x, prompt, args.tokens) for x in (stock, ours)] for _ in range(2 + args.rounds)
    ]
    before, after = (
        1e3 * statistics.median(x) / args.tokens for x in zip(*rounds[2:], strict=True)
    )
    print(
        f"{name}: {before / after:.2f}x, {before:.2f} to {after:.2f} ms a token. Share {share:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    for flag, usual in {"--layers": 8, "--batch": 1, "--tokens": 64, "--rounds": 5}.items():
        parser.add_argument(flag, type=int, default=usual)
    args = parser.parse_args()
    torch.manual_seed(0)
    for name in args.models:
        race(name, args)


if __name__ == "__main__":
    main()
