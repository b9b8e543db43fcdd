"""Quantised layers, made and decoded by the code of each format's makers."""

from functools import partial
from typing import NamedTuple

import torch
from compressed_tensors.compressors import BaseCompressor, pack_to_int32
from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter
from compressed_tensors.quantization import QuantizationArgs, QuantizationConfig, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


class Layer(NamedTuple):
    tensors: dict
    config: dict
    #: [n, k], and the relative error with which the maker decodes them.
    values: torch.Tensor
    error: float = 0

    def to(self, device):
        return self._replace(tensors={name: x.to(device) for name, x in self.tensors.items()})


def compressed(weight, form, **arguments):
    args = QuantizationArgs(**arguments)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    (n, k), state = weight.shape, {"weight": weight}
    rows, columns = args.block_structure or (1, args.group_size or k)
    cells = weight.view(n // rows, rows, k // columns, columns)
    if args.strategy == "tensor_group":
        state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
        cells.amin((1, 3)), cells.amax((1, 3)), args, state.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(form)
    tensors = compressor.compress(state, scheme)
    # It decodes in the scales' type, but NVFP4 in bf16.
    wide = {} if "fp4" in form else {"weight_scale": tensors["weight_scale"].float()}
    values = compressor.decompress(tensors | wide, scheme)["weight"]
    config = QuantizationConfig(config_groups={"group_0": scheme}, format=form).model_dump()
    return Layer(tensors, config, values.float(), 2**-7 if "nvfp4" in form else 0)


def modelopt(weight):
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    q, scale, overall = NVFP4QTensor.quantize(weight, 16)
    values = q.dequantize(torch.float32, scale=scale, double_scale=overall, block_sizes={-1: 16})
    tensors = {"weight": q._quantized_data, "weight_scale": scale, "weight_scale_2": overall}
    config = {"quantization": {"quant_algo": "NVFP4", "group_size": 16}}
    return Layer(tensors | {"input_scale": torch.tensor(0.5)}, config, values, 2**-22)


def _words(*shape):
    return torch.randint(-(2**31), 2**31, shape).int()


def _grouped(q, zeros, scales, group):
    """All have K first."""
    of = torch.arange(len(q)) // group
    return ((q - zeros[of]) * scales[of].float()).T


def _scales(*shape):
    """They give weights of the size that a model's have."""
    return ((torch.rand(shape) + 0.5) / 100).half()


def awq(weight, group=128):
    """Any bits are a layer, and the weight only gives its shape."""
    (n, k), groups = weight.shape, -(-weight.shape[1] // group)
    words, zeros, scales = _words(k, n // 8), _words(groups, n // 8), _scales(groups, n)
    q, z = AutoAWQConverter.reverse_awq_order(*AutoAWQConverter.unpack_awq(words, zeros, 4), 4)
    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"}
    tensors = {"qweight": words, "qzeros": zeros, "scales": scales}
    return Layer(tensors, config, _grouped(q & 15, z & 15, scales, group))


def gptq(weight, group=128, form="gptq", sym=False, bits=4):
    """Likewise. tests/vllm checks this layout against vLLM's own."""
    (n, k), middle = weight.shape, 1 << (bits - 1)
    covers = k if group == -1 else group
    q, scales = torch.randint(2 * middle, (k, n)), _scales(-(-k // covers), n)
    zeros = torch.full(scales.shape, middle) if sym else torch.randint(2 * middle, scales.shape)
    stored = (zeros - int(form == "gptq")) % (2 * middle)
    tensors = {
        "qweight": pack_to_int32((q - middle).to(torch.int8), bits, packed_dim=0),
        "qzeros": pack_to_int32((stored - middle).to(torch.int8), bits),
        "scales": scales,
        "g_idx": torch.arange(k, dtype=torch.int32) // covers,
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "sym": sym}
    return Layer(tensors, config | {"checkpoint_format": form}, _grouped(q, zeros, scales, covers))


def gpt_oss(experts, n, k, exponents=(120, 128)):
    blocks = torch.randint(256, (experts, n, k // 32, 16), dtype=torch.uint8)
    scales = torch.randint(*exponents, blocks.shape[:-1], dtype=torch.uint8)
    values = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT
    tensors = {"gate_up_proj_blocks": blocks, "gate_up_proj_scales": scales}
    return Layer(tensors, {"quant_method": "mxfp4"}, values)


def block_fp8(weight, dtype=torch.float32):
    """DeepSeek's, whose scales multiply whatever their name says."""
    n, k = weight.shape
    q, scale = (
        weight.to(torch.float8_e4m3fn),
        (torch.rand(-(-n // 128), -(-k // 128)) + 0.1).to(dtype),
    )
    spread = scale.float().repeat_interleave(128, 0).repeat_interleave(128, 1)[:n, :k]
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    return Layer({"weight": q, "weight_scale_inv": scale}, config, q.float() * spread)


int4 = partial(compressed, form="pack-quantized", num_bits=4, type="int")
_fp8 = partial(compressed, form="float-quantized", num_bits=8, type="float")
_fp4 = partial(compressed, num_bits=4, type="float")
mxfp4 = partial(_fp4, form="mxfp4-pack-quantized", group_size=32, scale_dtype=torch.uint8)
nvfp4 = partial(
    _fp4,
    form="nvfp4-pack-quantized",
    strategy="tensor_group",
    group_size=16,
    scale_dtype=torch.float8_e4m3fn,
)

FORMATS = {
    "gptq": gptq,
    "gptq_v2": partial(gptq, group=32, form="gptq_v2"),
    "gptq symmetric": partial(gptq, group=256, sym=True),
    "gptq by rows": partial(gptq, group=-1),
    "gptq of 8 bits": partial(gptq, sym=True, bits=8),
    "awq": awq,
    "int4": partial(int4, group_size=32),
    "int4 with zeros": partial(int4, group_size=64, symmetric=False),
    "int4 by rows": partial(int4, strategy="channel"),
    "int8 in words": partial(int4, num_bits=8, group_size=128),
    "int8 by rows": partial(compressed, form="int-quantized", num_bits=8, strategy="channel"),
    "fp8 by rows": partial(_fp8, strategy="channel"),
    "fp8 in blocks": partial(_fp8, strategy="block", block_structure=[8, 128]),
    "deepseek": block_fp8,
    "deepseek in e8m0": partial(block_fp8, dtype=torch.float8_e8m0fnu),
    "mxfp4": mxfp4,
    "nvfp4": nvfp4,
    "modelopt": modelopt,
}
