"""Enters gemmsmith in the yardstick, through the C ABI and as a server would use it.

`prepare(case, inputs)` returns a function that launches on PyTorch's current stream and returns
its outputs. GEMMSMITH_BENCH_DEPENDENT_LAUNCH=0 turns dependent launch off.
"""

import functools
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# The yardstick loads this file by its path, so its neighbours are not importable yet.
sys.path.append(str(Path(__file__).resolve().parent))
import gemmsmith_ctypes as gs

Launch = Callable[[], torch.Tensor | tuple[torch.Tensor, ...]]

MAX_M = 16384
TYPES = {
    "bf16": gs.Type.BF16,
    "fp16": gs.Type.F16,
    "e4m3": gs.Type.E4M3,
    "int8": gs.Type.INT8,
    "tf32": gs.Type.TF32,
}
# What gemmsmith gives by default for each of them.
OUTPUTS = {
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "e4m3": torch.bfloat16,
    "int8": torch.int32,
}


def serving_range(rows: int) -> gs.Range:
    return gs.up_to(max(MAX_M, 1 << (rows - 1).bit_length()))


def describe_dense(case: Any) -> tuple[dict[str, object], tuple[int, ...]]:
    scaling = gs.Scaling[case.scaling.upper()]
    fields = {"m": serving_range(case.m), "scaling": scaling, "fast_accum": case.fast}
    return fields, (case.m, case.n)


def describe_grouped(case: Any) -> tuple[dict[str, object], tuple[int, ...]]:
    fields = {
        "m": serving_range(case.rows),
        "scaling": gs.Scaling[case.scaling.upper()],
        "form": gs.Form.EXPERTS,
        "batch": gs.exactly(case.groups),
    }
    return fields, (case.rows, case.n)


def describe_batched(case: Any) -> tuple[dict[str, object], tuple[int, ...]]:
    fields = {"m": gs.exactly(case.m), "form": gs.Form.STRIDED, "batch": gs.exactly(case.batch)}
    if case.cross:
        side = math.isqrt(case.batch)
        fields |= {
            "batch": gs.exactly(side),
            "inner_batch": side,
            "a_layout": gs.Layout(inner_stride=0),
            "b_layout": gs.Layout(batch_stride=0),
        }
    return fields, (case.batch, case.m, case.n)


# For each kind of case: the fields of its problem, and the shape of its output.
DESCRIBE = {"Dense": describe_dense, "Grouped": describe_grouped, "Batched": describe_batched}


@functools.cache
def context() -> gs.Context:
    return gs.Context(os.environ.get("GEMMSMITH_BENCH_TARGET", "sm_90a"))


def options(static_weights: bool) -> gs.Options:
    dependent = os.environ.get("GEMMSMITH_BENCH_DEPENDENT_LAUNCH") != "0"
    return gs.Options(static_weights=static_weights, dependent_launch=dependent)


@functools.cache
def compiled(problem: bytes, static_weights: bool) -> gs.Gemm:
    """Cases that differ only in M share a gemm. It lives on, since graphs hold its launches."""
    return context().compile(gs.Problem.from_buffer_copy(problem), options(static_weights))


@functools.cache
def compiled_conv(problem: bytes, static_weights: bool) -> gs.Conv:
    return context().compile_conv(gs.ConvProblem.from_buffer_copy(problem), options(static_weights))


def addresses(tensors: dict[str, torch.Tensor], names: str) -> dict[str, int]:
    return {name: tensors[name].data_ptr() for name in names.split()}


def prepare_conv(case: Any, inputs: Any) -> Launch:
    batch, channels, *size = case.x
    problem = gs.ConvProblem(
        batch=gs.up_to(batch),
        in_channels=channels,
        out_channels=case.out_channels,
        dims=len(size),
        x_size=tuple(size),
        kernel=case.kernel,
        type=TYPES[case.dtype],
        gradients=case.train,
    )
    conv = compiled_conv(bytes(problem), not case.train)

    x, weight = inputs.x, inputs.w
    grid = (side // patch for side, patch in zip(size, case.kernel, strict=True))
    tensors = {
        "x": x,
        "weight": weight,
        "y": x.new_empty((batch, case.out_channels, *grid)),
        "workspace": x.new_empty(conv.workspace_bytes, dtype=torch.uint8),
    }
    args = gs.ConvArgs(batch=batch, **addresses(tensors, "x weight y workspace"))

    def infer() -> torch.Tensor:
        conv.forward(args, torch.cuda.current_stream().cuda_stream)
        return tensors["y"]

    if not case.train:
        return infer

    tensors |= {"dy": inputs.dy, "dx": torch.empty_like(x), "dweight": torch.empty_like(weight)}
    gradients = gs.ConvGradientArgs(
        batch=batch, **addresses(tensors, "x weight dy dx dweight workspace")
    )

    def train() -> tuple[torch.Tensor, ...]:
        y = infer()
        conv.backward(gradients, torch.cuda.current_stream().cuda_stream)
        return y, tensors["dx"], tensors["dweight"]

    return train


def prepare(case: Any, inputs: Any) -> Launch:
    kind = type(case).__name__
    if kind == "Patch":
        return prepare_conv(case, inputs)
    if kind not in DESCRIBE:
        raise NotImplementedError(f"gemmsmith does not compute {kind} cases")
    fields, shape = DESCRIBE[kind](case)
    problem = gs.Problem(n=case.n, k=case.k, a=TYPES[case.dtype], **fields)
    gemm = compiled(bytes(problem), kind != "Batched")

    # The yardstick's inputs have the names of our arguments.
    tensors = {name: x for name, x in vars(inputs).items() if x is not None}
    tensors["d"] = inputs.a.new_empty(shape, dtype=OUTPUTS[case.dtype])
    if gemm.workspace_bytes:
        tensors["workspace"] = inputs.a.new_empty(gemm.workspace_bytes, dtype=torch.uint8)
    args = gs.Args(m=shape[-2], **{name: x.data_ptr() for name, x in tensors.items()})

    def launch() -> torch.Tensor:
        gemm.launch(args, torch.cuda.current_stream().cuda_stream)
        return tensors["d"]

    return launch
