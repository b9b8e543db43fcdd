"""Times many schedules of many problems on a GPU, as data for `gemmsmith_fit`."""

import argparse
import json
import multiprocessing
import statistics
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch

import gemmsmith as gs

# The N and K of each model's four layers.
FITTED = {
    "Llama 3.1 8B": [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)],
    "Llama 3.1 70B, an eighth": [(1280, 8192), (8192, 1024), (7168, 8192), (8192, 3584)],
    "Llama 3.2 3B": [(5120, 3072), (3072, 3072), (16384, 3072), (3072, 8192)],
}
HELD_OUT = {
    "Qwen2.5 7B": [(4608, 3584), (3584, 3584), (37888, 3584), (3584, 18944)],
    "Mistral NeMo": [(6144, 5120), (5120, 4096), (28672, 5120), (5120, 14336)],
    "Gemma 3 4B": [(4096, 2560), (2560, 2048), (20480, 2560), (2560, 10240)],
}
MIXED = {"a": "bf16", "b": "e4m3", "scaling": "weight_row"}
# Of the planner's favourites: those whose tile is just high enough for M, and the others.
SNUG, OTHERS = 25, 3
ROTATION_BYTES = 200e6  # Four times the L2 cache.
LAP_BYTES, MOST_LAUNCHES, LAPS = 2e9, 64, 3


class Case(NamedTuple):
    model: str
    held_out: bool
    fields: dict[str, Any]


def cases() -> Iterator[Case]:
    for models, tokens in ((FITTED, (1, 16, 32, 64)), (HELD_OUT, (4, 16, 24, 64))):
        for model, layers in models.items():
            for n, k in layers:
                for m in tokens:
                    yield Case(model, models is HELD_OUT, {"m": m, "n": n, "k": k, **MIXED})


def options(schedule: gs.Schedule) -> gs.Options:
    return gs.Options(static_weights=True, schedule=schedule)


def schedules(context: gs.Context, problem: gs.Problem) -> list[gs.Schedule]:
    ranked = [kernel.schedule for kernel in context.candidates(problem, options(gs.Schedule()))]
    snug = [s for s in ranked if 0 <= s.tile.m - problem.m < 8]
    return snug[:SNUG] + [s for s in ranked if s not in snug][:OTHERS]


def precompile(case: Case) -> None:
    context, problem = gs.Context("sm_90a"), gs.Problem(**case.fields)
    for schedule in schedules(context, problem):
        context.precompile(problem, options(schedule))


def launches(problem: gs.Problem) -> list[dict[str, torch.Tensor]]:
    """The arguments of one lap, which rotate over more weights than the cache holds."""
    m, n, k = problem.m, problem.n, problem.k
    shared = {
        "a": torch.randn(m, k, device="cuda").bfloat16(),
        "scale_b": torch.ones(n, device="cuda"),
        "d": torch.empty(m, n, device="cuda", dtype=torch.bfloat16),
    }
    b = torch.randn(n, k, device="cuda").to(torch.float8_e4m3fn)
    sets = [{**shared, "b": b.clone()} for _ in range(int(ROTATION_BYTES / b.nbytes) + 2)]
    return sets * max(int(min(LAP_BYTES / b.nbytes, MOST_LAUNCHES)) // len(sets), 1)


def microseconds(gemm: gs.Gemm, lap: list[dict[str, torch.Tensor]]) -> float:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream().cuda_stream
    graph.capture_begin()
    for tensors in lap:
        gemm.launch(**tensors, stream=stream)
    graph.capture_end()
    # The first lap only warms up.
    ends = [torch.cuda.Event(enable_timing=True) for _ in range(LAPS + 1)]
    for end in ends:
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(x.elapsed_time(y) for x, y in pairwise(ends)) * 1e3 / len(lap))


def label(s: gs.Schedule) -> str:
    """As `label` of timings.cpp writes it."""
    flags = "t" * s.tma + "p" * s.persistent + "s" * s.swap + "d" * s.device_maps
    tile = "x".join(map(str, s.tile))
    return f"{tile}/{s.stages}/{s.cluster}{s.cluster_axis}/{s.split_k}{flags}"


def measure(context: gs.Context, case: Case) -> dict[str, Any]:
    problem = gs.Problem(**case.fields)
    lap = launches(problem)
    us = {
        label(s): round(microseconds(context.compile(problem, options(s)), lap), 2)
        for s in schedules(context, problem)
    }
    return {"model": case.model, "held_out": case.held_out, "problem": case.fields, "us": us}


def write(output: Path) -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    context, gpu = gs.Context("sm_90a"), torch.cuda.get_device_properties(0)
    lines = ",\n".join(json.dumps(measure(context, c), separators=(",", ":")) for c in cases())
    head = f'"device": "{gpu.name}", "sms": {gpu.multi_processor_count}'
    output.write_text(f'{{{head}, "sweeps": [\n{lines}\n]}}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the file of timings to write")
    args = parser.parse_args()
    # NVRTC's lock keeps one process to a few cores.
    with multiprocessing.Pool() as pool:
        pool.map(precompile, cases(), chunksize=1)
    write(args.output)


if __name__ == "__main__":
    main()
