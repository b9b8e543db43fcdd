"""Small checkpoints in the formats that people have, and what Transformers makes of them."""

import dataclasses
import json

import mixtures
import safetensors.torch
import torch
import transformers

VOCABULARY = 1024
TOKENS = torch.randint(VOCABULARY, (96,), generator=torch.Generator().manual_seed(1))
#: What a mixture's block is tried on.
HIDDEN = torch.randn(96, 256, generator=torch.Generator().manual_seed(2)).bfloat16()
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


def _words(codes, order=range(8)):
    """Eight neighbours in a row to a word."""
    shifts = 4 * torch.arange(8)
    return (codes.long().unflatten(1, (-1, 8))[..., list(order)] << shifts).sum(-1).int()


def _int4(weight, group, has_zeros):
    """Leaves the decoded values in `weight`. Scales have four digits, so those are exact."""
    groups = weight.unflatten(1, (-1, group))
    scales = (groups.abs().amax(-1) * 512 / 7).to(FP8).float() / 512
    zeros = torch.randint(7, 10, scales.shape) if has_zeros else torch.full(scales.shape, 8)
    codes = (groups / scales[..., None] + zeros[..., None]).round().clamp(0, 15)
    groups.copy_((codes - zeros[..., None]) * scales[..., None])
    return codes.flatten(1), scales.bfloat16(), zeros


def _gptq(weight):
    codes, scales, zeros = _int4(weight, 128, has_zeros=False)
    g_idx = (torch.arange(codes.shape[1]) // 128).int()
    stored = {"qweight": _words(codes).T, "scales": scales.T, "qzeros": _words(zeros.T - 1)}
    return stored | {"g_idx": g_idx}


def _awq(weight):
    codes, scales, zeros = _int4(weight, 64, has_zeros=True)
    order = 0, 2, 4, 6, 1, 3, 5, 7
    return {"qweight": _words(codes.T, order), "scales": scales.T, "qzeros": _words(zeros.T, order)}


def _packed(weight):
    codes, scales, zeros = _int4(weight, 32, has_zeros=True)
    stored = {"weight_packed": _words(codes), "weight_zero_point": _words(zeros.T).T}
    return stored | {"weight_scale": scales, "weight_shape": torch.tensor(weight.shape)}


def _fp4(weight, scales):
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values, groups = torch.cat([magnitudes, -magnitudes]), weight.view(*scales.shape, -1)
    codes = ((groups / scales[..., None])[..., None] - values).abs().argmin(-1)
    groups.copy_(values[codes] * scales[..., None])
    return {"weight_packed": _words(codes.flatten(1)).view(torch.uint8)}


def _mxfp4(weight):
    exponents = (weight.unflatten(1, (-1, 32)).abs().amax(-1) / 6).log2().ceil()
    return _fp4(weight, exponents.exp2()) | {"weight_scale": (exponents + 127).byte()}


def _nvfp4(weight):
    scales = (weight.unflatten(1, (-1, 16)).abs().amax(-1) / 6 * 1024).to(FP8)
    stored = {"weight_scale": scales, "weight_global_scale": torch.tensor([1024.0])}
    return _fp4(weight, scales.float() / 1024) | stored


def _modelopt(weight):
    codes, scales, overall = _nvfp4(weight).values()
    stored = {"weight": codes, "weight_scale": scales, "weight_scale_2": 1 / overall[0]}
    return stored | {"input_scale": torch.tensor(1.0)}


def _weight_only(form, **weights):
    group = {"targets": ["Linear"], "weights": {"num_bits": 4, "strategy": "group"} | weights}
    config = {"quant_method": "compressed-tensors", "ignore": ["lm_head"]}
    return config | {"format": f"{form}-quantized", "config_groups": {"group_0": group}}


#: Each one's config, and the function that rounds a weight and gives its tensors.
FOUR_BITS = {
    "gptq": (
        {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False},
        _gptq,
    ),
    "awq": ({"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True}, _awq),
    "int4": (_weight_only("pack", group_size=32, symmetric=False), _packed),
    "mxfp4": (_weight_only("mxfp4-pack", type="float", group_size=32), _mxfp4),
    "nvfp4": (
        _weight_only("nvfp4-pack", type="float", group_size=16, strategy="tensor_group"),
        _nvfp4,
    ),
    "modelopt": (
        {
            "quant_method": "modelopt",
            "quant_algo": "NVFP4",
            "group_size": 16,
            "ignore": ["lm_head"],
        },
        _modelopt,
    ),
}

OF_EXPERTS = ["f16", "fp8-row", "fp8-tensor", "fp8-tensor-static", "fp8-block", "int8", *FOUR_BITS]


def _random_model(family, dtype, seed):
    """Rows and norms differ, so that one in another's place shows. Values are exact in `dtype`."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **_SIZES | mixtures.SIZES.get(family, {}))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for name, x in model.named_parameters():
        if x.dim() >= 2:
            x.normal_(0, 0.04).mul_(torch.linspace(0.5, 1.5, x.shape[-2])[:, None])
        elif "bias" in name:
            x.normal_(0, 0.2)
        else:
            x.add_(torch.randn_like(x), alpha=0.2)
        x.copy_(x.to(dtype))
    mixtures.take_apart(model)
    return model.eval()


def _log_probabilities(model):
    return model(TOKENS[None]).logits[0].float().log_softmax(-1)


def _last_block(model):
    y = model.model.layers[-1].mlp(HIDDEN.to(model.dtype)[None])
    return (y[0] if isinstance(y, tuple) else y)[0]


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
    #: For a mixture, the same for its last block on `HIDDEN`.
    block: "Checkpoint | None" = None
    routes: bool = False

    def error(self, log_probabilities):
        """For as many of the first tokens as there are rows."""
        expected = self.expected[: len(log_probabilities)]
        squares = (log_probabilities.float() - expected).square()
        # Any rounding may give a few tokens other experts.
        return (squares.mean(-1).quantile(0.75) if self.routes else squares.mean()).sqrt().item()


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
    if form in FOUR_BITS:
        config["quantization_config"], store = FOUR_BITS[form]
        for name, layer in _linear_layers(model).items():
            del tensors[f"{name}.weight"]
            tensors |= {f"{name}.{key}": x.contiguous() for key, x in store(layer.weight).items()}
    if form == "gpt-oss":
        config["quantization_config"] = {"quant_method": "mxfp4"}
        tensors |= mixtures.gpt_oss_tensors(model, _mxfp4)
    tensors |= {name: x for name, x in model.named_buffers() if ".mlp." in name}
    tensors = {name: x for name, x in tensors.items() if x is not None}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    if adapter:
        _adapt(model, folder / "adapter")

    routes = family in mixtures.SIZES
    whole, block = (
        Checkpoint(str(folder), f(model), 0, routes=routes)
        for f in (_log_probabilities, _last_block)
    )
    for layer, rounds in rounding.items():
        layer.register_forward_pre_hook(lambda _, x, f=rounds: f(x[0][0].float())[None].to(dtype))
    model.to(dtype)
    block = dataclasses.replace(block, usual_error=block.error(_last_block(model)))
    return dataclasses.replace(
        whole, usual_error=whole.error(_log_probabilities(model)), block=block
    )
