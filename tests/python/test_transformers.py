"""`swap` on whole models of Transformers."""

import copy
import io
import subprocess
import sys
from unittest import mock

import accelerate
import pytest
import torch
import transformers
from families import SMALL, fill_fp8, small
from support import asks_gemmsmith, assert_close, dequantized, random
from transformers.integrations import finegrained_fp8

import gemmsmith.torch as gt

FP8 = torch.float8_e4m3fn


def tokens(device="cpu"):
    return torch.randint(200, (2, 9), device=device)


def widths_left_to_pytorch(call):
    """The N of each of PyTorch's products. A profiler, unlike a mode, changes no path."""
    with torch.profiler.profile(record_shapes=True) as profile:
        call()
    weights = {"aten::mm": 1, "aten::addmm": 2, "aten::_grouped_mm": 1}
    return {x.input_shapes[weights[x.name]][-1] for x in profile.events() if x.name in weights}


def routers(family):
    return set() if family == "gpt2" else {4}


@pytest.mark.parametrize("family", SMALL)
def test_a_whole_model_gives_stock_logits_and_gradients(device, family):
    ours, x = small(family).to(device), tokens(device)
    exact = copy.deepcopy(ours).double()
    report = gt.swap(ours)
    assert report.share >= 0.98
    assert all(name.endswith((".gate", ".router")) for name in report.skipped)

    logits, exact_logits = ours(x).logits, exact(x).logits
    dy = torch.randn_like(logits)
    gradients = torch.autograd.grad(logits, list(ours.parameters()), dy)
    references = torch.autograd.grad(exact_logits, list(exact.parameters()), dy.double())
    for result, reference in zip(gradients, references, strict=True):
        assert_close(result, reference, 1e-4)
    assert widths_left_to_pytorch(lambda: ours(x)) == routers(family)
    with torch.no_grad():
        assert_close(ours(x).logits, exact_logits, 1e-4)
        assert widths_left_to_pytorch(lambda: ours(x)) == routers(family)


@pytest.mark.parametrize("family", ["gpt2", "gpt_oss", "deepseek_v3"])
def test_generating_with_a_static_cache_breaks_no_graph(device, family):
    ours, x = small(family).to(device), tokens(device)
    how = {"max_new_tokens": 4, "do_sample": False, "attention_mask": torch.ones_like(x)}
    expected, operators = ours.generate(x, **how), set()
    gt.swap(ours, static_weights=True)

    def backend(graph, inputs):
        operators.update(str(node.target) for node in graph.graph.nodes)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    ours.forward = torch.compile(ours.forward, backend=backend, fullgraph=True)
    result = ours.generate(x, cache_implementation="static", disable_compile=True, **how)
    assert torch.equal(result, expected)
    assert "gemmsmith.linear.default" in operators
    assert ("gemmsmith.product.default" in operators) == (family != "gpt2")


def routed(count, device="cpu", dtype=torch.float32):
    ids = torch.rand(11, count, device=device).topk(2).indices
    return random(11, 128, device=device, dtype=dtype), ids, torch.rand(11, 2, device=device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_the_experts_of_other_ranks_add_nothing(device, dtype):
    experts = small("gpt_oss").model.layers[0].mlp.experts.to(device, dtype)
    exact = copy.deepcopy(experts).double()
    gt.swap(experts)
    # Transformers gives those the first id past its own.
    x, ids, weights = routed(5, device, dtype)
    assert (ids == 4).any()
    reference = exact(x.double(), ids.clamp(max=3), (weights * (ids < 4)).double())
    assert_close(experts(x, ids, weights), reference, 1e-5 if dtype is torch.float32 else 2e-2)


@torch.no_grad()
def test_experts_follow_autocast_and_a_default_device():
    experts = small("mixtral").model.layers[0].mlp.experts
    exact, (x, ids, weights) = copy.deepcopy(experts).double(), routed(4)
    gt.swap(experts)
    with torch.device("cpu"), torch.autocast("cpu", torch.bfloat16):
        assert asks_gemmsmith(lambda: experts(x, ids, weights))
        y = experts(x, ids, weights)
    assert_close(y, exact(x.double(), ids, weights.double()), 2e-2)
    assert not torch.allclose(y, experts(x, ids, weights), rtol=1e-4)


def rounded(x, columns, scale=None, power_of_two=False):
    """As FP8 holds x, with a scale for each `columns` of a row."""
    groups = x.double().unflatten(-1, (-1, columns))
    if scale is None:
        scale = groups.abs().amax(-1, keepdim=True) / 448
        scale = scale.log2().ceil().exp2() if power_of_two else scale
    return ((groups / scale).clamp(-448, 448).to(FP8).double() * scale).flatten(-2)


@pytest.mark.parametrize(
    ("block", "scheme", "scale_format"),
    [
        ((128, 128), "dynamic", "float"),
        ((128, 128), "dynamic", "ue8m0"),
        ((1, 128), "dynamic", "float"),
        (None, "dynamic", "float"),
        (None, "static", "float"),
    ],
)
def test_fp8_layers_quantise_as_their_checkpoint_asks(device, block, scheme, scale_format):
    layer = finegrained_fp8.FP8Linear(256, 200, block, scheme, scale_format, has_bias=True)
    assert gt.swap(fill_fp8(layer).to(device)).share == 1
    x = random(3, 5, 256, device=device)
    inputs = rounded(x, 128 if block else 256, layer.activation_scale, scale_format == "ue8m0")
    exact = inputs @ dequantized(layer.weight, layer.weight_scale_inv.float()).T + layer.bias
    assert_close(layer(x), exact.detach(), 1e-3)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x), layer(x))


def fp8_model(**changes):
    config = transformers.FineGrainedFP8Config(**changes.pop("quantization", {}))
    model = small("qwen3_moe", **changes)
    finegrained_fp8.replace_with_fp8_linear(model, ["lm_head"], config)
    return model


@torch.no_grad()
def test_fp8_experts(device):
    model = fp8_model()
    assert gt.swap(model).share >= 0.98
    experts = fill_fp8(model.model.layers[0].mlp.experts.to_empty(device="cpu")).to(device)
    x, ids, weights = routed(4, device)
    up = dequantized(experts.gate_up_proj, experts.gate_up_proj_scale_inv)[ids]
    down = dequantized(experts.down_proj, experts.down_proj_scale_inv)[ids]
    gate, up = torch.einsum("tk,tenk->ten", rounded(x, 128), up).chunk(2, -1)
    inner = rounded(torch.nn.functional.silu(gate) * up, 128)
    exact = torch.einsum("tek,tenk,te->tn", inner, down, weights.double())
    assert_close(experts(x, ids, weights), exact, 1e-2)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"moe_intermediate_size": 96}, "whole blocks"),
        ({"quantization": {"weight_block_size": (64, 64)}}, "blocks of (64, 64)"),
        ({"quantization": {"activation_scheme": "static"}}, "static inputs"),
    ],
)
def test_fp8_experts_that_we_lack_are_listed(changes, reason):
    model = fp8_model(**changes)
    report = gt.swap(model)
    assert reason in report.skipped["model.layers.0.mlp.experts"]
    assert report.share < 0.5
    assert model.config._experts_implementation == "eager"


@pytest.mark.parametrize("family", ["gpt2", "mixtral"])
@torch.no_grad()
def test_layers_under_accelerates_hooks(family):
    model, x = small(family), tokens()
    exact = copy.deepcopy(model).double()(x).logits
    accelerate.cpu_offload(model, torch.device("cpu"))
    assert gt.swap(model, static_weights=True).share >= 0.98
    assert not model.lm_head.static_weights
    assert_close(model(x).logits, exact, 1e-4)
    assert widths_left_to_pytorch(lambda: model(x)) == routers(family)

    gt.unswap(model)
    assert not asks_gemmsmith(lambda: model(x))
    accelerate.hooks.remove_hook_from_module(model, recurse=True)
    assert gt.swap(model).share >= 0.98
    assert widths_left_to_pytorch(lambda: model(x)) == routers(family)


@pytest.mark.parametrize("family", ["gpt2", "mixtral"])
def test_unswap_and_saving_leave_no_trace(tmp_path, family):
    def state():
        return [(type(x), set(vars(x))) for x in model.modules()], vars(model.config).copy()

    model = small(family)
    before = state()
    gt.swap(model)
    gt.swap(model, static_weights=True)
    model.save_pretrained(tmp_path)
    assert "gemmsmith" not in (tmp_path / "config.json").read_text()
    gt.unswap(model)
    before[1].update(architectures=model.config.architectures, dtype=model.config.dtype)
    assert state() == before


def test_a_pickled_mixture_runs_in_a_new_process():
    experts, file = small("mixtral").model.layers[0].mlp.experts, io.BytesIO()
    gt.swap(experts)
    given = routed(4)
    torch.save((experts, given, experts(*given).detach()), file)
    code = """import io, sys, torch
experts, given, y = torch.load(io.BytesIO(sys.stdin.buffer.read()), weights_only=False)
torch.testing.assert_close(experts(*given), y)"""
    subprocess.run([sys.executable, "-c", code], input=file.getvalue(), check=True, timeout=300)


def test_an_unknown_release_keeps_its_own_layers():
    model = small("mixtral")
    with mock.patch("transformers.__version__", "6.0.0"):
        report = gt.swap(model)
    assert "no layer for MixtralExperts" in report.skipped["model.layers.0.mlp.experts"]
