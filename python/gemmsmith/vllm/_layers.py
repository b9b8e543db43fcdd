"""vLLM's layers, with two moments added: when one's weights are ready, and when all are.

The classes keep vLLM's names, since checkpoints and vLLM's loaders select layers by them.
"""

import functools
from collections.abc import Callable
from typing import Any

from vllm.model_executor.custom_op import PluggableLayer, op_registry_oot
from vllm.model_executor.layers import linear, vocab_parallel_embedding

from gemmsmith import Error
from gemmsmith.vllm import _packing, _schemes, _server
from gemmsmith.vllm._report import Report


class _AfterLoading:
    """A quantisation method's `process_weights_after_loading`, followed by our choice."""

    def __init__(self, stock: Callable[[Any], None], report: Report) -> None:
        functools.update_wrapper(self, stock)
        self.stock, self.report = stock, report

    def __call__(self, layer: Any) -> None:
        repacker = _packing.offer(layer)
        self.stock(layer)
        try:
            self.report.taken(layer, repacker.result() if repacker else _schemes.take(layer))
        except Error as error:
            if error.status == "cache_miss":
                raise
            self.report.left(layer, str(error))


class _Offered(PluggableLayer):
    _report: Report | None = None

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._report, method = _server.join(), self.quant_method
        stock = method.process_weights_after_loading
        # Layers may share a method.
        if self._report and not isinstance(stock, _AfterLoading):
            method.process_weights_after_loading = _AfterLoading(stock, self._report)

    def train(self, mode: bool = True) -> Any:
        """A loader ends with `model.eval()`, which comes here."""
        if self._report:
            self._report.log()
        return super().train(mode)


class ReplicatedLinear(_Offered, linear.ReplicatedLinear): ...


class ColumnParallelLinear(_Offered, linear.ColumnParallelLinear): ...


class MergedColumnParallelLinear(_Offered, linear.MergedColumnParallelLinear): ...


class QKVParallelLinear(_Offered, linear.QKVParallelLinear): ...


class RowParallelLinear(_Offered, linear.RowParallelLinear): ...


class ParallelLMHead(_Offered, vocab_parallel_embedding.ParallelLMHead): ...


class VocabParallelEmbedding(_Offered, vocab_parallel_embedding.VocabParallelEmbedding):
    """A model with tied weights may use this as its head."""


def register() -> None:
    for layer in _Offered.__subclasses__():
        # Another plugin may have come first.
        if layer.__name__ not in op_registry_oot:
            PluggableLayer.register_oot(layer, name=layer.__name__)
