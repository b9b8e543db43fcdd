"""Products and quantisers on real tensors, below PyTorch's dispatcher.

These only pick a compiled problem: the extension checks each tensor against it.
"""

import math
import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gemmsmith import Error, Gemm, Layout, NamedOperand, Problem, Quantizer, QuantizerProblem, up_to
from gemmsmith._records import PACKED, Granularity, Scaling, Type
from gemmsmith.torch import _devices
from gemmsmith.torch._devices import (
    context,
    launch,
    once,
    options,
    remembered,
    row_bound,
    type_of,
)

_BLOCK = 128
_TRANSPOSED = Layout(transposed=True)
_UNSCALED: tuple[Scaling, Layout, Layout] = ("none", PACKED, PACKED)
_GATED = re.compile(r"\b(gate|up)\b")


def _blocks(size: int) -> int:
    return (size + _BLOCK - 1) // _BLOCK


def _as_it_lies(x: Tensor) -> tuple[Tensor, Layout]:
    """A matrix or a stack of them, copied only if no layout describes it."""
    if x.is_contiguous():
        return x, PACKED
    *outer, row_stride, column_stride = x.stride()
    rows, columns = x.shape[-2:]
    for transposed, lines, stride, length, step in (
        (False, rows, row_stride, columns, column_stride),
        (True, columns, column_stride, rows, row_stride),
    ):
        if lines == 1:
            stride = length
        if (step == 1 or length == 1) and stride >= length:
            apart = outer[0] if outer and len(x) > 1 and outer[0] != lines * stride else None
            return x, Layout(transposed, 0 if stride == length else stride, apart)
    return x.contiguous(), PACKED


def _factor_type(name: str, dtype: torch.dtype, tf32: bool) -> Type:
    return "tf32" if tf32 else type_of(name, dtype)


def _allows_tf32(a: Tensor) -> bool:
    return (
        a.dtype is torch.float32
        and a.is_cuda
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
    )


def result_type(a: Tensor, scaled: bool) -> torch.dtype:
    if a.dtype.itemsize > 1:
        return a.dtype
    return torch.int32 if a.dtype is torch.int8 and not scaled else torch.bfloat16


def result_width(n: int, epilogue: str) -> int:
    return n // 2 if epilogue and _GATED.search(epilogue) else n


@remembered
def _scaling(of_a: torch.Size, of_b: torch.Size, a: torch.Size, b: torch.Size) -> Scaling:
    """From the shapes of the scales. B has K last, but its scales have N last."""
    rows, (*experts, n, k) = a[:-1], b
    row_a = of_a == (*rows, 1) or of_a == rows
    row_b = of_b == (*experts, 1, n) or of_b == (*experts, n)
    # One row's scale is also the whole tensor's. A layer must keep its mode at every M.
    if row_a and row_b:
        return "row"
    whole_a, whole_b = of_a.numel() == 1, of_b.numel() == math.prod(experts)
    if whole_a and (whole_b or row_b):
        return "tensor" if whole_b else "tensor_row"
    if row_a and whole_b:
        return "row_tensor"
    if of_a == (*rows, _blocks(k)) and of_b == (*experts, _blocks(k), _blocks(n)):
        return "block"
    if of_a == (*rows, _blocks(k)) and of_b == (*experts, _blocks(k), n):
        return "block_1x128"
    raise Error(
        f"scale_a is {list(of_a)} and scale_b is {list(of_b)}. Use one element, or "
        f"{[*rows, 1]} and {[*experts, 1, n]} for rows, or {[*rows, _blocks(k)]} and "
        f"{[*experts, _blocks(k), _blocks(n)]} for blocks."
    )


@once
def _layer(
    device: int,
    most_rows: int,
    b_shape: torch.Size,
    b_layout: Layout,
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype, torch.dtype | None],
    tf32: bool,
    static_weights: bool,
    scales: tuple[Scaling, Layout, Layout],
    fast_accum: bool,
    epilogue: str,
    operands: tuple[tuple[str, torch.dtype], ...],
    interleaved: bool,
) -> Gemm:
    *experts, n, k = b_shape
    a, b, d, bias = dtypes
    problem = Problem(
        m=up_to(most_rows),
        n=n,
        k=k,
        a=_factor_type("a", a, tf32),
        b=_factor_type("b", b, tf32 and b is a),
        d=type_of("out_dtype", d),
        bias=None if bias is None else type_of("bias", bias),
        scaling=scales[0],
        fast_accum=fast_accum,
        epilogue=epilogue,
        operands=tuple(NamedOperand(name, type_of(name, dtype)) for name, dtype in operands),
        gating="interleaved" if interleaved else "none",
        form="experts" if experts else "dense",
        batch=experts[0] if experts else 1,
        b_layout=b_layout,
        scale_a_layout=scales[1],
        scale_b_layout=scales[2],
    )
    return context(device).compile(problem, options(device, static_weights))


def multiply(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    static_weights: bool,
    epilogue: str = "",
    names: str = "",
    operands: Sequence[Tensor] = (),
    interleaved: bool = False,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    fast_accum: bool = False,
    ends: Tensor | None = None,
) -> Tensor:
    """a [..., k] by b [n, k], or by b [experts, n, k] with `ends`. Spaces separate `names`."""
    shape, b_shape = a.shape, b.shape
    if not shape or len(b_shape) != (2 if ends is None else 3) or shape[-1] != b_shape[-1]:
        raise Error(
            f"The input is {list(shape)}, and the weight, with K last, is {list(b_shape)}. They "
            f"must be [..., k] and {'[n, k]' if ends is None else '[experts, n, k]'}."
        )
    *rows, _ = shape
    device = a.get_device()
    weight, b_layout = _as_it_lies(b)

    scales = _UNSCALED
    if scale_a is not None and scale_b is not None:
        scaling = _scaling(scale_a.shape, scale_b.shape, shape, b_shape)
        a_order = b_order = PACKED
        if scaling in ("block", "block_1x128"):
            scale_b, b_order = _as_it_lies(scale_b.mT)
            # A gap between A's scales would change with M, and so need a problem for each M.
            if not scale_a.is_contiguous() and len(shape) == 2 and scale_a.T.is_contiguous():
                a_order = _TRANSPOSED
        else:
            scale_b = scale_b.contiguous()
        if a_order is PACKED:
            scale_a = scale_a.contiguous()
        scales = (scaling, a_order, b_order)

    named = None
    kinds: tuple[tuple[str, torch.dtype], ...] = ()
    if operands:
        named = {name: x.contiguous() for name, x in zip(names.split(), operands, strict=True)}
        kinds = tuple((name, x.dtype) for name, x in named.items())
    if bias is not None:
        bias = bias.contiguous()
    dtype = out_dtype or result_type(a, scale_a is not None)
    gemm = _layer(
        device,
        row_bound(math.prod(rows)),
        b_shape,
        b_layout,
        (a.dtype, b.dtype, dtype, None if bias is None else bias.dtype),
        _allows_tf32(a),
        static_weights and weight is b,
        scales,
        fast_accum,
        epilogue,
        kinds,
        interleaved,
    )
    d = a.new_empty(*rows, result_width(b_shape[-2], epilogue), dtype=dtype)
    tables = {} if named is None and ends is None else {"operands": named, "ends": ends}
    tensors = (a.contiguous(), weight, d, scale_a, scale_b, bias)
    launch(gemm.launch, device, gemm.workspace_bytes, *tensors, **tables)
    return d


@remembered
def _shortcut(
    device: int,
    shape: torch.Size,
    b_shape: torch.Size,
    dtype: torch.dtype,
    b_dtype: torch.dtype,
    bias: torch.dtype | None,
    tf32: bool,
    static_weights: bool,
) -> tuple[Callable[..., None], tuple[int, ...]] | None:
    """The launch for packed tensors, and the shape of its result, if it needs nothing else."""
    if len(shape) < 2 or len(b_shape) != 2 or shape[-1] != b_shape[1] or dtype.itemsize == 1:
        return None
    rows, dtypes = shape[:-1], (dtype, b_dtype, dtype, bias)
    plain = (_UNSCALED, False, "", (), False)
    bound = row_bound(rows.numel())
    gemm = _layer(device, bound, b_shape, PACKED, dtypes, tf32, static_weights, *plain)
    simple = _devices.LENDS_DIRECTLY and not gemm.workspace_bytes
    return (gemm.launch, (*rows, b_shape[0])) if simple else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool) -> Tensor:
    """`multiply`, with half the host's work for the call that a model makes most."""
    device, dtype = x.get_device(), x.dtype
    if (
        x.is_contiguous()
        and weight.is_contiguous()
        and (bias is None or bias.is_contiguous())
        and (device < 0 or device == torch._C._cuda_getDevice())
    ):
        shortcut = _shortcut(
            device,
            x.shape,
            weight.shape,
            dtype,
            weight.dtype,
            None if bias is None else bias.dtype,
            dtype is torch.float32 and _allows_tf32(x),
            static_weights,
        )
        if shortcut:
            launch_packed, shape = shortcut
            y = x.new_empty(*shape)
            launch_packed(x, weight, y, None, None, bias)
            return y
    return multiply(x, weight, bias, static_weights)


@once
def _batch(
    device: int,
    sizes: tuple[int, int, int, int],
    layouts: tuple[Layout, Layout],
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype],
    tf32: bool,
) -> Gemm:
    batch, m, n, k = sizes
    a, b, d = dtypes
    problem = Problem(
        m=m,
        n=n,
        k=k,
        a=_factor_type("a", a, tf32),
        b=_factor_type("b", b, tf32 and b is a),
        d=type_of("d", d),
        # A small batch has its K compiled in. A weight's gradient, whose K counts tokens, must not.
        form="dense" if batch == 1 else "strided",
        batch=batch,
        a_layout=layouts[0],
        b_layout=layouts[1],
    )
    return context(device).compile(problem, options(device))


def bmm(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() != 3 or b.dim() != 3 or (len(a), a.shape[2]) != b.shape[:2]:
        raise Error(
            f"a is {list(a.shape)} and b is {list(b.shape)}. They must be [batch, m, k] and "
            "[batch, k, n]."
        )
    (batch, m, k), n, device = a.shape, b.shape[2], a.get_device()
    a, a_layout = _as_it_lies(a)
    b, b_layout = _as_it_lies(b.mT)
    d = a.new_empty(batch, m, n, dtype=result_type(a, False))
    dtypes = (a.dtype, b.dtype, d.dtype)
    gemm = _batch(device, (batch, m, n, k), (a_layout, b_layout), dtypes, _allows_tf32(a))
    launch(gemm.launch, device, gemm.workspace_bytes, a, b, d)
    return d


def scale_shape(x: Tensor, granularity: str) -> tuple[int, ...]:
    if x.dim() == 0 or (granularity == "block_128x128" and x.dim() != 2):
        raise Error(f"x is {list(x.shape)}. It must be [..., k], and [m, k] for block_128x128.")
    *rows, k = x.shape
    if granularity == "block_128x128":
        return _blocks(rows[0]), _blocks(k)
    return () if granularity == "tensor" else (*rows, 1 if granularity == "row" else _blocks(k))


@once
def _quantizer(
    device: int,
    most_rows: int,
    k: int,
    x: torch.dtype,
    q: torch.dtype,
    granularity: Granularity,
    given_scale: bool,
) -> Quantizer:
    problem = QuantizerProblem(
        m=up_to(most_rows),
        k=k,
        x=type_of("x", x),
        q=type_of("dtype", q),
        granularity=granularity,
        given_scale=given_scale,
    )
    return context(device).compile_quantizer(problem, options(device))


def _quantize_into(
    x: Tensor, scale: Tensor, dtype: torch.dtype, granularity: Granularity, given_scale: bool
) -> Tensor:
    shape, device = x.shape, x.get_device()
    bound = row_bound(shape[:-1].numel())
    quantizer = _quantizer(device, bound, shape[-1], x.dtype, dtype, granularity, given_scale)
    q = x.new_empty(*shape, dtype=dtype)
    launch(quantizer.launch, device, quantizer.workspace_bytes, x.contiguous(), q, scale)
    return q


def quantize(x: Tensor, granularity: Granularity, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    # With no elements, nothing writes the scales.
    allocate = x.new_empty if x.numel() else x.new_ones
    scale = allocate(scale_shape(x, granularity), dtype=torch.float32)
    return _quantize_into(x, scale, dtype, granularity, False), scale


def quantize_with(x: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    scale_shape(x, "tensor")
    return _quantize_into(x, scale, dtype, "tensor", True)
