"""Patch convolutions on real tensors, below PyTorch's dispatcher."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor

from gemmsmith import Conv, ConvProblem, Error, up_to
from gemmsmith.torch._devices import context, launch, once, options, row_bound, type_of

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _memory_format(x: Tensor) -> torch.memory_format:
    """That of y and of x's gradient. Under torch.compile it must be known from x alone."""
    last = None if x.is_contiguous() else _CHANNELS_LAST.get(x.dim())
    if last is not None and x.is_contiguous(memory_format=last):
        return last
    return torch.contiguous_format


def _empty(x: Tensor, shape: Sequence[int], memory_format: torch.memory_format) -> Tensor:
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format)


def new_result(x: Tensor, weight: Tensor, transposed: bool) -> Tensor:
    channels = 0 if transposed else 1
    if not 3 <= x.dim() == weight.dim() <= 5 or x.shape[1] != weight.shape[channels]:
        raise Error(
            f"x is {list(x.shape)} and weight is {list(weight.shape)}. They must have 3 to 5 "
            f"dimensions each, with x's channels in dimension {channels} of the weight."
        )
    pairs = zip(x.shape[2:], weight.shape[2:], strict=True)
    size = (side * patch if transposed else side // max(patch, 1) for side, patch in pairs)
    return _empty(x, (x.shape[0], weight.shape[1 - channels], *size), _memory_format(x))


def new_gradients(
    dy: Tensor, x: Tensor, weight: Tensor, transposed: bool, wanted: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    """An operator cannot return None, so a gradient that is not wanted is empty."""
    return (
        _empty(x, x.shape, _memory_format(x)) if wanted[0] else x.new_empty(0),
        x.new_empty(weight.shape if wanted[1] else (0,)),
        x.new_empty(dy.shape[1] if wanted[2] else 0),
    )


@once
def _compiled(
    device: int,
    most_samples: int,
    sample: torch.Size,
    weight: torch.Size,
    transposed: bool,
    channels_last: bool,
    dtype: torch.dtype,
    tf32: bool,
    bias: bool,
    gradients: bool,
    static_weights: bool,
) -> Conv:
    problem = ConvProblem(
        batch=up_to(most_samples),
        in_channels=sample[0],
        out_channels=weight[1 if transposed else 0],
        size=tuple(sample[1:]),
        kernel=tuple(weight[2:]),
        transposed=transposed,
        channels_last=channels_last,
        type="tf32" if tf32 else type_of("x", dtype),
        bias=bias,
        gradients=gradients,
    )
    how = dataclasses.replace(options(device, static_weights), batch_invariant=False)
    return context(device).compile_conv(problem, how)


def _allows_tf32() -> bool:
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


def _conv_for(
    x: Tensor, weight: Tensor, transposed: bool, bias: bool, gradients: bool, static_weights: bool
) -> Conv:
    samples = len(x)
    ready_cut = not transposed and x.shape[2:] == weight.shape[2:]
    return _compiled(
        x.get_device(),
        row_bound(samples) if ready_cut else 1 << max(samples - 1, 0).bit_length(),
        x.shape[1:],
        weight.shape,
        transposed,
        not x.is_contiguous(),
        x.dtype,
        x.dtype is torch.float32 and x.is_cuda and _allows_tf32(),
        bias,
        gradients,
        static_weights,
    )


def forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, static_weights: bool
) -> Tensor:
    y = new_result(x, weight, transposed)
    x = x.contiguous(memory_format=_memory_format(x))
    static_weights = static_weights and weight.is_contiguous()
    conv = _conv_for(x, weight, transposed, bias is not None, False, static_weights)
    tensors = (x, weight.contiguous(), y, None if bias is None else bias.contiguous())
    launch(conv.forward, x.get_device(), conv.workspace_bytes, *tensors)
    return y


def backward(
    dy: Tensor, x: Tensor, weight: Tensor, transposed: bool, wanted: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    gradients = new_gradients(dy, x, weight, transposed, wanted)
    order = _memory_format(x)
    x, dy = x.contiguous(memory_format=order), dy.contiguous(memory_format=order)
    conv = _conv_for(x, weight, transposed, wanted[2], True, False)
    outputs = (out if needed else None for out, needed in zip(gradients, wanted, strict=True))
    launch(
        conv.backward, x.get_device(), conv.workspace_bytes, x, weight.contiguous(), dy, *outputs
    )
    return gradients
