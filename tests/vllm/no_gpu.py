"""Runs vLLM's CUDA path on the CPU: its choice of kernels, its loader and its compiler.

The platform claims to be an H200 but keeps its tensors on the CPU, where gemmsmith computes too.
Attention is PyTorch's. vLLM's own CUDA kernels cannot run, so a layer that needs one fails.

Usage, as one of two ranks: no_gpu.py CHECKPOINT RANK MEETING RESULT [--experts]
"""

import copy
import ctypes
import dataclasses
import functools
import os
import subprocess
import sys
import tempfile
from unittest import mock

import safetensors.torch
import torch

#: With no compiler, and with PyTorch's operators in place of vLLM's CUDA kernels.
EAGER = {"enforce_eager": True, "compilation_config": {"custom_ops": ["none"]}}


def _load_a_driver():
    """vLLM's extension links the driver, though nothing here calls it."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/libcuda.so.1"
        flags = ["-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", os.devnull]
        subprocess.run(["cc", *flags, "-o", library], check=True)
        ctypes.CDLL(library)


def _quantize(result, x, scale, group_shape=None):
    """vLLM's loader needs this one of its kernels."""
    result.copy_((x.float() / scale).clamp(-448, 448))


@functools.cache
def pretend():
    """Must come before anything asks vLLM for its platform."""
    os.environ |= {"VLLM_USE_DEEP_GEMM": "0", "VLLM_DISABLE_SHARED_EXPERTS_STREAM": "1"}
    # These ask the driver whether to quantise their inputs.
    os.environ["VLLM_DISABLED_KERNELS"] = "HummingMxFp4LinearKernel,HummingNvFp4LinearKernel"
    _load_a_driver()
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    import vllm.platforms
    from vllm.platforms.cuda import CudaPlatformBase
    from vllm.platforms.interface import DeviceCapability

    sys.setdlopenflags(flags)

    class Platform(CudaPlatformBase):
        device_type, dispatch_key, dist_backend = "cpu", "CPU", "gloo"
        chip = "NVIDIA H200"

        get_device_name = classmethod(lambda cls, device_id=0: cls.chip)
        get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(9, 0))
        get_device_total_memory = classmethod(lambda cls, device_id=0: 141 << 30)
        is_integrated_gpu = classmethod(lambda cls, device_id=0: False)
        is_pin_memory_available = classmethod(lambda cls: False)
        support_static_graph_mode = classmethod(lambda cls: False)
        num_compute_units = classmethod(lambda cls, device_id=0: 132)
        device_count = classmethod(lambda cls: 2)

        @classmethod
        def get_attn_backend_cls(cls, *args, **keywords):
            return "vllm.v1.attention.backends.triton_attn.TritonAttentionBackend"

        @classmethod
        def get_device_communicator_cls(cls):
            return "no_gpu_communicator.Communicator"

    vllm.platforms.current_platform = Platform()
    torch.library.impl("_C::static_scaled_fp8_quant", "cpu", _quantize)
    # Inductor would otherwise spend a minute on finding out which vectors the C++ compiler has.
    torch._inductor.config.cpp.vec_isa_ok = False


def _attend(layer, query, key, value, *_, output, **keywords):
    q, k, v = (x.transpose(0, 1).float() for x in (query, key, value))
    attention = torch.nn.functional.scaled_dot_product_attention
    y = attention(q, k, v, is_causal=True, scale=layer.impl.scale, enable_gqa=True)
    output.copy_(y.transpose(0, 1))


class Model:
    """What a worker does with a checkpoint. The keywords are those of `vllm.LLM`."""

    def __init__(self, folder, rank=0, meeting=None, **keywords):
        from vllm import EngineArgs, distributed
        from vllm.config import set_current_vllm_config
        from vllm.model_executor.model_loader import get_model

        arguments = EngineArgs(
            folder, skip_tokenizer_init=True, max_model_len=128, **copy.deepcopy(keywords)
        )
        self.config = config = arguments.create_engine_config()
        config.compilation_config.compile_sizes = []
        priorities = config.kernel_config.ir_op_priority
        for operation in dataclasses.fields(priorities):
            setattr(priorities, operation.name, ["native"])
        ranks = config.parallel_config.tensor_parallel_size
        with set_current_vllm_config(config):
            if not torch.distributed.is_initialized():
                meeting = meeting or tempfile.mktemp()
                distributed.init_distributed_environment(
                    ranks, rank, f"file://{meeting}", rank, "gloo"
                )
                distributed.initialize_model_parallel(ranks)
            self.model = get_model(vllm_config=config)
        for layer in config.compilation_config.static_forward_context.values():
            if hasattr(layer, "impl"):
                layer.impl.forward = _attend
        for module in self.model.modules():
            module.use_fused_embedding = False
            # A router's own kernels.
            vars(module).update({x: False for x in vars(module) if x.startswith("allow_")})

    @torch.inference_mode()
    def log_probabilities(self, tokens):
        import vllm.ir
        from vllm.config import set_current_vllm_config
        from vllm.forward_context import set_forward_context

        config = self.config
        config.kernel_config.ir_op_priority.set_default()
        vllm.ir.set_default_torch_wrap(config.compilation_config.ir_enable_torch_wrap)
        with set_current_vllm_config(config), set_forward_context(None, config, len(tokens)):
            hidden = self.model(input_ids=tokens, positions=torch.arange(len(tokens)))
        return self.model.compute_logits(hidden).float().log_softmax(-1)

    @torch.inference_mode()
    def last_block(self, x):
        from vllm.config import set_current_vllm_config
        from vllm.forward_context import set_forward_context

        with set_current_vllm_config(self.config), set_forward_context(None, self.config, len(x)):
            block, x = self.model.model.layers[-1].mlp, x.to(self.config.model_config.dtype)
            # A block from Transformers takes a batch.
            return (
                block(x[None])[0]
                if type(self.model).__name__.startswith("Transformers")
                else block(x)
            )

    def reload(self, folder):
        from vllm.config import set_current_vllm_config
        from vllm.model_executor.model_loader import reload

        weights = safetensors.torch.load_file(f"{folder}/model.safetensors")
        with set_current_vllm_config(self.config):
            reload.initialize_layerwise_reload(self.model)
            self.model.load_weights(weights.items())
            reload.finalize_layerwise_reload(self.model, self.config.model_config)

    def operators(self, tokens):
        """How many layers, with the head, and how many norms of their own gemmsmith computes."""
        from gemmsmith.torch import _norms
        from gemmsmith.vllm import _operator

        with (
            mock.patch.object(_operator, "_kernels", wraps=_operator._kernels) as layers,
            mock.patch.object(_norms, "_norm", wraps=_norms._norm) as norms,
        ):
            self.log_probabilities(tokens)
        return {"layer": layers.call_count, "norm": norms.call_count}


if __name__ == "__main__":
    from checkpoints import TOKENS

    folder, rank, meeting, result, *flags = sys.argv[1:]
    pretend()
    more = EAGER | {"enable_expert_parallel": True} if flags else {}
    model = Model(folder, int(rank), meeting, tensor_parallel_size=2, **more)
    layers = [x for x in model.model.modules() if hasattr(getattr(x, "quant_method", 0), "apply")]
    shapes = {tuple(layer.weight.shape) for layer in layers if hasattr(layer, "weight")}
    torch.save((model.log_probabilities(TOKENS), model.operators(TOKENS), shapes), result)
    # A rank that ends closes connections which the other may still be reading.
    torch.distributed.barrier()
