"""vLLM's own packers are the reference for GPTQ, whose tools need another PyTorch than ours."""

import no_gpu
import pytest
import torch

import gemmsmith.torch as gt


@pytest.fixture(scope="module", autouse=True)
def platform():
    no_gpu.pretend()


@pytest.mark.parametrize("bits", [4, 8])
def test_symmetric_weights_have_the_values_that_vllm_gives_them(bits):
    from vllm.model_executor.layers.quantization.utils import quant_utils
    from vllm.scalar_type import scalar_types

    torch.manual_seed(0)
    kind = scalar_types.uint4b8 if bits == 4 else scalar_types.uint8b128
    values, q, scales, _ = quant_utils.quantize_weights(torch.randn(256, 24), kind, 64)
    tensors = {"qweight": quant_utils.gptq_pack(q, bits, 256, 24), "scales": scales}
    config = {"quant_method": "gptq", "bits": bits, "group_size": 64, "sym": True}
    assert torch.equal(gt.pack(tensors, config).unpack(), values.T)


def test_zero_points_lie_as_vllm_packs_them():
    from vllm.model_executor.layers.quantization.utils import quant_utils
    from vllm.scalar_type import scalar_types

    torch.manual_seed(0)
    weight = torch.randn(256, 24)
    values, q, scales, zeros = quant_utils.quantize_weights(weight, scalar_types.uint4, 64, True)
    tensors = {"qweight": quant_utils.gptq_pack(q, 4, 256, 24), "scales": scales}
    tensors["qzeros"] = quant_utils.pack_cols(zeros, 4, 4, 24)
    config = {"bits": 4, "group_size": 64, "sym": False, "checkpoint_format": "gptq_v2"}
    assert torch.equal(gt.pack(tensors, config).unpack(), values.T)
