"""Packs a layer's 4-bit weights for gemmsmith, at the moment when vLLM's kernel would repack them.

The result takes the place of the layer's own tensors. vLLM so counts it, moves it when it sleeps,
and comes here again with new weights.
"""

import json
from collections.abc import Callable
from typing import Any

from torch import Tensor
from vllm.model_executor.utils import replace_parameter

from gemmsmith import Error
from gemmsmith.torch import pack
from gemmsmith.vllm import _schemes

#: The names of a layer's tensors with the codes first, what `pack` calls them, and its config.
_Stored = tuple[list[str], dict[str, Tensor], dict[str, Any]]


def _read_int4(layer: Any, kernel: Any) -> _Stored:
    """vLLM has given every format's words the same order of nibbles, but either orientation."""
    config, code = kernel.config, kernel.config.weight_type
    if str(code) != ("uint4" if config.zero_points else "uint4b8"):
        _schemes.leave(f"it is not measured for {code} weights.")
    if getattr(config, "has_g_idx", False) or config.act_type != layer.params_dtype:
        _schemes.leave("its inputs are reordered or quantised.")
    names = [kernel.w_q_name, kernel.w_s_name, *[kernel.w_zp_name] * config.zero_points]
    codes, *rest = (getattr(layer, name) for name in names)
    tensors = codes, *(x if x.output_dim == codes.output_dim else x.t() for x in rest)
    size, symmetric = config.group_size, not config.zero_points
    if codes.output_dim == 1:
        gptq = {"bits": 4, "group_size": size, "sym": symmetric, "checkpoint_format": "gptq_v2"}
        return names, dict(zip(("qweight", "scales", "qzeros"), tensors, strict=False)), gptq
    weights = {"num_bits": 4, "group_size": size, "symmetric": symmetric}
    stored = zip(("weight_packed", "weight_scale", "weight_zero_point"), tensors, strict=False)
    return names, dict(stored), {"config_groups": {"all": {"weights": weights}}}


def _read_mxfp4(layer: Any, _: Any) -> _Stored:
    tensors = {"weight": layer.weight, "weight_scale": layer.weight_scale}
    return list(tensors), tensors, {}


def _read_nvfp4(layer: Any, kernel: Any) -> _Stored:
    """By now the overall scale multiplies, whatever the checkpoint's did."""
    names, tensors, config = _read_mxfp4(layer, kernel)
    return names, tensors | {"weight_scale_2": layer.weight_global_scale}, config


_READERS: dict[str, Callable[[Any, Any], _Stored]] = {
    "MacheteLinearKernel": _read_int4,
    "MarlinLinearKernel": _read_int4,
    "HummingLinearKernel": _read_int4,
    "MarlinMxFp4LinearKernel": _read_mxfp4,
    "HummingMxFp4LinearKernel": _read_mxfp4,
    "MarlinNvFp4LinearKernel": _read_nvfp4,
    "HummingNvFp4LinearKernel": _read_nvfp4,
}


def _has_narrow_inputs(layer: Any, kernel: Any) -> bool:
    of_layer = (
        getattr(layer, x, None) for x in ("input_global_scale", "_humming_input_quant_config")
    )
    return any(
        x is not None for x in (*of_layer, getattr(kernel.config, "activation_quant_key", None))
    )


class Repacker:
    """Stands in for the kernel's `process_weights_after_loading`."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.stock = kernel, kernel.process_weights_after_loading
        self.outcome: str | Error = Error("its weights came packed for vLLM.", "unsupported")

    def __call__(self, layer: Any) -> None:
        try:
            self.outcome = self._take(layer)
        except Error as error:
            # Its frames would keep the tensors that vLLM is about to replace.
            self.outcome = error.with_traceback(None)
            self.stock(layer)

    def _take(self, layer: Any) -> str:
        if "Humming" in type(self.kernel).__name__ and _has_narrow_inputs(layer, self.kernel):
            _schemes.leave("Humming may quantise its inputs, and it is not measured beside that.")
        names, tensors, config = _READERS[type(self.kernel).__name__](layer, self.kernel)
        w = pack(tensors, config)
        packed = json.dumps([w.n, w.k, *w.packing])
        scheme = _schemes.Scheme(layer.params_dtype, weight_name=names[0], packed=packed)
        _schemes.compile_ahead(scheme, layer, w.data, w.k)
        for name in names:
            replace_parameter(layer, name, w.data if name == names[0] else w.data.new_empty(0))
        # vLLM's own kernel could no longer read them.
        self.kernel.apply_weights = scheme
        return f"{w.packing.code} with {w.packing.scale} scales for each {w.packing.group} inputs"

    def result(self) -> str:
        """As `_schemes.take` gives it."""
        if isinstance(self.outcome, Error):
            raise self.outcome
        return self.outcome


def offer(layer: Any) -> Repacker | None:
    """None unless the layer has a kernel for 4 bits. Comes before its weights are processed."""
    kernel: Any = getattr(_schemes.owner_of(layer), "kernel", None)
    if type(kernel).__name__ not in _READERS:
        return None
    if not isinstance(kernel.process_weights_after_loading, Repacker):
        kernel.process_weights_after_loading = Repacker(kernel)
    repacker: Repacker = kernel.process_weights_after_loading
    return repacker
