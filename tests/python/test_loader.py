"""`gemmsmith.transformers.load`, against the same model with its weights decoded."""

import json
import re
import subprocess
import sys
from functools import partial

import families
import makers
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import assert_close

import gemmsmith.torch as gt
from gemmsmith import Error
from gemmsmith.transformers import load

TOKENS = torch.arange(3, 15)[None]
_QUANTISED = re.compile(r"(.*\.(?:layers|h)\..*(?:proj\w*|w[123]|c_attn|c_fc))\.weight")


def save(model, folder, make, file="config.json"):
    """Saves `model` quantised, and returns it as Transformers loads the decoded weights."""
    model.save_pretrained(folder / "decoded")
    model.config.save_pretrained(folder)
    decoded, stored = load_file(folder / "decoded/model.safetensors"), {}
    is_gpt2 = model.config.model_type == "gpt2"
    for name, x in list(decoded.items()):
        if linear := _QUANTISED.fullmatch(name):
            layer = make((x.T if is_gpt2 else x).contiguous().bfloat16())
            stored |= {f"{linear[1]}.{leaf}": y.contiguous() for leaf, y in layer.tensors.items()}
            decoded[name] = (layer.values.T if is_gpt2 else layer.values).contiguous()
        elif name.endswith("_proj"):
            layer = makers.gpt_oss(*x.mT.shape, exponents=(119, 122))
            stored[f"{name}_blocks"], stored[f"{name}_scales"] = layer.tensors.values()
            decoded[name] = layer.values.mT.contiguous()
        else:
            stored[name] = x
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    save_file(decoded, folder / "decoded/model.safetensors", {"format": "pt"})
    config = layer.config
    if file == "config.json":
        config = json.loads((folder / file).read_text()) | {"quantization_config": config}
    (folder / file).write_text(json.dumps(config, default=str))
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder / "decoded", dtype=torch.float32, experts_implementation="eager"
    )


def untouched(weight):
    return makers.Layer({"weight": weight.float()}, {"quant_method": "mxfp4"}, weight.float())


MODELS = {
    "gpt2 in GPTQ": ("gpt2", partial(makers.gptq, group=32)),
    "mixtral in AWQ": ("mixtral", makers.awq),
    "qwen3_moe in int4": ("qwen3_moe", makers.FORMATS["int4"]),
    "qwen3_moe in NVFP4": ("qwen3_moe", makers.modelopt, "hf_quant_config.json"),
    "deepseek_v3 in FP8": ("deepseek_v3", makers.block_fp8),
    "mixtral in FP8 by e8m0": ("mixtral", makers.FORMATS["deepseek in e8m0"]),
    "gpt_oss in MXFP4": ("gpt_oss", untouched),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_quantised_model_stays_packed_and_has_its_logits(kind, tmp_path, device):
    family, *how = MODELS[kind]
    decoded = save(families.small(family), tmp_path, *how)
    model = load(tmp_path, dtype=torch.float16, device_map=device)
    assert_close(model(TOKENS.to(device)).logits.cpu(), decoded(TOKENS).logits.double(), 1e-2)
    assert gt.swap(model).share > 0.98
    held = sum(x.nbytes for x in (*model.parameters(), *model.buffers()))
    assert held < 1.3 * (tmp_path / "model.safetensors").stat().st_size


@pytest.mark.parametrize("kind", [x for x in MODELS if not x.startswith("gpt2")])
def test_precompile_yields_all_that_it_asks_for(kind, tmp_path):
    family, *how = MODELS[kind]
    save(families.small(family).bfloat16(), tmp_path, *how)
    command = ["gemmsmith", "precompile", "--target", "cpu", "--max-tokens", "64", "--cache-dir"]
    cache = tmp_path / "cache"
    subprocess.run([sys.executable, "-m", *command, cache, "--model", tmp_path], check=True)
    gt.configure(cache_dir=cache, on_miss="fail")
    load(tmp_path).generate(TOKENS, max_new_tokens=2)
    assert gt.counters("cpu").cached > 0


def test_it_is_traced_with_no_graph_break_and_survives_unswap(tmp_path):
    save(families.small("qwen3_moe"), tmp_path, makers.mxfp4)
    model = load(tmp_path, dtype=torch.bfloat16)
    with torch.no_grad():
        logits = model(TOKENS).logits
        assert torch.equal(
            torch.compile(model, fullgraph=True, backend="eager")(TOKENS).logits, logits
        )
        gt.unswap(model)
        assert_close(model(TOKENS).logits, logits.double(), 2e-2)
    with pytest.raises(Error, match="has no gradient"):
        model(TOKENS).logits.sum().backward()
    with pytest.raises(ValueError, match="not serializable"):
        model.save_pretrained(tmp_path / "again")


def test_a_checkpoint_that_is_not_quantised_is_swapped(tmp_path):
    stock = families.small("mixtral")
    stock.save_pretrained(tmp_path)
    model = load(tmp_path)
    assert isinstance(model.lm_head, gt.Linear)
    assert_close(model(TOKENS).logits, stock(TOKENS).logits.double(), 1e-4)


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("layers.1.self_attn.o_proj.scales", "o_proj: .* Expected scales among them"),
        ("layers.1.self_attn.o_proj.qweight", "lacks 1 of .* such as .*o_proj.weight"),
        ("experts.3.w2.qweight", r"are \[3, 128, 256\]. Expected \[4, 128, 256\]"),
    ],
)
def test_a_missing_tensor_is_named(removed, message, tmp_path):
    save(families.small("mixtral"), tmp_path, makers.awq)
    file = tmp_path / "model.safetensors"
    kept = {name: x.clone() for name, x in load_file(file).items() if not name.endswith(removed)}
    save_file(kept, file, {"format": "pt"})
    with pytest.raises(Error, match=message):
        load(tmp_path)


def test_codes_that_it_cannot_read_are_never_cast(tmp_path):
    save(families.small("gpt_oss"), tmp_path, untouched)
    stored = load_file(tmp_path / "decoded/model.safetensors")
    name = "model.layers.0.mlp.experts.down_proj"
    stored[name] = stored[name].to(torch.float8_e4m3fn)
    save_file(stored, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(Error, match=r"experts\.down_proj is quantised, but in no format"):
        load(tmp_path)


@pytest.fixture(scope="module")
def smollm2():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} cannot be had: {error}")
    return model, tokenizer("The capital of France is", return_tensors="pt")


@pytest.mark.parametrize("form", ["int4 with zeros", "mxfp4", "modelopt"])
@torch.no_grad()
def test_smollm2_has_the_logits_and_the_tokens_of_its_decoded_weights(form, smollm2, tmp_path):
    stock, prompt = smollm2
    file = "hf_quant_config.json" if form == "modelopt" else "config.json"
    decoded = save(stock, tmp_path, makers.FORMATS[form], file)
    model = load(tmp_path, dtype=torch.float16)
    assert_close(model(**prompt).logits, decoded(**prompt).logits.double(), 1e-2)
    ours, theirs = (
        x.generate(**prompt, max_new_tokens=8, do_sample=False) for x in (model, decoded)
    )
    assert torch.equal(ours, theirs)
