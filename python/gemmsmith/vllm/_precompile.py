"""Fills a cache by asking vLLM itself: whatever a server needs, it compiles while it starts."""

import os
from pathlib import Path

from gemmsmith import Counters, Error


def _counters(worker: object) -> Counters:
    import gemmsmith.torch as gt

    return gt.counters("cuda")


def precompile(model: str, cache_dir: Path, flags: list[str]) -> None:
    """`flags` are the engine's, as `vllm serve` takes them. No weights are read."""
    os.environ |= {
        "GEMMSMITH_CACHE_DIR": str(cache_dir.resolve()),
        "GEMMSMITH_CACHE_LAYERS": "",
        "GEMMSMITH_ON_MISS": "compile",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    }
    from vllm import EngineArgs, LLMEngine
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = EngineArgs.add_cli_args(FlexibleArgumentParser(prog="python -m gemmsmith.vllm"))
    parsed = parser.parse_args(["--model", model, "--load-format", "dummy", *flags])
    ranks = LLMEngine.from_engine_args(EngineArgs.from_cli_args(parsed)).collective_rpc(_counters)
    if any(rank.unstored or rank.evicted for rank in ranks):
        raise Error(f"{cache_dir} did not keep every kernel. Check its room, rights and size cap.")
    if not any(rank.compiled or rank.cached for rank in ranks):
        raise Error(f"gemmsmith took no layer of {model}. The log above says why.")
    print(f"{cache_dir} serves {model}. Kernels compiled: {sum(rank.compiled for rank in ranks)}.")
