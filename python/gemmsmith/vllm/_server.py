"""Decides whether gemmsmith joins a server at all, and if so adds its pass to the compiler."""

import functools
import os
import re

import torch
from vllm import envs
from vllm.config import (
    CompilationConfig,
    CompilationMode,
    VllmConfig,
    get_current_vllm_config,
    get_current_vllm_config_or_none,
)
from vllm.platforms import current_platform

from gemmsmith.vllm import _experts, _switch
from gemmsmith.vllm._fusion import Fusion
from gemmsmith.vllm._report import Report

#: The chip on which the plugin is measured, by all its names.
_MEASURED = re.compile("H100|H200|H800")

_chip = functools.cache(current_platform.get_device_name)


def _unmeasured(compilation: CompilationConfig) -> str | None:
    if not _MEASURED.search(_chip()):
        return f"on {_chip()}"
    # The gain comes from the pass over the compiled graph.
    if compilation.mode != CompilationMode.VLLM_COMPILE or compilation.backend != "inductor":
        return "without vLLM's compiler"
    return None


def _objection(config: VllmConfig) -> str | None:
    offload, compilation = config.offload_config, config.compilation_config
    if _switch.read() != "force" and (where := _unmeasured(compilation)):
        return f"it is not measured {where}. Set {_switch.VARIABLE}=force to try it"
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        # They may be copied in while the model runs, so they are not static.
        return "weights are offloaded"
    if envs.VLLM_BATCH_INVARIANT:
        return "VLLM_BATCH_INVARIANT is set"
    if config.kernel_config.linear_backend != "auto":
        return f"--linear-backend is {config.kernel_config.linear_backend}"
    if getattr(compilation.pass_config, "fuse_gemm_comms", False):
        return "vLLM is to fuse its own products with communication"
    return None


def join() -> Report | None:
    """The report of the server that is building a model. None if all layers stay with vLLM."""
    config = get_current_vllm_config_or_none()
    if config is None:
        return None
    compilation, key = config.compilation_config, current_platform.pass_key
    users_pass = compilation.inductor_compile_config.get(key)
    if isinstance(users_pass, Fusion):
        return users_pass.report
    if objection := _objection(config):
        _switch.logger.info_once("gemmsmith leaves every layer to vLLM: %s.", objection)
        return None
    # The pass's key is part of the key of vLLM's cache, unless the user names a folder for that.
    fusion = compilation.inductor_compile_config[key] = Fusion(Report(), users_pass)
    if compilation.cache_dir:
        compilation.cache_dir = os.path.join(compilation.cache_dir, f"gemmsmith-{fusion.uuid()}")
    return fusion.report


def register() -> None:
    """Joins as soon as a model has its first part.

    The compiler reads its passes when the model is built. A model from Transformers is given vLLM's
    layers only after that, and vLLM has no hook before it. Experts are found by the same hook,
    since models have their own subclasses of them.
    """

    def hook(parent: object, name: str, part: object) -> None:
        report = join()
        if report and name == "routed_experts" and hasattr(parent, "router"):
            _experts.offer(parent, part, get_current_vllm_config(), report)

    torch.nn.modules.module.register_module_module_registration_hook(hook)
