"""The plugin inside vLLM's own loader and compiler, with no GPU."""

import gc
import importlib.metadata
import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import checkpoints
import no_gpu
import pytest
import torch
from checkpoints import TOKENS

import gemmsmith.torch as gt
import gemmsmith.vllm

LAYERS = 2

pytestmark = pytest.mark.usefixtures("platform")


def is_close(checkpoint, model):
    return checkpoint.error(model.log_probabilities(TOKENS)) < 1.1 * checkpoint.usual_error


@pytest.mark.parametrize(
    ("family", "form", "activation", "own_norms"),
    [
        ("llama", "bf16", "silu", 1),
        ("qwen3", "fp8-block", "silu", 1),
        ("gemma3_text", "fp8-tensor-static", "gelu_tanh", 1 + 2 * LAYERS),
        ("mistral", "int8", "silu", 1),
        ("llama", "gptq", "silu", 1),
    ],
)
def test_all_between_two_attentions_is_ours(
    tmp_path, monkeypatch, family, form, activation, own_norms
):
    from gemmsmith.vllm import _operator

    checkpoint = checkpoints.save(tmp_path / "model", family, form)
    model = no_gpu.Model(checkpoint.folder)
    assert is_close(checkpoint, model)

    calls, look_up, kernels = [], _operator._kernels, gt.counters("cpu")
    monkeypatch.setattr(
        _operator, "_kernels", lambda *a: calls.append((*a[-3:-1], a[3][2])) or look_up(*a)
    )
    assert model.operators(TOKENS[:5]) == {"layer": 4 * LAYERS + 1, "norm": own_norms}
    # Each layer's epilogue, its norm's eps, and whether that adds two residuals to round only once.
    plain, gated = ("", None, False), (f"{activation}(gate) * up", 1e-6, False)
    first, later = ([("", 1e-6, both), plain, gated, plain] for both in (False, True))
    assert calls == [*first, *later * (LAYERS - 1), plain]
    assert gt.counters("cpu") == kernels


def test_an_activation_with_no_gate_joins_its_product(tmp_path, monkeypatch):
    from gemmsmith.vllm import _operator

    checkpoint = checkpoints.save(tmp_path / "model", "starcoder2")
    model = no_gpu.Model(checkpoint.folder)
    assert is_close(checkpoint, model)

    epilogues, look_up = [], _operator._kernels
    monkeypatch.setattr(_operator, "_kernels", lambda *a: epilogues.append(a[-3]) or look_up(*a))
    model.log_probabilities(TOKENS[:5])
    assert [x for x in epilogues if x] == ["gelu_tanh(acc + bias[n])"] * LAYERS


@pytest.mark.parametrize("form", ["f16", *checkpoints.FORMATS, *checkpoints.FOUR_BITS])
def test_each_format_is_read_as_transformers_reads_it(tmp_path, log, form):
    # Qwen2 has biases.
    checkpoint = checkpoints.save(tmp_path / "model", "qwen2", form)
    assert is_close(checkpoint, no_gpu.Model(checkpoint.folder, **no_gpu.EAGER))
    assert all(line.startswith("gemmsmith takes") for line in log)
    assert sum(f"{LAYERS} down_proj" in line for line in log) == 1


def test_a_second_start_finds_the_compiled_graph(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "mistral", "fp8-row")
    # vLLM's key counts the operators that it builds, and a process builds its rotary one only once.
    _, first, second = (no_gpu.Model(checkpoint.folder) for _ in range(3))
    assert torch.equal(first.log_probabilities(TOKENS), second.log_probabilities(TOKENS))
    assert second.model.model.was_aot_compile_fn_loaded_from_disk
    assert second.operators(TOKENS) == {"layer": 4 * LAYERS + 1, "norm": 1}


def test_few_tokens_are_not_quantised_where_no_norm_does_it(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "mistral", "fp8-row")
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER)
    kernels = gt.counters("cpu")
    assert checkpoint.error(model.log_probabilities(TOKENS[:16])) < checkpoint.usual_error / 4
    assert checkpoint.error(model.log_probabilities(TOKENS[:17])) > checkpoint.usual_error / 2
    assert gt.counters("cpu") == kernels


def test_two_ranks_add_the_residual_once(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "qwen3")

    def rank(index):
        arguments = checkpoint.folder, str(index), tmp_path / "meeting", tmp_path / f"{index}.pt"
        return subprocess.run([sys.executable, no_gpu.__file__, *arguments], timeout=600).returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(rank, (0, 1))) == [0, 0]
    command = "gemmsmith precompile --target cpu --tp 2 --max-tokens 1 --dry-run --json --model"
    report = subprocess.check_output([sys.executable, "-m", *command.split(), checkpoint.folder])
    for index in 0, 1:
        rows, operators, shapes = torch.load(tmp_path / f"{index}.pt")
        assert operators == {"layer": 4 * LAYERS + 1, "norm": 1}
        assert shapes == {(x["n"], x["k"]) for x in json.loads(report)["problems"]}
        assert checkpoint.error(rows) < 1.1 * checkpoint.usual_error


def test_new_weights_are_used_where_they_lie(tmp_path):
    first = checkpoints.save(tmp_path / "first", "mistral", "fp8-row")
    second = checkpoints.save(tmp_path / "second", "mistral", "fp8-row", seed=1)
    model = no_gpu.Model(first.folder, **no_gpu.EAGER)
    assert is_close(first, model)
    model.model.load_state_dict(no_gpu.Model(second.folder, **no_gpu.EAGER).model.state_dict())
    assert is_close(second, model)


@pytest.mark.parametrize("form", ["awq", "int4", "nvfp4"])
def test_new_weights_are_packed_where_the_old_ones_lay(tmp_path, form):
    first = checkpoints.save(tmp_path / "first", "mistral", form)
    second = checkpoints.save(tmp_path / "second", "mistral", form, seed=1)
    model = no_gpu.Model(first.folder, **no_gpu.EAGER)
    weights = [x for x in model.model.parameters() if x.dtype == torch.int8]
    places = [x.data_ptr() for x in weights]
    model.reload(second.folder)
    assert is_close(second, model)
    assert [x.data_ptr() for x in model.model.parameters() if x.dtype == torch.int8] == places != []


@pytest.mark.parametrize(
    ("switch", "keywords", "chip", "reason"),
    [
        ("on", {}, "NVIDIA H20", "not measured on NVIDIA H20"),
        ("on", {}, "NVIDIA H200", "not measured without vLLM's compiler"),
        ("force", {"cpu_offload_gb": 1}, "NVIDIA H200", "offloaded"),
        ("force", {"offload_group_size": 2}, "NVIDIA H200", "offloaded"),
        ("force", {"linear_backend": "cutlass"}, "NVIDIA H200", "--linear-backend is cutlass"),
    ],
)
def test_some_servers_keep_all_their_kernels(
    tmp_path, monkeypatch, log, switch, keywords, chip, reason
):
    from gemmsmith.vllm import _server

    monkeypatch.setenv("GEMMSMITH_VLLM", switch)
    monkeypatch.setattr(_server, "_chip", lambda: chip)
    checkpoint = checkpoints.save(tmp_path / "model", "mistral")
    gt.configure()
    model = no_gpu.Model(checkpoint.folder, **no_gpu.EAGER, **keywords)
    assert log and all(reason in line for line in log)
    assert (
        "post_grad_custom_post_pass" not in model.config.compilation_config.inductor_compile_config
    )
    assert is_close(checkpoint, model)
    assert gt.counters("cpu")[:2] == (0, 0)


def test_a_layer_that_is_left_says_why(tmp_path, log):
    checkpoint = checkpoints.save(tmp_path / "model", "mistral")
    assert is_close(checkpoint, no_gpu.Model(checkpoint.folder, dtype="float32", **no_gpu.EAGER))
    (line,) = log
    assert f"{LAYERS} down_proj" in line and "to vLLM: cuBLAS is faster in torch.float32" in line


def test_weights_that_cannot_be_packed_are_not_kept_beside_vllms():
    from gemmsmith.vllm import _packing

    class MarlinMxFp4LinearKernel:
        def process_weights_after_loading(self, layer):
            layer.weight = layer.weight.clone()

    layer = SimpleNamespace(
        scheme=SimpleNamespace(kernel=MarlinMxFp4LinearKernel()),
        weight=torch.zeros(8, 16, dtype=torch.uint8),
        weight_scale=torch.zeros(8, 7, dtype=torch.uint8),
    )
    stored, repacker = weakref.ref(layer.weight), _packing.offer(layer)
    repacker(layer)
    gc.collect()
    assert stored() is None
    with pytest.raises(gemmsmith.Error, match="weight_scale"):
        repacker.result()


def test_a_miss_that_is_set_to_fail_stops_the_start(tmp_path):
    checkpoint = checkpoints.save(tmp_path / "model", "mistral")
    gt.configure(cache_dir=tmp_path / "empty", on_miss="fail")
    try:
        with pytest.raises(gemmsmith.Error) as caught:
            no_gpu.Model(checkpoint.folder, **no_gpu.EAGER)
    finally:
        gt.configure(cache_dir=None, on_miss=None)
    assert caught.value.status == "cache_miss"


def test_the_compile_cache_tells_graphs_apart(tmp_path):
    from vllm.compilation.caching import aot_compile_hash_factors

    folder = checkpoints.save(tmp_path / "model", "mistral").folder
    named = {"compilation_config": {"cache_dir": str(tmp_path / "graphs")}}
    config = no_gpu.Model(folder, **named).config
    assert config.compilation_config.cache_dir.startswith(str(tmp_path / "graphs" / "gemmsmith-"))

    passes, keys = (
        config.compilation_config.inductor_compile_config,
        [str(aot_compile_hash_factors(config))],
    )
    passes["post_grad_custom_post_pass"].report.outcomes.popitem()
    keys.append(str(aot_compile_hash_factors(config)))
    del passes["post_grad_custom_post_pass"]
    keys.append(str(aot_compile_hash_factors(config)))
    assert len(set(keys)) == 3


@pytest.mark.parametrize(("switch", "warnings"), [("on", 1), ("off", 0)])
def test_an_unknown_version_gets_one_warning(monkeypatch, log, switch, warnings):
    from gemmsmith.vllm import _layers

    monkeypatch.setenv("GEMMSMITH_VLLM", switch)
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.260.1")
    monkeypatch.setattr(_layers, "register", lambda: pytest.fail("the layers were replaced"))
    # As in the server's first process, and then in a worker.
    gemmsmith.vllm.register()
    gemmsmith.vllm.register()
    assert len(log) == warnings and all("this is vLLM 0.260.1" in line for line in log)
    assert os.environ["GEMMSMITH_VLLM"] == "off"


def test_a_wrong_switch_is_an_error(monkeypatch):
    monkeypatch.setenv("GEMMSMITH_VLLM", "no")
    with pytest.raises(gemmsmith.Error, match=r"GEMMSMITH_VLLM is 'no'\. Use on, off or force"):
        gemmsmith.vllm.register()
