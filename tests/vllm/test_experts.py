"""Layers of experts inside vLLM's own loader and compiler, with no GPU."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import no_gpu
import pytest
import torch
from checkpoints import TOKENS

import gemmsmith.torch as gt

pytestmark = pytest.mark.usefixtures("platform")


def assert_close(checkpoint, model):
    """Of the last layer's block alone, which nothing else blurs."""
    block = checkpoint.block
    error, usual = block.error(model.last_block(checkpoints.HIDDEN)), block.usual_error
    assert error < 1.1 * usual


def outcome(log):
    (line,) = (line for line in log if " experts" in line)
    return line


@pytest.mark.parametrize("form", checkpoints.OF_EXPERTS)
def test_each_format_is_read_as_transformers_reads_it(tmp_path, log, form):
    checkpoint = checkpoints.save(tmp_path / "model", "olmoe", form)
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER)
    assert outcome(log).startswith("gemmsmith takes 2 experts")
    assert_close(checkpoint, model)


@pytest.mark.parametrize(("family", "form"), [("glm4_moe", "bf16"), ("gpt_oss", "gpt-oss")])
def test_it_routes_and_activates_as_each_family_does(tmp_path, log, family, form):
    checkpoint = checkpoints.save(tmp_path / "model", family, form)
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER)
    assert outcome(log).endswith("and their routing.")
    assert_close(checkpoint, model)


def test_it_takes_the_picks_of_a_router_that_it_does_not_know(tmp_path, monkeypatch, log):
    from gemmsmith.vllm import _experts

    checkpoint = checkpoints.save(tmp_path / "model", "glm4_moe")
    monkeypatch.setattr(_experts, "_routing", lambda *_: None)
    monkeypatch.setenv("VLLM_USE_FUSED_MOE_GROUPED_TOPK", "0")
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER)
    assert outcome(log).startswith("gemmsmith takes") and "routing" not in outcome(log)
    with torch.compiler.set_stance("force_eager"):
        assert_close(checkpoint, model)


def test_a_compiled_model_needs_no_kernel_after_its_first_step(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "qwen3_moe")
    model = no_gpu.Model(checkpoint.folder)
    assert checkpoint.error(model.log_probabilities(TOKENS)) < 1.1 * checkpoint.usual_error
    kernels = gt.counters("cpu")
    assert model.operators(TOKENS[:3])["norm"] == 2 + 1
    assert gt.counters("cpu") == kernels


def test_two_ranks_share_the_experts(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "qwen3_moe")

    def rank(index):
        arguments = (
            checkpoint.folder,
            str(index),
            tmp_path / "meeting",
            tmp_path / f"{index}.pt",
            "--experts",
        )
        return subprocess.run([sys.executable, no_gpu.__file__, *arguments], timeout=600).returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(rank, (0, 1))) == [0, 0]
    rows, *_ = torch.load(tmp_path / "0.pt")
    assert checkpoint.error(rows) < 1.1 * checkpoint.usual_error


@pytest.mark.parametrize("form", ["fp8-tensor-static", "int4"])
def test_new_weights_lie_where_the_old_ones_did(tmp_path, form):
    first = checkpoints.save(tmp_path / "first", "olmoe", form)
    second = checkpoints.save(tmp_path / "second", "olmoe", form, seed=1)
    model = no_gpu.Model(first.folder, **no_gpu.EAGER)
    places = [x.data_ptr() for x in model.model.parameters()]
    model.reload(second.folder)
    assert_close(second, model)
    assert [x.data_ptr() for x in model.model.parameters()] == places


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [({"moe_backend": "triton"}, "--moe-backend is triton"), ({"enable_lora": True}, "lora")],
)
def test_experts_that_are_left_say_why(tmp_path, log, keywords, reason):
    checkpoint = checkpoints.save(tmp_path / "model", "olmoe")
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER, **keywords)
    assert "leaves 2 experts to vLLM" in outcome(log) and reason in outcome(log)
    kernel = model.model.model.layers[0].mlp.experts.routed_experts.quant_method.moe_kernel
    assert type(kernel).__module__.startswith("vllm.")
