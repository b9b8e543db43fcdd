"""Small checkpoints in the formats that people have, and what Transformers makes of them."""

import dataclasses
import json

import safetensors.torch
import torch
import transformers

VOCABULARY = 1024
TOKENS = torch.randint(VOCABULARY, (96,), generator=torch.Generator().manual_seed(1))
FP8 = torch.float8_e4m3fn

_SIZES = {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 256,
}


def quantized(x, dtype, block):
    """Elements and scales, where a scale covers `block` rows and columns, and None is all."""
    rows, columns = (side or whole for side, whole in zip(block, x.shape, strict=True))
    blocks = x.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    scales = blocks.abs().amax((1, 3)) / (448 if dtype is FP8 else 127)
    return rounded(blocks / scales[:, None, :, None], dtype).reshape(x.shape), scales


def rounded(x, dtype):
    return x.clamp(-448, 448).to(dtype) if dtype is FP8 else x.round().clamp(-128, 127).to(dtype)


def decoded(q, scales):
    blocks = q.float().reshape(len(scales), -1, scales.shape[1], q.shape[1] // scales.shape[1])
    return (blocks * scales[:, None, :, None]).reshape(q.shape)


@dataclasses.dataclass(frozen=True)
class Format:
    config: dict
    dtype: torch.dtype
    weights: tuple
    #: None where the checkpoint has the inputs' scale.
    inputs: tuple | None
    scale_name: str = "weight_scale"


def _compressed(dtype, weights, inputs):
    kind = "float" if dtype is FP8 else "int"
    strategies = {(None, None): "tensor", (1, None): "channel"}
    of_inputs = {"strategy": "token", "dynamic": True} if inputs == (1, None) else {}
    group = {
        "targets": ["Linear"],
        "weights": {"num_bits": 8, "type": kind, "strategy": strategies[weights]},
        "input_activations": {"num_bits": 8, "type": kind, "strategy": "tensor"} | of_inputs,
    }
    config = {
        "quant_method": "compressed-tensors",
        "format": f"{kind}-quantized",
        "ignore": ["lm_head"],
        "config_groups": {"group_0": group},
    }
    return Format(config, dtype, weights, inputs)


def _fp8(scheme, **more):
    return {"quant_method": "fp8", "activation_scheme": scheme, **more}


FORMATS = {
    "fp8-row": _compressed(FP8, (1, None), (1, None)),
    "fp8-row-static": _compressed(FP8, (1, None), None),
    "fp8-tensor": Format(_fp8("dynamic"), FP8, (None, None), (1, None)),
    "fp8-tensor-static": Format(_fp8("static"), FP8, (None, None), None),
    "fp8-block": Format(
        _fp8("dynamic", weight_block_size=[128, 128]), FP8, (128, 128), (1, 128), "weight_scale_inv"
    ),
    "int8": _compressed(torch.int8, (1, None), (1, None)),
    "int8-static": _compressed(torch.int8, (1, None), None),
}


def _random_model(family, dtype, seed):
    """Rows and norms differ, so that one in another's place shows. Values are exact in `dtype`."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **_SIZES)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for name, x in model.named_parameters():
        if x.dim() == 2:
            x.normal_(0, 0.04).mul_(torch.linspace(0.5, 1.5, len(x))[:, None])
        elif "bias" in name:
            x.normal_(0, 0.2)
        else:
            x.add_(torch.randn_like(x), alpha=0.2)
        x.copy_(x.to(dtype))
    return model.eval()


def _log_probabilities(model):
    return model(TOKENS[None]).logits[0].float().log_softmax(-1)


def _linear_layers(model):
    modules = model.model.named_modules(prefix="model")
    return {name: x for name, x in modules if isinstance(x, torch.nn.Linear)}


def _quantize(model, form):
    """Leaves the decoded weights in the model. Returns the file's tensors, and how inputs round."""
    layers, largest, tensors, rounding = _linear_layers(model), {}, {}, {}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, x: largest.update({layer: x[0].abs().max()}))
        for layer in layers.values()
    ]
    _log_probabilities(model)
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        if form.weights[0] is None:
            # vLLM would otherwise round again, to give the layers that it joins one scale.
            layer.weight[0, 0] = 0.5 if "attn" in name else 0.375
        q, scales = quantized(layer.weight, form.dtype, form.weights)
        layer.weight.copy_(decoded(q, scales))
        tensors[f"{name}.weight"] = q
        tensors[f"{name}.{form.scale_name}"] = scales[0] if form.weights[0] is None else scales
        if form.inputs:
            rounding[layer] = lambda x: decoded(*quantized(x, form.dtype, form.inputs))
        else:
            scale = largest[layer].reshape(1) / (448 if form.dtype is FP8 else 127)
            tensors[f"{name}.input_scale"] = scale
            rounding[layer] = lambda x, scale=scale: rounded(x / scale, form.dtype).float() * scale
    return tensors, rounding


def _adapt(model, folder):
    """Saves a LoRA adapter, and merges it into the model."""
    tensors = {}
    for name, layer in _linear_layers(model).items():
        down = (torch.randn(8, layer.in_features) / 16).bfloat16()
        up = (torch.randn(layer.out_features, 8) / 16).bfloat16()
        layer.weight += up.float() @ down.float()
        tensors[f"base_model.model.{name}.lora_A.weight"] = down
        tensors[f"base_model.model.{name}.lora_B.weight"] = up
    targets = sorted({name.rpartition(".")[2] for name in _linear_layers(model)})
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": targets}
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(tensors, folder / "adapter_model.safetensors")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    folder: str
    #: Of `TOKENS`, by Transformers in FP32.
    expected: torch.Tensor
    #: The error of Transformers in the checkpoint's own type, with inputs rounded as it asks.
    usual_error: float

    def error(self, log_probabilities):
        """For as many of the first tokens as there are rows."""
        expected = self.expected[: len(log_probabilities)]
        return (log_probabilities.float() - expected).square().mean().sqrt().item()


@torch.no_grad()
def save(folder, family, form="bf16", seed=0, adapter=False):
    dtype = torch.float16 if form == "f16" else torch.bfloat16
    model = _random_model(family, dtype, seed)
    config = model.config.to_dict() | {"dtype": str(dtype).removeprefix("torch.")}
    config["architectures"] = [type(model).__name__]
    tensors, rounding = {name: x.to(dtype) for name, x in model.named_parameters()}, {}
    if form in FORMATS:
        config["quantization_config"] = FORMATS[form].config
        packed, rounding = _quantize(model, FORMATS[form])
        tensors |= packed
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    if adapter:
        _adapt(model, folder / "adapter")

    exact = Checkpoint(str(folder), _log_probabilities(model), 0)
    for layer, rounds in rounding.items():
        layer.register_forward_pre_hook(lambda _, x, f=rounds: f(x[0][0].float())[None].to(dtype))
    return dataclasses.replace(exact, usual_error=exact.error(_log_probabilities(model.to(dtype))))
