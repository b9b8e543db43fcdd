"""`precompile --model` beside what Transformers' models ask for once they are swapped."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from families import fill_fp8, small, tiny_config
from transformers.integrations import finegrained_fp8

import gemmsmith as gs
import gemmsmith.torch as gt
from gemmsmith.transformers._inventory import describe

PROGRAM = Path(gs._native.__file__).parent / "bin" / "gemmsmith"
TOKENS = torch.randint(2, 200, (1, 12), generator=torch.Generator().manual_seed(0))

FAMILIES = """
afmoe apertus bamba bloom cohere2 deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 ernie4_5_moe
exaone4 falcon_h1 gemma2 gemma3_text gemma4_text glm4 glm4_moe glm_moe_dsa gpt2 gpt_bigcode
gpt_neox gpt_oss gptj granite hunyuan_v1_moe jamba kimi_linear llama llama4_text mimo_v2_flash
minimax_m2 mistral mixtral nemotron nemotron_h olmo2 olmoe opt phi phi3 qwen2 qwen2_moe qwen3
qwen3_5_moe_text qwen3_moe qwen3_next smollm3 starcoder2
"""

#: With the keys that change their layers.
RULES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "mistral": {},
    "qwen2": {"head_dim": 32},
    "qwen3": {"attention_bias": True},
    "mixtral": {"head_dim": 32},
    "qwen3_moe": {
        "attention_bias": True,
        "head_dim": 32,
        "mlp_only_layers": [1],
        "decoder_sparse_step": 2,
    },
    "deepseek_v3": {"attention_bias": True, "n_shared_experts": 2},
    "gpt2": {"n_inner": 72},
}


def problems_in(manifest):
    """The greatest M or batch of each, without what a cache does not tell apart."""
    found = {}
    for entry in json.loads(manifest.read_text())["problems"]:
        size = entry.pop("batch" if entry.get("kind") == "conv" else "m")
        for key in "name", "static_weights", "max_threads":
            entry.pop(key, None)
        if "kind" not in entry:
            entry.setdefault("d", "bf16" if "scaling" in entry else entry["a"])
        key = json.dumps(entry, sort_keys=True)
        found[key] = max(found.get(key, 0), size[1])
    return found


def derived(folder, *flags, ask=True):
    """None if it is refused. Transformers answers from this process, which saves its import."""
    python, manifest = folder.parent / "python", folder.parent / "derived.json"
    if ask:
        python.with_name("answer").write_text(describe((folder / "config.json").read_text()))
        python.write_text('#!/bin/sh\ncat >/dev/null\ncat "$(dirname "$0")/answer"\n')
        python.chmod(0o700)
    command = [PROGRAM, "precompile", "--model", folder, "--target", "cpu", "--max-tokens", "12"]
    done = subprocess.run(
        [*command, "--dry-run", "--write-manifest", manifest, *flags],
        env=os.environ | {"GEMMSMITH_PYTHON": str(python) if ask else ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 2), done.stderr
    return None if done.returncode else problems_in(manifest)


@pytest.fixture
def asked(tmp_path, monkeypatch):
    def run(model, **inputs):
        monkeypatch.setenv("GEMMSMITH_RECORD", str(tmp_path / "asked.json"))
        gt.configure(max_tokens=12)
        gt.swap(model.eval())
        with torch.no_grad():
            model(**{"input_ids": TOKENS} | inputs)
        return problems_in(tmp_path / "asked.json")

    return run


def missing(wanted, found):
    return [problem for problem, most in wanted.items() if found.get(problem, 0) < most]


@pytest.mark.parametrize("family", FAMILIES.split())
def test_transformers_and_the_checkpoint_each_tell_all_that_is_asked(tmp_path, asked, family):
    model = transformers.AutoModelForCausalLM.from_config(tiny_config(family))
    wanted, folder = asked(model, use_cache=False), tmp_path / "model"
    assert len(wanted) >= 3
    model.config.save_pretrained(folder)
    assert not missing(wanted, derived(folder))
    model.save_pretrained(folder)
    assert not missing(wanted, derived(folder, ask=False))


def test_a_tower_that_takes_patches(tmp_path, asked):
    config = tiny_config("qwen3_vl", image_token_id=0)
    config.vision_config.update({"out_hidden_size": 64, "deepstack_visual_indexes": [1]})
    config.text_config.rope_parameters["mrope_section"] = [4, 6, 6]
    model = transformers.AutoModelForImageTextToText.from_config(config)
    model.config.save_pretrained(tmp_path / "model")
    ids = TOKENS.index_fill(1, torch.arange(1, 10), 0)
    image = {"pixel_values": torch.randn(36, 1536), "image_grid_thw": torch.tensor([[1, 6, 6]])}
    wanted = asked(model, input_ids=ids, mm_token_type_ids=(ids == 0).int(), **image)
    assert any("conv" in problem for problem in wanted)
    assert not missing(wanted, derived(tmp_path / "model"))


@pytest.mark.parametrize(("family", "keys"), RULES.items(), ids=RULES)
def test_the_rules_agree_with_transformers_or_refuse(tmp_path, family, keys):
    def both(fields, *flags):
        (folder / "config.json").write_text(json.dumps(fields))
        by_rules = derived(folder, *flags, ask=False)
        assert by_rules is None or by_rules == derived(folder, *flags)
        return by_rules

    folder = tmp_path / "model"
    tiny_config(family, **keys).save_pretrained(folder)
    fields = json.loads((folder / "config.json").read_text())
    assert both(fields) and both(fields, "--tp", "4")
    # Some families ignore these.
    assert both(fields | {"attention_bias": True, "mlp_bias": True, "q_lora_rank": None})
    source = (Path(__file__).parents[2] / "tools/model/from_rules.cpp").read_text()
    for key in [key for key in fields if f'"{key}"' in source]:
        both({name: value for name, value in fields.items() if name != key})


def test_exclusions_know_the_names_in_a_checkpoint(tmp_path):
    how = {"quant_method": "fp8", "modules_to_not_convert": ["block_sparse_moe"]}
    tiny_config("mixtral", quantization_config=how).save_pretrained(tmp_path / "model")
    for ask in True, False:
        problems = [json.loads(x) for x in derived(tmp_path / "model", ask=ask)]
        assert {x["a"] for x in problems if "form" in x} == {"f32"}
        assert any("scaling" in x for x in problems)


def test_a_filled_cache_serves_an_fp8_mixture(tmp_path, device):
    how = transformers.FineGrainedFP8Config(scale_fmt="ue8m0")
    model = small("deepseek_v3", quantization_config=how).bfloat16()
    model.config.dtype = torch.bfloat16
    model.config.save_pretrained(tmp_path)
    finegrained_fp8.replace_with_fp8_linear(model, ["lm_head"], how)
    for module in model.modules():
        if any(x.is_meta for x in module.parameters(recurse=False)):
            fill_fp8(module.to_empty(device="cpu"))

    # A downloaded model's own code is never run.
    (tmp_path / "transformers.py").write_text("raise SystemExit('a stranger')")
    flags = "--model . --max-tokens 12 --cache-dir image --json"
    flags += " --target cpu" if device == "cpu" else ""
    done = subprocess.run(
        [PROGRAM, "precompile", *flags.split()],
        cwd=tmp_path,
        env=os.environ | {"GEMMSMITH_PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        check=True,
    )
    report = json.loads(done.stdout)
    assert (report["source"], report["share"]) == (f"Transformers {transformers.__version__}", 1)

    gt.configure(max_tokens=12, cache_dir=tmp_path / "image", on_miss="fail")
    assert gt.swap(model.to(device)).share >= 0.98
    with torch.no_grad():
        assert model(TOKENS.to(device)).logits.isfinite().all()
    assert gt.counters(device).cached > 0


def test_a_model_that_nothing_knows_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "unheard_of", "hidden_size": 64}')
    command = [sys.executable, "-m", "gemmsmith", "precompile", "--target", "cpu", "--model"]
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert f"version {transformers.__version__} has no model_type 'unheard_of'" in done.stderr
