"""Patch convolutions on real tensors, below PyTorch's dispatcher."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import _C, Tensor

from gemmsmith import Context, Conv, ConvProblem, Error, up_to
from gemmsmith.torch import _shapes
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, Ration, give_way
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import are_alike, type_of

# For each layer. On a GPU, every size of a sample has kernels of its own.
_MOST_KERNELS = 128


def _may_be_channels_last(x: Tensor, weight: Tensor) -> bool:
    """For one dimension, where PyTorch packs x, but may still give a result that is not packed."""
    is_usual = [t.stride()[1:] == (t.shape[2], 1) for t in (x, weight)]
    return not is_usual[1] or (x.is_contiguous() and not is_usual[0])


def is_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> bool:
    """Whether PyTorch and gemmsmith both take these, and mean the same by them."""
    shape, of_weight = x.shape, weight.shape
    if not 3 <= len(shape) == len(of_weight) <= 5 or weight.numel() == 0:
        return False
    for axis in range(2, len(shape)):
        if shape[axis] < (1 if transposed else of_weight[axis]):
            return False
    inputs, outputs = (0, 1) if transposed else (1, 0)
    return (
        shape[1] == of_weight[inputs]
        and (bias is None or bias.shape == (of_weight[outputs],))
        and are_alike(x, weight, bias)
        and not (len(shape) == 3 and _may_be_channels_last(x, weight))
    )


def _geometry(weight: Tensor, transposed: bool) -> tuple[Any, ...]:
    """The arguments of `torch.convolution` from the stride to the groups."""
    rank = weight.dim() - 2
    return weight.shape[2:], (0,) * rank, (1,) * rank, transposed, (0,) * rank, 1


def _memory_format(x: Tensor, weight: Tensor, transposed: bool) -> torch.memory_format:
    """That of PyTorch's results. It depends on the back end that PyTorch would have picked."""
    if x.dim() == 3 or (x.stride(1) > x.stride(-1) and weight.stride(1) > weight.stride(-1)):
        return torch.contiguous_format
    ask: Any = _C
    backend = ask._select_conv_backend(x, weight, None, *_geometry(weight, transposed))
    order: torch.memory_format = ask._conv_determine_backend_memory_format(x, weight, backend)
    return order


def _format_of_dweight(x: Tensor, order: torch.memory_format) -> torch.memory_format:
    """cuDNN goes by the strides of x, which stay as they are if they suit both formats."""
    suits_both = x.is_cuda and x.stride(1) > x.stride(-1) and x.is_contiguous(memory_format=order)
    return torch.contiguous_format if suits_both else order


def _empty(x: Tensor, shape: Sequence[int], memory_format: torch.memory_format) -> Tensor:
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format)


def _result_shape(x: Tensor, weight: Tensor, transposed: bool) -> tuple[int, ...]:
    channels = 0 if transposed else 1
    if not 3 <= x.dim() == weight.dim() <= 5 or x.shape[1] != weight.shape[channels]:
        raise Error(
            f"x is {list(x.shape)} and weight is {list(weight.shape)}. They must have 3 to 5 "
            f"dimensions each, with x's channels in dimension {channels} of the weight."
        )
    pairs = zip(x.shape[2:], weight.shape[2:], strict=True)
    size = (_shapes.convolved(side, patch, transposed) for side, patch in pairs)
    return x.shape[0], weight.shape[1 - channels], *size


def fake_forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, static_weights: bool
) -> Tensor:
    return _empty(x, _result_shape(x, weight, transposed), _memory_format(x, weight, transposed))


def fake_backward(
    dy: Tensor, x: Tensor, weight: Tensor, transposed: bool, wanted: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    """An operator cannot return None, so a gradient that is not wanted is empty."""
    order = _memory_format(x, weight, transposed)
    return (
        _empty(x, x.shape, order) if wanted[0] else x.new_empty(0),
        _empty(x, weight.shape, _format_of_dweight(x, order)) if wanted[1] else x.new_empty(0),
        x.new_empty(dy.shape[1] if wanted[2] else 0),
    )


@remembered(4096)
def _answers(*facts: Any) -> list[Any]:
    return []


def _result(x: Tensor, weight: Tensor, transposed: bool) -> list[Any]:
    """Its shape and memory format, which take as long to find as a launch takes."""
    tensors = (device_of(x), x.dtype, x.shape, x.stride(), weight.shape, weight.stride())
    known = _answers(*tensors, transposed, _C._get_cudnn_enabled(), _C._get_mkldnn_enabled())
    if not known:
        known[:] = _result_shape(x, weight, transposed), _memory_format(x, weight, transposed)
    return known


@remembered(MOST_HANDLES)
def _ration(device: int, weight: torch.Size, transposed: bool) -> Ration:
    return Ration(_MOST_KERNELS)


@remembered(MOST_HANDLES)
def _compiled(
    device: int,
    most_samples: int,
    sample: torch.Size,
    weight: torch.Size,
    transposed: bool,
    channels_last: bool,
    weight_channels_last: bool,
    dtype: torch.dtype,
    tf32: bool,
    bias: bool,
    gradients: bool,
    static_weights: bool,
) -> Conv | None:
    problem = ConvProblem(
        batch=up_to(most_samples),
        in_channels=sample[0],
        out_channels=weight[1 if transposed else 0],
        size=tuple(sample[1:]),
        kernel=tuple(weight[2:]),
        transposed=transposed,
        channels_last=channels_last,
        weight_channels_last=weight_channels_last,
        type=type_of("x", dtype, tf32),
        bias=bias,
        gradients=gradients,
    )
    how = dataclasses.replace(options(device, static_weights), batch_invariant=False)
    ration = _ration(max(device, -1), weight, transposed)
    return ration.compiled(Context.compile_conv, device, problem, how)


def _allows_tf32() -> bool:
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


def _conv_for(
    x: Tensor,
    weight: Tensor,
    y: Tensor,
    transposed: bool,
    bias: bool,
    gradients: bool,
    static_weights: bool,
) -> Conv | None:
    """None where PyTorch must compute. No tensor may have gaps."""
    shape, of_weight = x.shape, weight.shape
    samples, ready_cut = shape[0], not transposed and shape[2:] == of_weight[2:]
    try:
        return _compiled(
            device_of(x),
            row_bound(samples) if ready_cut else 1 << max(samples - 1, 0).bit_length(),
            shape[1:],
            of_weight,
            transposed,
            not (x.is_contiguous() and y.is_contiguous()),
            not weight.is_contiguous(),
            x.dtype,
            x.dtype is torch.float32 and x.is_cuda and _allows_tf32(),
            bias,
            gradients,
            static_weights,
        )
    except Error as error:
        give_way(error)
        return None


def _packed(weight: Tensor, order: torch.memory_format) -> Tensor:
    return weight if weight.is_contiguous(memory_format=order) else weight.contiguous()


def forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, static_weights: bool
) -> Tensor:
    shape, order = _result(x, weight, transposed)
    y, samples = _empty(x, shape, order), x.contiguous(memory_format=order)
    packed = _packed(weight, order)
    static_weights = static_weights and packed is weight
    conv = _conv_for(samples, packed, y, transposed, bias is not None, False, static_weights)
    if not conv:
        return y.copy_(torch.convolution(x, weight, bias, *_geometry(weight, transposed)))
    tensors = (samples, packed, y, None if bias is None else bias.contiguous())
    launch(conv.forward, x.get_device(), conv.workspace_bytes, *tensors)
    return y


def stock_backward(
    dy: Tensor, x: Tensor, weight: Tensor, transposed: bool, wanted: Sequence[bool]
) -> tuple[Tensor | None, ...]:
    geometry = _geometry(weight, transposed)
    gradients = torch.ops.aten.convolution_backward(dy, x, weight, dy.shape[1:2], *geometry, wanted)
    return tuple(gradients)


def backward(
    dy: Tensor, x: Tensor, weight: Tensor, transposed: bool, wanted: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    _, order = _result(x, weight, transposed)
    samples, dy = x.contiguous(memory_format=order), dy.contiguous(memory_format=order)
    packed = _packed(weight, order)
    conv = _conv_for(samples, packed, dy, transposed, wanted[2], True, False)
    if not conv:
        gradients = fake_backward(dy, x, weight, transposed, wanted)
        theirs = stock_backward(dy, x, weight, transposed, wanted)
        for gradient, values, needed in zip(gradients, theirs, wanted, strict=True):
            if needed and values is not None:
                gradient.copy_(values)
        return gradients
    dx = _empty(x, x.shape, order) if wanted[0] else x.new_empty(0)
    like_weight = torch.contiguous_format if packed.is_contiguous() else order
    dweight = _empty(x, weight.shape, like_weight) if wanted[1] else x.new_empty(0)
    dbias = x.new_empty(dy.shape[1] if wanted[2] else 0)
    pairs = zip((dx, dweight, dbias), wanted, strict=True)
    tensors = (samples, packed, dy, *(out if needed else None for out, needed in pairs))
    launch(conv.backward, x.get_device(), conv.workspace_bytes, *tensors)
    if wanted[1]:
        dweight = dweight.to(memory_format=_format_of_dweight(x, order))
    return dx, dweight, dbias
