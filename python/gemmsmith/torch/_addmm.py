"""A linear layer that is recorded as PyTorch records its own.

It gives gradients the same strides, and saves the same tensors in the same order. A checkpoint
hands what a second run saved to the first run's node, and a mode may have left just one of the two
runs to PyTorch.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor

from gemmsmith.torch import _operators, _products
from gemmsmith.torch._tensors import as_matrix, has_even_rows


def _are_saved_tensors_hooked() -> bool:
    return _C._autograd._top_saved_tensors_default_hooks(False) is not None


def _is_by_columns(x: Tensor) -> bool:
    return x.stride() == (1, x.shape[0])


def _laid_out(x: Tensor | None, by_columns: bool) -> Tensor | None:
    if x is None or x.layout != torch.strided:
        return x
    return x.t().contiguous().t() if by_columns else x.contiguous()


class GemmsmithAddmm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        columns: Tensor,
        bias: Tensor | None,
        is_fused: bool,
        compute: Callable[[], Tensor],
    ) -> Tensor:
        wants_rows, wants_columns = ctx.needs_input_grad[:2]
        factors = rows if wants_columns else None, columns if wants_rows else None
        ctx.step = 1 if is_fused else -1
        ctx.save_for_backward(*factors[:: ctx.step])
        ctx.by_columns = _is_by_columns(rows), _is_by_columns(columns)
        ctx.set_materialize_grads(False)
        return compute()

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
        if dy is None:
            return (None,) * 5
        rows, columns = ctx.saved_tensors[:: ctx.step]
        wanted = ctx.needs_input_grad
        dx, dweight, dbias = _operators.linear_gradients(as_matrix(dy), rows, columns, wanted)
        dweight = _laid_out(dweight, not ctx.by_columns[1])
        dcolumns = None if dweight is None else dweight.t()
        return _laid_out(dx, ctx.by_columns[0]), dcolumns, dbias, None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool) -> Tensor | None:
    """None where PyTorch's node is another one."""
    is_packed = x.is_contiguous()
    if is_packed and weight.is_contiguous() and not _are_saved_tensors_hooked():
        # Nothing can tell the operator's node from PyTorch's here, and it needs no views.
        return _operators.linear(x, weight, bias, static_weights)
    is_fused = bias is not None and (x.dim() == 2 or (is_packed and bias.is_contiguous()))
    if not (is_fused or weight.requires_grad or has_even_rows(x)):
        # PyTorch takes this for a batch of products, and saves a batch of weights.
        return None
    rows = as_matrix(x)
    if not is_packed:
        # Flattening may have made the copy that the product needs.
        x = rows.view(x.shape)
    compute = functools.partial(_products.linear, x, weight, bias, static_weights)
    node: Any = GemmsmithAddmm
    y: Tensor = node.apply(rows, weight.T, bias, is_fused, compute)
    return y
