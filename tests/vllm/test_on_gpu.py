"""Real engines, with CUDA graphs. Each takes a minute to start, so run these with pytest-xdist."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import checkpoints
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

_ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # To send the worker a function.
    "VLLM_ALLOW_INSECURE_SERIALIZATION": "1",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
}


class Served(NamedTuple):
    rows: torch.Tensor
    kernels_at_start: int
    compiled: int
    log: str


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | _ENVIRONMENT | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


def serve(checkpoint, scenario="plain", environment=None, **keywords):
    environment = environment or {}
    result = Path(checkpoint.folder, f"{environment.get('GEMMSMITH_VLLM')}.pt")
    script = Path(__file__).with_name("serve.py")
    log = python(script, checkpoint.folder, result, scenario, json.dumps(keywords), **environment)
    rows, at_start, at_end = torch.load(result)
    assert at_end == at_start, "kernels were compiled or loaded after start-up"
    return Served(rows, at_start["compiled"] + at_start["cached"], at_start["compiled"], log)


@pytest.mark.parametrize(
    ("family", "form"),
    [
        ("llama", "bf16"),
        ("mistral", "f16"),
        ("llama", "fp8-row"),
        ("gemma3_text", "fp8-tensor-static"),
        ("qwen3", "fp8-block"),
        ("qwen2", "int8"),
        ("starcoder2", "bf16"),
        ("qwen2", "awq"),
        ("llama", "nvfp4"),
        ("glm4_moe", "bf16"),
        ("olmoe", "fp8-block"),
        ("olmoe", "int4"),
        ("gpt_oss", "gpt-oss"),
    ],
)
def test_it_is_as_close_to_transformers_as_stock(tmp_path, family, form, record_property):
    checkpoint = checkpoints.save(tmp_path / "model", family, form)
    with ThreadPoolExecutor() as pool:
        switches = [{"GEMMSMITH_VLLM": switch} for switch in ("off", "force")]
        stock, ours = pool.map(lambda switch: serve(checkpoint, environment=switch), switches)
    assert stock.kernels_at_start == 0
    assert "gemmsmith takes" in ours.log and "gemmsmith leaves" not in ours.log
    errors = checkpoint.error(ours.rows), checkpoint.error(stock.rows)
    record_property("errors", (*errors, checkpoint.usual_error))
    # Which way each input is rounded is chance, and moves the error by a few percent.
    assert errors[0] < 1.05 * errors[1] < 2 * checkpoint.usual_error


@pytest.mark.parametrize("form", checkpoints.OF_EXPERTS)
def test_each_format_of_experts_is_read_as_transformers_reads_it(tmp_path, form, record_property):
    checkpoint = checkpoints.save(tmp_path / "model", "olmoe", form)
    served = serve(checkpoint, "last_block", enforce_eager=True)
    assert "gemmsmith takes 2 experts" in served.log
    errors = checkpoint.block.error(served.rows), checkpoint.block.usual_error
    record_property("errors", errors)
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("form", ["fp8-row", "awq"])
def test_it_follows_sleep_and_new_weights(tmp_path, form):
    first = checkpoints.save(tmp_path / "model", "llama", form)
    second = checkpoints.save(tmp_path / "model" / "next", "llama", form, seed=1)
    served = serve(first, "updated", enable_sleep_mode=True)
    assert served.log.count("down_proj: ") == 1
    assert second.error(served.rows) < 1.1 * second.usual_error


@pytest.mark.parametrize("form", ["fp8-tensor", "int4"])
def test_experts_follow_sleep_and_new_weights(tmp_path, form, record_property):
    first = checkpoints.save(tmp_path / "model", "olmoe", form)
    second = checkpoints.save(tmp_path / "model" / "next", "olmoe", form, seed=1)
    served = serve(first, "updated", enable_sleep_mode=True)
    assert "gemmsmith takes 2 experts" in served.log
    record_property("errors", (second.error(served.rows), second.usual_error))
    # An early token that is given another expert moves all later ones.
    assert second.error(served.rows) < 1.5 * second.usual_error


def test_an_adapter_adds_to_its_products(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "llama", adapter=True)
    served = serve(checkpoint, "adapted", enable_lora=True, max_lora_rank=8)
    assert served.kernels_at_start > 0
    assert checkpoint.error(served.rows) < 1.1 * checkpoint.usual_error


def test_when_forced_it_serves_with_no_compiler_and_no_graphs(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "llama", "fp8-row")
    served = serve(checkpoint, enforce_eager=True)
    assert served.kernels_at_start > 0
    assert checkpoint.error(served.rows) < 1.1 * checkpoint.usual_error


def test_a_filled_cache_serves_with_a_miss_set_to_fail(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "llama", "fp8-row")
    flags = ["--skip-tokenizer-init", "--max-num-seqs=2", "--kv-cache-memory-bytes=10000000"]
    flags += ["--gpu-memory-utilization=0.02", f"--cache-dir={tmp_path}/kernels"]
    python("-m", "gemmsmith.vllm", "precompile", checkpoint.folder, *flags)
    environment = {
        "GEMMSMITH_CACHE_DIR": f"{tmp_path}/empty",
        "GEMMSMITH_CACHE_LAYERS": f"{tmp_path}/kernels",
        "GEMMSMITH_ON_MISS": "fail",
        # As in a server, the engine has a process of its own.
        "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
    }
    served = serve(checkpoint, environment=environment)
    assert served.kernels_at_start > served.compiled == 0
    assert checkpoint.error(served.rows) < 1.1 * checkpoint.usual_error
