"""One vLLM engine in this process, and the ways of timing it."""

import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from gemmsmith import Error
from gemmsmith.vllm.bench import models

BATCHES = (1, 16, 128)
#: Neither has a CUDA graph, and in the shorter one the host may set the pace.
PREFILLS = (600, 4096)

#: Tokens in a prompt, and the steps of the two runs whose difference is a step's wall clock.
_PROMPT, _SHORT, _LONG = 128, 8, 72
#: About 100 ms.
_HEAD_START_CYCLES = 200_000_000

#: The engine stays in this process, where its graphs can be timed, and talks to no other host.
_ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
}


def _random_model(name: str, layers: int | None, folder: str) -> dict[str, Any]:
    """Returns the engine's arguments."""
    from vllm.model_executor.model_loader import DummyModelLoader, register_model_loader

    class RandomLoader(DummyModelLoader):
        def load_weights(self, model: torch.nn.Module, model_config: Any) -> None:
            models.randomize(model)

    register_model_loader("dummy")(RandomLoader)
    config = models.MODELS[name] | ({"num_hidden_layers": layers} if layers else {})
    Path(folder, "config.json").write_text(json.dumps(config))
    per_token = 4 * config["num_hidden_layers"] * config["num_key_value_heads"] * config["head_dim"]
    return {
        "model": folder,
        "load_format": "dummy",
        "kv_cache_memory_bytes": per_token * max(BATCHES) * (_PROMPT + _LONG + 32),
    }


class Engine:
    def __init__(self, model: str, layers: int | None, arguments: dict[str, Any]) -> None:
        os.environ |= _ENVIRONMENT
        from vllm import LLM

        settings = {
            "model": model,
            "skip_tokenizer_init": True,
            "max_model_len": max(PREFILLS) + 16,
            "max_num_batched_tokens": max(PREFILLS),
            "max_num_seqs": max(BATCHES),
            "enable_prefix_caching": False,
            # Engines share the GPU, so each is told its cache's size, and asks for no share.
            "gpu_memory_utilization": 0.02,
            "kv_cache_memory_bytes": 8 << 30,
            "compilation_config": {"cudagraph_capture_sizes": list(BATCHES)},
        }
        with tempfile.TemporaryDirectory() as folder:
            if model in models.MODELS:
                settings |= _random_model(model, layers, folder)
            elif layers:
                raise Error(f"--layers is {layers}, but {model} is a checkpoint. Leave it out.")
            self.llm = LLM(**settings | arguments)
        for tokens in PREFILLS:
            self._wall_ms(1, tokens, 1)
        for batch in BATCHES:
            self._wall_ms(batch, _PROMPT, _SHORT)

    def _request(self, batch: int, prompt: int, steps: int) -> tuple[Any, Any]:
        from vllm import SamplingParams

        words = range(self.llm.model_config.get_vocab_size())
        prompts = [
            {"prompt_token_ids": random.Random(i).choices(words, k=prompt)} for i in range(batch)
        ]
        greedy = SamplingParams(temperature=0, max_tokens=steps, ignore_eos=True, detokenize=False)
        return prompts, greedy

    def _wall_ms(self, batch: int, prompt: int, steps: int) -> float:
        request, began = self._request(batch, prompt, steps), time.perf_counter()
        self.llm.generate(*request, use_tqdm=False)
        return 1e3 * (time.perf_counter() - began)

    def prefill_ms(self, tokens: int) -> float:
        return statistics.median(self._wall_ms(1, tokens, 1) for _ in range(3))

    def device_prefill_ms(self, tokens: int) -> float:
        """The model's kernels, which the host queues while the GPU is kept waiting."""
        (model,) = self.llm.apply_model(lambda model: model)
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

        def wait(*_: Any) -> None:
            torch.cuda._sleep(_HEAD_START_CYCLES)
            begin.record()

        with (
            model.register_forward_pre_hook(wait),
            model.register_forward_hook(lambda *_: end.record()),
        ):
            self._wall_ms(1, tokens, 1)
        return float(begin.elapsed_time(end))

    def wall_ms(self, batch: int) -> float:
        """A step of decoding, with the host's work."""
        long, short = (self._wall_ms(batch, _PROMPT, steps) for steps in (_LONG, _SHORT))
        return (long - short) / (_LONG - _SHORT)

    def decoding_graph(self, batch: int) -> torch.cuda.CUDAGraph:
        """Starts a batch, and returns the graph of its steps. It is valid until they complete."""
        self.llm.enqueue(*self._request(batch, _PROMPT, 24), use_tqdm=False)
        # Past every chunk of the prefill.
        for _ in range(12):
            self.llm.llm_engine.step()
        graph = torch.cuda.CUDAGraph
        with mock.patch.object(graph, "replay", autospec=True, side_effect=graph.replay) as replay:
            self.llm.llm_engine.step()
        if replay.call_count != 1:
            raise Error(f"A step replays {replay.call_count} CUDA graphs. This can time only one.")
        found: torch.cuda.CUDAGraph = replay.call_args.args[0]
        return found

    @torch.inference_mode()
    def device_ms(self, batch: int) -> float:
        """A step of decoding on the GPU: its graph, and the head."""
        graph, config = self.decoding_graph(batch), self.llm.model_config
        (model,) = self.llm.apply_model(lambda model: model)
        hidden = torch.randn(batch, config.get_hidden_size(), device="cuda", dtype=config.dtype)

        def time_ten() -> float:
            begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for step in range(11):
                if step == 1:
                    begin.record()
                graph.replay()
                model.compute_logits(hidden)
            end.record()
            end.synchronize()
            return float(begin.elapsed_time(end)) / 10

        torch.cuda.synchronize()
        median = statistics.median(time_ten() for _ in range(7))
        self.llm.wait_for_completion(use_tqdm=False)
        return median

    def first_tokens(self) -> list[int]:
        outputs = self.llm.generate(*self._request(32, _PROMPT, 1), use_tqdm=False)
        return [output.outputs[0].token_ids[0] for output in outputs]
