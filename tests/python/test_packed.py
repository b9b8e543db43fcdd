"""`pack`, against the makers of each format."""

import copy
import json
import pickle
import subprocess
import sys

import makers
import pytest
import torch
from safetensors.torch import save_file
from support import assert_close, dequantized, poisoned, random
from torch.utils.flop_counter import FlopCounterMode

import gemmsmith.torch as gt
from gemmsmith import Error


def weight(n, k):
    return random(n, k, dtype=torch.bfloat16)


def packed(layer, **shards):
    return gt.pack(layer.tensors, layer.config, **shards)


def assert_holds(w, values, error=0):
    torch.testing.assert_close(w.unpack(), values, rtol=error, atol=0)


def assert_multiplies(w, values, rows=(1,)):
    for m in rows:
        x = random(m, w.k, dtype=torch.bfloat16, device=w.data.device)
        assert_close(gt.linear(x, w).cpu(), x.double().cpu() @ values.double().T)


@pytest.mark.parametrize("form", makers.FORMATS)
def test_each_format_has_the_values_that_its_maker_decodes(form, device):
    layer = makers.FORMATS[form](weight(72, 768)).to(device)
    assert_holds(packed(layer), layer.values, layer.error)


@pytest.mark.parametrize("form", ["gptq", "int4", "mxfp4", "modelopt", "deepseek"])
def test_linear_multiplies_by_them(form, device):
    layer = makers.FORMATS[form](weight(72, 768)).to(device)
    assert_multiplies(packed(layer), layer.values, rows=(1, 50))


@pytest.mark.parametrize("form", makers.FORMATS)
def test_joined_shards_keep_their_own_scales(form, device):
    """The shards cut blocks and groups, and the parts differ tenfold."""
    sizes = (192, 1), (96, 10), (96, 0.1)
    q, k, v = layers = [makers.FORMATS[form](weight(n, 768) * x).to(device) for n, x in sizes]
    outputs = [(3, 8), (1, 2), (1, 2)]
    w = gt.pack([x.tensors for x in layers], q.config, outputs=outputs, inputs=(5, 8))
    assert_holds(w, torch.cat([q.values[72:96], k.values[48:], v.values[48:]])[:, 480:576], q.error)


@pytest.mark.parametrize("make", [makers.gptq, makers.awq, makers.block_fp8])
def test_the_last_scale_may_cover_less(make):
    layer = make(weight(40, 192))
    assert_holds(packed(layer), layer.values)


def test_weight_shape_tells_a_k_that_does_not_fill_its_word():
    layer = makers.int4(weight(5, 100), strategy="channel")
    assert_holds(packed(layer), layer.values)


@pytest.mark.parametrize(("form", "stored"), [("gptq", 0x77777777), ("gptq_v2", -0x77777778)])
def test_gptq_stores_its_zero_points_less_one(form, stored):
    layer = makers.gptq(weight(8, 128), form=form)
    layer.tensors["qweight"].fill_(-0x77777778)
    layer.tensors["qzeros"].fill_(stored)
    assert not packed(layer).unpack().any()


def test_gptqmodel_takes_the_ones_from_whole_words():
    """So a zero point of 0 borrows from its neighbour."""
    layer = makers.gptq(weight(64, 512), form="gptq_v2")
    layer.tensors["qzeros"] -= 0x11111111
    layer.config.update(checkpoint_format="gptq", meta={"quantizer": ["gptqmodel:7.7.0"]})
    assert_holds(packed(layer), layer.values)


def test_experts_of_gpt_oss_with_their_bias(device):
    layer, bias = makers.gpt_oss(3, 80, 96), random(3, 80, dtype=torch.bfloat16)
    layer.tensors["gate_up_proj_bias"] = bias
    w = packed(layer.to(device), outputs=(1, 2))
    assert_holds(w, layer.values[:, 40:])
    x, ends = weight(9, 96), torch.tensor([4, 4, 9], dtype=torch.int32)
    of = [0] * 4 + [2] * 5
    exact = torch.einsum("mk,mnk->mn", x.double(), layer.values[of, 40:].double()) + bias[of, 40:]
    assert_close(gt.linear(x.to(device), w, ends=ends.to(device)).cpu(), exact)


def test_experts_may_be_stacked_before_or_after_packing():
    layers = [makers.modelopt(weight(24, 64) * (i + 1)) for i in range(3)]
    stacked = {name: torch.stack([x.tensors[name] for x in layers]) for name in layers[0].tensors}
    before, after = gt.pack(stacked), gt.Packed.stack([packed(x) for x in layers])
    assert torch.equal(before.data, after.data)
    assert_holds(after, torch.stack([x.values for x in layers]), layers[0].error)
    with pytest.raises(Error, match="one format and shape"):
        gt.Packed.stack([before, after])


def test_a_bias_is_added_once():
    layer, x = makers.gptq(weight(16, 256)), weight(2, 256)
    bias = layer.tensors["bias"] = random(16, dtype=torch.float16) * 100
    exact = x.double() @ layer.values.double().T + bias
    assert_close(gt.linear(x, packed(layer), bias), exact)
    halves = [(x.chunk(2, 1)[i], packed(layer, inputs=(i, 2))) for i in (0, 1)]
    assert_close(sum(gt.linear(*x, out_dtype=torch.float32) for x in halves), exact)


def test_joined_gate_and_up_take_an_epilogue_and_an_out(device):
    gate, up = (makers.modelopt(weight(50, 128) * x) for x in (0.1, 1))
    w, x = gt.pack([gate.tensors, up.tensors]).to(device), weight(3, 128)
    out = poisoned(3, 60, device=device, dtype=torch.bfloat16)
    gt.linear(x.to(device), w, epilogue="silu(gate) * up", out=out[:, :50])
    g, u = (x.double() @ part.values.double().T for part in (gate, up))
    assert_close(out[:, :50].cpu(), torch.nn.functional.silu(g) * u)
    assert out[:, 50:].isnan().all()


@pytest.mark.parametrize("scaling", ["row", "block_1x128"])
def test_activations_may_be_fp8(scaling, device):
    layer = makers.mxfp4(weight(40, 320))
    q, scale = gt.quantize(weight(5, 320).to(device), scaling)
    y = gt.linear(q, packed(layer.to(device)), scaling=scaling, scale_x=scale)
    assert_close(y.cpu(), dequantized(q, scale).cpu() @ layer.values.double().T)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e8m0fnu])
def test_fp8_weights_that_are_not_packed_take_narrow_scales_too(dtype):
    layer = makers.block_fp8(weight(200, 256), dtype)
    (q, scale), (w, scale_w) = gt.quantize(weight(3, 256), "block_1x128"), layer.tensors.values()
    y = gt.linear(q, w, scaling="block", scale_x=scale, scale_weight=scale_w)
    assert_close(y, dequantized(q, scale) @ layer.values.double().T)


def test_it_is_traced_whole_and_counted():
    w, x = packed(makers.gptq(weight(72, 256))), weight(5, 256)
    traced = torch.compile(lambda x: gt.linear(x, w) + 1, fullgraph=True, backend="aot_eager")
    for rows in x, x[:3]:
        assert torch.equal(traced(rows), gt.linear(rows, w) + 1)
    with FlopCounterMode(display=False) as counter:
        gt.linear(x, w)
    assert counter.get_total_flops() == 2 * 5 * 72 * 256
    with FlopCounterMode(display=False) as counter:
        gt.linear(x, w, out=x.new_empty(5, 72))
    assert counter.get_total_flops() == 2 * 5 * 72 * 256


def test_it_is_copied_but_never_saved():
    w = packed(makers.awq(weight(8, 128)))
    assert torch.equal(copy.deepcopy(w).unpack(), w.unpack())
    with pytest.raises(Error, match="Save the checkpoint's own tensors"):
        pickle.dumps(w)


def test_a_config_may_come_in_any_of_its_forms():
    from transformers import AwqConfig, CompressedTensorsConfig

    layer, other = makers.awq(weight(8, 128), 64), makers.int4(weight(8, 128), group_size=32)
    names = {f"model.layers.0.up.{name}": x for name, x in layer.tensors.items()}
    first = {"w_bit": 4, "q_group_size": 64, "version": "GEMM", "zero_point": True}
    whole = {"text_config": {"quantization_config": layer.config}}
    for config in first, whole, json.dumps(layer.config), AwqConfig(group_size=64):
        assert_holds(gt.pack(names, config), layer.values)
    assert_holds(gt.pack(other.tensors, CompressedTensorsConfig(**other.config)), other.values)


def changed(mapping, changes):
    return {name: x for name, x in (mapping | changes).items() if x is not None}


@pytest.mark.parametrize(
    ("form", "tensors", "config", "message"),
    [
        ("gptq", {"scales": torch.ones(3, 16)}, {}, r"scales is F32 \[3, 16\]. Expected \[2, 16\]"),
        ("gptq", {"scales": torch.ones(16, 2)}, {}, r"Expected \[2, 16\]"),
        ("gptq", {"scales": torch.ones(2, 16).double()}, {}, "float64 .* Expected F32 or BF16"),
        ("gptq", {"qweight": torch.ones(32, 16)}, {}, "qweight is F32 .* Expected I32"),
        ("gptq", {"qweight": torch.ones(32).int()}, {}, "Expected 2 dimensions"),
        ("gptq", {"qweight": torch.ones(0, 16).int()}, {}, "Each size must be from 1"),
        ("gptq", {"qzeros": None}, {}, "Expected qzeros among them"),
        ("gptq", {"g_idx": torch.arange(256).int() % 2}, {}, "input 1 in group 1.* desc_act"),
        ("gptq", {"other.scales": torch.ones(2, 16)}, {}, "both scales and other.scales"),
        ("gptq", {"bias": torch.ones(15)}, {}, r"bias is \[15\]. Expected \[16\]"),
        ("gptq", {}, {"bits": 3}, "bits is 3"),
        ("gptq", {}, {"group_size": None}, 'lacks "group_size"'),
        ("gptq", {}, {"group_size": "all"}, 'group_size is "all"'),
        ("gptq", {}, {"group_size": 144}, "covers 144 inputs"),
        ("gptq", {}, {"checkpoint_format": "marlin"}, 'format is "marlin"'),
        ("gptq", {}, {"quant_method": "hqq"}, 'quant_method is "hqq"'),
        ("awq", {}, {"version": "gemv"}, 'format is "gemv"'),
        ("int4", {}, {"config_groups": None}, "no integer weights"),
        ("int4", {"weight_zero_point": torch.ones(2, 8).int()}, {}, "does not apply"),
        ("int4 with zeros", {"weight_zero_point": None}, {}, "Expected weight_zero_point"),
        ("modelopt", {"pre_quant_scale": torch.ones(256)}, {}, "pre_quant_scale is F32"),
        ("modelopt", {"weight_scale_2": None}, {}, "weight_scale_2 or weight_global_scale"),
        ("modelopt", {"weight": torch.ones(16, 256)}, {}, "weight is F32 .* Expected I32 or U8"),
        ("deepseek", {}, {"weight_block_size": None}, r"Expected \[1, 1\] or \[16, 1\]"),
    ],
)
def test_what_it_cannot_read_is_refused_by_name(form, tensors, config, message):
    layer = makers.FORMATS[form](weight(16, 256))
    if config.get("group_size") == 144:
        del layer.tensors["g_idx"]
    with pytest.raises(Error, match=message):
        gt.pack(changed(layer.tensors, tensors), changed(layer.config, config))


def test_wrong_shards_joins_and_inputs_are_refused():
    layer, other = makers.gptq(weight(16, 256)), makers.gptq(weight(16, 384))
    for shards, message in (
        ({"outputs": (0, 3)}, "3 ranks, but the layer has 16 outputs"),
        ({"inputs": (0, 16)}, "leaves each 16 of the 256"),
        ({"inputs": (2, 2)}, r"inputs is \(2, 2\)"),
        ({"outputs": [(0, 2), (0, 2)]}, "outputs has 2 shards"),
    ):
        with pytest.raises(Error, match=message):
            packed(layer, **shards)
    with pytest.raises(Error, match=r"layers\[1\] is .* k 384"):
        gt.pack([layer.tensors, other.tensors], layer.config)
    with pytest.raises(Error, match="lie on"):
        packed(layer.to("meta"))
    with pytest.raises(Error, match="a is f32"):
        gt.linear(random(1, 256), packed(layer))
    with pytest.raises(Error, match=r"The input is \[1, 384\]"):
        gt.linear(weight(1, 384), packed(layer))


@pytest.mark.parametrize("form", ["gptq", "int4 with zeros", "nvfp4", "gpt-oss"])
def test_the_command_line_reads_a_layer(form, tmp_path):
    from safetensors.torch import load_file

    of_experts = form == "gpt-oss"
    layer = makers.gpt_oss(2, 24, 128) if of_experts else makers.FORMATS[form](weight(24, 128))
    bias, x = random(*layer.values.shape[:-1]), weight(4, 128)
    prefix, own = ("mlp.", "gate_up_proj_") if of_experts else ("mlp.up.", "")
    tensors = layer.tensors | {f"{own}bias": bias}
    files = {prefix + name: x.contiguous() for name, x in tensors.items()}
    save_file(files | {"mlp.up2.scales": x}, tmp_path / "model.safetensors")
    config = json.dumps({"quantization_config": layer.config}, default=str)
    (tmp_path / "config.json").write_text(config)
    command = [sys.executable, "-m", "gemmsmith", "run", "--target", "cpu", "--check"]
    command += ["--layer", f"{tmp_path}:{(prefix + own)[:-1]}", "--out", tmp_path / "d"]
    subprocess.run([*command, "--a", f"{tmp_path}:mlp.up2.scales"], check=True)
    exact = x.double().view(*bias.shape[:-1], -1, 128) @ layer.values.double().mT
    assert_close(load_file(tmp_path / "d")["d"], (exact + bias.unsqueeze(-2)).view(4, 24), 1e-2)
