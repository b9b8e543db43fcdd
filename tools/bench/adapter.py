"""Enters gemmsmith in the yardstick, through the C ABI and as a server would use it.

`prepare(case, inputs)` returns a function that launches on PyTorch's current stream and returns
its outputs. GEMMSMITH_BENCH_DEPENDENT_LAUNCH=0 makes it do without dependent launch by default.
"""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import torch

# A driver may load this file by its path, and then its neighbours are not importable yet.
sys.path.append(str(Path(__file__).resolve().parent))
import gemmsmith_ctypes as gs

Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
Launch = Callable[[], Result]

MAX_M = 16384
DEPENDENT_LAUNCH = os.environ.get("GEMMSMITH_BENCH_DEPENDENT_LAUNCH") != "0"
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


@functools.cache
def compiled(
    problem: bytes, static_weights: bool, dependent_launch: bool = DEPENDENT_LAUNCH
) -> gs.Gemm:
    """Cases that differ only in M share a gemm. It lives on, since graphs hold its launches."""
    options = gs.Options(static_weights=static_weights, dependent_launch=dependent_launch)
    return context().compile(gs.Problem.from_buffer_copy(problem), options)


def gemm_for(case: Any, dependent_launch: bool = DEPENDENT_LAUNCH, **changes: object) -> gs.Gemm:
    kind = type(case).__name__
    if kind not in DESCRIBE:
        raise NotImplementedError(f"gemmsmith does not compute {kind} cases")
    fields, _ = DESCRIBE[kind](case)
    problem = gs.Problem(n=case.n, k=case.k, a=TYPES[case.dtype], **(fields | changes))
    return compiled(bytes(problem), kind != "Batched", dependent_launch)


@functools.cache
def conv_for(case: Any, dependent_launch: bool) -> gs.Conv:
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
    options = gs.Options(static_weights=not case.train, dependent_launch=dependent_launch)
    return context().compile_conv(problem, options)


def compile_ahead(case: Any, dependent_launch: bool) -> None:
    """Leaves `prepare` nothing to compile. Any thread may call it, once there is a `context`."""
    (conv_for if type(case).__name__ == "Patch" else gemm_for)(case, dependent_launch)


def addresses(tensors: dict[str, torch.Tensor], names: str) -> dict[str, int]:
    return {name: tensors[name].data_ptr() for name in names.split()}


def address_table(matrices: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.tensor([x.data_ptr() for x in matrices], device="cuda")


def launcher(gemm: gs.Gemm, given: dict[str, Any], result: Result, **fields: object) -> Launch:
    """`given` has the arguments that are tensors or None, and `fields` has the others."""
    tensors = {name: x for name, x in given.items() if x is not None}
    if gemm.workspace_bytes:
        tensors["workspace"] = torch.empty(gemm.workspace_bytes, device="cuda", dtype=torch.uint8)
    args = gs.Args(**addresses(tensors, " ".join(tensors)), **fields)

    def launch(_alive: object = tensors) -> Result:
        gemm.launch(args, torch.cuda.current_stream().cuda_stream)
        return result

    return launch


def prepare_conv(case: Any, inputs: Any, conv: gs.Conv) -> Launch:
    batch, _, *size = case.x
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


def prepare(case: Any, inputs: Any, dependent_launch: bool = DEPENDENT_LAUNCH) -> Launch:
    kind = type(case).__name__
    if kind == "Patch":
        return prepare_conv(case, inputs, conv_for(case, dependent_launch))
    gemm = gemm_for(case, dependent_launch)
    _, shape = DESCRIBE[kind](case)
    d = inputs.a.new_empty(shape, dtype=OUTPUTS[case.dtype])
    # The yardstick's inputs have the names of our arguments.
    return launcher(gemm, {**vars(inputs), "d": d}, d, m=shape[-2])
