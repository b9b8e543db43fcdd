"""Enters gemmsmith in the yardstick, through its Python package and as a server would use it.

`prepare(case, inputs)` returns a function that launches on PyTorch's current stream and returns
its outputs. GEMMSMITH_BENCH_DEPENDENT_LAUNCH=0 makes it do without dependent launch by default.
"""

import functools
import math
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch

import gemmsmith as gs
import gemmsmith.torch as gt

Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
Launch = Callable[[], Result]

MAX_M = 16384
DEPENDENT_LAUNCH = os.environ.get("GEMMSMITH_BENCH_DEPENDENT_LAUNCH") != "0"
TYPES: dict[str, Any] = {
    "bf16": "bf16",
    "fp16": "f16",
    "e4m3": "e4m3",
    "int8": "int8",
    "tf32": "tf32",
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


def describe_dense(case: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
    fields = {"m": serving_range(case.m), "scaling": case.scaling, "fast_accum": case.fast}
    return fields, (case.m, case.n)


def describe_grouped(case: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
    fields = {
        "m": serving_range(case.rows),
        "scaling": case.scaling,
        "form": "experts",
        "batch": case.groups,
    }
    return fields, (case.rows, case.n)


PACKINGS = {
    "int4g128": gs.Packing("int4", 128, "bf16"),
    "int4g128z": gs.Packing("int4", 128, "bf16", zero_points=True),
    "int4g32": gs.Packing("int4", 32, "bf16"),
    "int8g128": gs.Packing("int8", 128, "bf16"),
    "mxfp4": gs.Packing("e2m1", 32, "e8m0"),
    "nvfp4": gs.Packing("e2m1", 16, "e4m3"),
}


def describe_quantized(case: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
    scaling = "row" if case.dtype == "e4m3" else "none"
    fields = {"m": serving_range(case.m), "packing": PACKINGS[case.weights], "scaling": scaling}
    return fields, (case.m, case.n)


def stored(weight: Any) -> dict[str, torch.Tensor]:
    """A checkpoint's tensors, from bytes of codes, their `scales`, any `zeros`, and for
    NVFP4 an `overall` scale."""
    is_fp4 = PACKINGS[weight.format].code == "e2m1"
    codes = weight.values if is_fp4 else weight.values.view(torch.int32)
    tensors = {"weight": codes, "weight_scale": weight.scales}
    if weight.overall is not None:
        tensors["weight_scale_2"] = weight.overall
    if (zeros := getattr(weight, "zeros", None)) is not None:
        tensors["weight_zero_point"] = sum(zeros[i::8] << 4 * i for i in range(8))
    return tensors


def packed(weight: Any) -> torch.Tensor:
    packing = PACKINGS[weight.format]
    bits = 8 if packing.code == "int8" else 4
    fields = {"num_bits": bits, "group_size": packing.group, "symmetric": not packing.zero_points}
    return gt.pack(stored(weight), {"config_groups": {"all": {"weights": fields}}}).data


def describe_batched(case: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
    fields = {"m": case.m, "form": "strided", "batch": case.batch}
    if case.cross:
        side = math.isqrt(case.batch)
        fields |= {
            "batch": side,
            "inner_batch": side,
            "a_layout": gs.Layout(inner_stride=0),
            "b_layout": gs.Layout(batch_stride=0),
        }
    return fields, (case.batch, case.m, case.n)


# For each kind of case: the fields of its problem, and the shape of its output.
DESCRIBE = {
    "Dense": describe_dense,
    "Grouped": describe_grouped,
    "Batched": describe_batched,
    "Quantized": describe_quantized,
}


@functools.cache
def context() -> gs.Context:
    return gs.Context(os.environ.get("GEMMSMITH_BENCH_TARGET", "sm_90a"))


@functools.cache
def compiled(
    problem: gs.Problem, static_weights: bool, dependent_launch: bool = DEPENDENT_LAUNCH
) -> gs.Gemm:
    """Cases that differ only in M share a gemm. It lives on, since graphs hold its launches."""
    options = gs.Options(static_weights=static_weights, dependent_launch=dependent_launch)
    return context().compile(problem, options)


def gemm_for(case: Any, dependent_launch: bool = DEPENDENT_LAUNCH, **changes: Any) -> gs.Gemm:
    kind = type(case).__name__
    if kind not in DESCRIBE:
        raise NotImplementedError(f"gemmsmith does not compute {kind} cases")
    fields, _ = DESCRIBE[kind](case)
    problem = gs.Problem(n=case.n, k=case.k, a=TYPES[case.dtype], **(fields | changes))
    return compiled(problem, kind != "Batched", dependent_launch)


@functools.cache
def conv_for(case: Any, dependent_launch: bool) -> gs.Conv:
    batch, channels, *size = case.x
    problem = gs.ConvProblem(
        batch=gs.up_to(batch),
        in_channels=channels,
        out_channels=case.out_channels,
        size=tuple(size),
        kernel=case.kernel,
        type=TYPES[case.dtype],
        gradients=case.train,
    )
    options = gs.Options(static_weights=not case.train, dependent_launch=dependent_launch)
    return context().compile_conv(problem, options)


def compile_ahead(case: Any, dependent_launch: bool) -> None:
    """Leaves `prepare` nothing to compile. Any thread may call it, once there is a `context`."""
    (conv_for if type(case).__name__ == "Patch" else gemm_for)(case, dependent_launch)


def address_table(matrices: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.tensor([x.data_ptr() for x in matrices], device="cuda")


def bound(handle: Any, function: Callable[..., None], **arguments: Any) -> Callable[[], None]:
    """A launch on the current stream, with a workspace. None stands for no argument."""
    given = {name: x for name, x in arguments.items() if x is not None}
    device = next(x.device for x in given.values() if isinstance(x, torch.Tensor))
    if handle.workspace_bytes and "workspace" not in given:
        given["workspace"] = torch.empty(handle.workspace_bytes, device=device, dtype=torch.uint8)
    if device.type == "cpu":
        return functools.partial(function, **given)
    return lambda: function(**given, stream=torch.cuda.current_stream().cuda_stream)


def in_turn(result: Result, *steps: Callable[[], None]) -> Launch:
    def launch() -> Result:
        for step in steps:
            step()
        return result

    return launch


def launcher(gemm: gs.Gemm, tensors: dict[str, Any], result: Result, **others: Any) -> Launch:
    return in_turn(result, bound(gemm, gemm.launch, **tensors, **others))


def prepare_conv(case: Any, inputs: Any, conv: gs.Conv) -> Launch:
    batch, _, *size = case.x
    x, weight = inputs.x, inputs.w
    grid = (side // patch for side, patch in zip(size, case.kernel, strict=True))
    y = x.new_empty((batch, case.out_channels, *grid))
    both = {
        "x": x,
        "weight": weight,
        "workspace": x.new_empty(conv.workspace_bytes, dtype=torch.uint8),
    }
    forward = bound(conv, conv.forward, **both, y=y)
    if not case.train:
        return in_turn(y, forward)
    dx, dweight = torch.empty_like(x), torch.empty_like(weight)
    backward = bound(conv, conv.backward, **both, dy=inputs.dy, dx=dx, dweight=dweight)
    return in_turn((y, dx, dweight), forward, backward)


@functools.cache
def compiled_layer(problem: gs.MoeProblem, dependent_launch: bool) -> gs.Moe:
    options = gs.Options(static_weights=True, dependent_launch=dependent_launch)
    return context().compile_moe(problem, options)


def layer_problem(case: Any) -> gs.MoeProblem:
    return gs.MoeProblem(
        m=serving_range(case.tokens),
        picks=case.top,
        experts=case.experts,
        hidden=case.hidden,
        width=case.inner,
        up_packing=PACKINGS.get(case.weights),
        down_packing=PACKINGS.get(case.weights),
        scaling="block" if case.dtype == "e4m3" else "none",
    )


def prepare_layer(case: Any, inputs: Any, layer: gs.Moe, **others: Any) -> Launch:
    y = torch.empty_like(inputs.x)
    given = {"x": inputs.x, "ids": inputs.ids, "weights": inputs.shares, "y": y}
    for name, weight in (("up", inputs.gate_up), ("down", inputs.down)):
        if case.weights not in PACKINGS:
            given |= {name: weight.values, f"scale_{name}": weight.scales}
            continue
        # Several sets of inputs may share a weight.
        weight.gemmsmith = weight.gemmsmith if hasattr(weight, "gemmsmith") else packed(weight)
        given[name] = weight.gemmsmith
    workspace = y.new_empty(layer.workspace_for(case.tokens), dtype=torch.uint8)
    return in_turn(y, bound(layer, layer.launch, **given, **others, workspace=workspace))


def prepare(case: Any, inputs: Any, dependent_launch: bool = DEPENDENT_LAUNCH) -> Launch:
    kind = type(case).__name__
    if kind == "Patch":
        return prepare_conv(case, inputs, conv_for(case, dependent_launch))
    if kind == "Experts":
        return prepare_layer(case, inputs, compiled_layer(layer_problem(case), dependent_launch))
    gemm = gemm_for(case, dependent_launch)
    _, shape = DESCRIBE[kind](case)
    d = inputs.a.new_empty(shape, dtype=OUTPUTS[case.dtype])
    if kind == "Quantized":
        given = {"a": inputs.a, "scale_a": inputs.scale_a, "b": packed(inputs.weight), "d": d}
        return launcher(gemm, given, d)
    # The yardstick's inputs have the names of our arguments.
    return launcher(gemm, {**vars(inputs), "d": d}, d)
