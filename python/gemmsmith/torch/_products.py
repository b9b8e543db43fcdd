"""The products of layers on real tensors, below PyTorch's dispatcher.

These only pick a compiled problem: the extension checks each tensor against it.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gemmsmith import Context, Error, Gemm, Layout, NamedOperand, Packing, Problem, tensors, up_to
from gemmsmith._records import PACKED, Granularity
from gemmsmith.torch import _devices, _results, _scales, _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled, give_way, readiest
from gemmsmith.torch._scales import UNSCALED, Readings
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import (
    DTYPES,
    FLOATS,
    are_alike,
    as_it_lies,
    as_matrix,
    layout_of_rows,
    type_of,
)

_scale_shape = remembered(4096)(_shapes.scales)


def allows_tf32(a: Tensor) -> bool:
    return (
        a.dtype is torch.float32
        and a.is_cuda
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
    )


@remembered(MOST_HANDLES)
def _layer(
    device: int,
    most_rows: int,
    b_shape: torch.Size,
    b_layout: Layout,
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype | None, torch.dtype | None],
    tf32: bool,
    static_weights: bool,
    scales: Readings = UNSCALED,
    fast_accum: bool = False,
    epilogue: str = "",
    operands: tuple[tuple[str, torch.dtype], ...] = (),
    interleaved: bool = False,
    d_scaling: Granularity = "none",
    d_layout: Layout = PACKED,
    packing: Packing | None = None,
) -> tuple[Gemm, torch.dtype, int]:
    """With the type and the width of its result."""
    *experts, n, k = b_shape
    a, b, d, bias = dtypes
    problem = Problem(
        m=up_to(most_rows),
        n=n,
        k=k,
        a=type_of("a", a, tf32),
        b=type_of("b", b, tf32),
        d=None if d is None else type_of("out_dtype", d),
        packing=packing,
        bias=None if bias is None else type_of("bias", bias),
        fast_accum=fast_accum,
        epilogue=epilogue,
        operands=tuple(NamedOperand(name, type_of(name, dtype)) for name, dtype in operands),
        gating="interleaved" if interleaved else "none",
        d_scaling=d_scaling,
        form="experts" if experts else "dense",
        batch=experts[0] if experts else 1,
        b_layout=b_layout,
        d_layout=d_layout,
    )
    how = options(device, static_weights)
    problem = readiest(device, scales.applied_to(problem), how)
    result = tensors(problem)["d"]
    return compiled(Context.compile, device, problem, how), DTYPES[result.type], result.shape[-1]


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
    scaling: str = "none",
    out_dtype: torch.dtype | None = None,
    fast_accum: bool = False,
    scale_d: Tensor | None = None,
    d_scaling: Granularity = "none",
    ends: Tensor | None = None,
    out: Tensor | None = None,
    packed: tuple[Packing, int, int] | None = None,
) -> tuple[Tensor, Tensor | None]:
    """a [..., k] by b [n, k], or by b [experts, n, k] with `ends`. Spaces separate `names`.

    If b is `packed`, that gives its format, n and k.
    Returns the result, and its scales if it computed any.
    """
    shape, b_shape = a.shape, torch.Size((*b.shape[:-1], *packed[1:])) if packed else b.shape
    if not shape or len(b_shape) != (2 if ends is None else 3) or shape[-1] != b_shape[-1]:
        raise Error(
            f"The input is {list(shape)}, and the weight, with K last, is {list(b_shape)}. They "
            f"must be [..., k] and {'[n, k]' if ends is None else '[experts, n, k]'}."
        )
    *rows, _ = shape
    device = device_of(a)
    weight, b_layout = (b.contiguous(), PACKED) if packed else as_it_lies(b)

    scales = UNSCALED
    if packed:
        scale_a, scales = _scales.read_for_packed(scaling, scale_a, scale_b, shape)
    elif scaling != "none" or scale_a is not None or scale_b is not None:
        scale_a, scale_b, scales = _scales.read(scaling, scale_a, scale_b, shape, b_shape)
    if (scale_d is not None) != (d_scaling == "tensor"):
        raise Error(
            f"The result's scale is {'missing' if scale_d is None else 'given'}, and its scaling "
            f'is "{d_scaling}". Pass a scale with "tensor", and only then.'
        )

    d, d_layout = (None, PACKED) if out is None else _results.place(out, layout_of_rows(out))

    named = None
    kinds: tuple[tuple[str, torch.dtype], ...] = ()
    if operands:
        named = {name: x.contiguous() for name, x in zip(names.split(), operands, strict=True)}
        kinds = tuple((name, x.dtype) for name, x in named.items())
    if bias is not None:
        bias = bias.contiguous()
    gemm, dtype, width = _layer(
        device,
        row_bound(math.prod(rows)),
        b_shape,
        b_layout,
        (a.dtype, b.dtype, out_dtype, None if bias is None else bias.dtype),
        allows_tf32(a),
        static_weights and weight is b,
        scales,
        fast_accum,
        epilogue,
        kinds,
        interleaved,
        d_scaling,
        d_layout,
        packed[0] if packed else None,
    )

    # No expert writes the rows past the last end, and a GPU's host cannot know which they are.
    allocate = a.new_empty if ends is None or device < 0 else a.new_zeros
    if d is None:
        d = allocate(*rows, width, dtype=dtype)
    else:
        _results.check(d, (*rows, width), dtype, a)
    computed = None
    if d_scaling == "block_1x128":
        scale_d = computed = allocate(*_scale_shape(d.shape, d_scaling), dtype=torch.float32)

    given = (a.contiguous(), weight, d, scale_a, scale_b, bias)
    if named is None and ends is None and scale_d is None:
        launch(gemm.launch, device, gemm.workspace_bytes, *given)
    else:
        rest = {"operands": named, "ends": ends, "scale_d": scale_d}
        launch(gemm.launch, device, gemm.workspace_bytes, *given, **rest)

    if ends is not None and device < 0:
        _clear_unused_rows(ends, d if out is None else None, computed)
    return d if out is None else _results.finish(out, d), computed


def _clear_unused_rows(ends: Tensor, *results: Tensor | None) -> None:
    used = max([0, *ends.flatten().tolist()])
    for x in results:
        if x is not None:
            as_matrix(x)[used:].zero_()


def _shapes_fit(x: torch.Size, weight: torch.Size, bias: torch.Size | None) -> bool:
    if len(x) == 0 or len(weight) != 2 or x[-1] != weight[1]:
        return False
    return bias is None or bias == weight[:1]


def is_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether PyTorch and gemmsmith both take these, and mean the same by them."""
    of_bias = None if bias is None else bias.shape
    return are_alike(x, weight, bias) and _shapes_fit(x.shape, weight.shape, of_bias)


@remembered(4096)
def _shortcut(
    device: int,
    shape: torch.Size,
    b_shape: torch.Size,
    bias_shape: torch.Size | None,
    dtype: torch.dtype,
    tf32: bool,
    static_weights: bool,
) -> tuple[Callable[..., None], tuple[int, ...]] | None:
    """The launch for packed tensors, and the shape of its result, if it needs nothing else."""
    if dtype not in FLOATS or not _shapes_fit(shape, b_shape, bias_shape):
        return None
    rows, dtypes = shape[:-1], (dtype, dtype, None, None if bias_shape is None else dtype)
    bound = row_bound(rows.numel())
    gemm, _, width = _layer(device, bound, b_shape, PACKED, dtypes, tf32, static_weights)
    simple = _devices.LENDS_DIRECTLY and not gemm.workspace_bytes
    return (gemm.launch, (*rows, width)) if simple else None


def packed_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool
) -> Tensor | None:
    """The call that a model makes most, with half the host's work. None for any other."""
    device, dtype = device_of(x), x.dtype
    if not (
        x.is_contiguous()
        and weight.is_contiguous()
        and weight.dtype is dtype
        and (bias is None or (bias.dtype is dtype and bias.is_contiguous()))
        and (device < 0 or (x.is_cuda and device == torch._C._cuda_getDevice()))
    ):
        return None
    bias_shape = None if bias is None else bias.shape
    tf32 = device >= 0 and dtype is torch.float32 and allows_tf32(x)
    try:
        shortcut = _shortcut(device, x.shape, weight.shape, bias_shape, dtype, tf32, static_weights)
        if not shortcut:
            return None
        launch_packed, shape = shortcut
        y = x.new_empty(*shape)
        launch_packed(x, weight, y, None, None, bias)
    except Error as error:
        if error.status == "cache_miss":
            raise
        return None
    return y


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, static_weights: bool) -> Tensor:
    y = packed_linear(x, weight, bias, static_weights)
    if y is not None:
        return y
    try:
        return multiply(x, weight, bias, static_weights)[0]
    except Error as error:
        if not is_linear(x, weight, bias):
            raise
        give_way(error)
    return torch.nn.functional.linear(x, weight, bias)
