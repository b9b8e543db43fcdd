"""Times many schedules of many problems on a GPU, as data for `gemmsmith_fit`."""

import argparse
import json
import math
import multiprocessing
import random
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import torch

sys.path += [str(Path(__file__).resolve().parents[1] / x) for x in ("bench", "yardstick")]
import adapter
import layers as mixtures
from cases import Experts
from problems import random_codes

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
FITTED_EXPERTS = {
    "Kimi K2.5, an eighth": (mixtures.KIMI_TP8, ["int4g32"]),
    "gpt-oss-20b": (mixtures.GPT_OSS_20B, ["mxfp4"]),
    "DeepSeek-V3, an eighth": (mixtures.DEEPSEEK_TP8, ["e4m3"]),
    "Qwen3 30B-A3B": (mixtures.QWEN3_30B, ["bf16", "e4m3"]),
}
HELD_OUT_EXPERTS = {"OLMoE 1B-7B": ((64, 8, 2048, 1024), ["int4g128", "e4m3"])}
FORMATS = [
    {"a": a, "packing": packing}
    for a in ("bf16", "e4m3")
    for packing in (adapter.PACKINGS["int4g128"], adapter.PACKINGS["mxfp4"])
]
DENSE = [{"a": "bf16"}, *({"a": "e4m3", "scaling": x} for x in ("row", "block"))]
DTYPES = {"bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn}
ROTATION_BYTES = 200e6  # Four times the L2 cache.
# Either takes about half a millisecond.
LAP_BYTES, LAP_PRODUCTS = 2e9, 2e11
MOST_LAUNCHES, LAPS = 64, 3
# Of the planner's favourites: those whose tile is no higher than it needs to be, and the others.
SNUG, OTHERS = 25, 3
# Its favourites for experts and dense layers, and those of them that may share a tile's sides.
VARIED, OF_A_TILE = 36, 5


class Case(NamedTuple):
    model: str
    held_out: bool
    fields: dict[str, Any]
    #: The layer that a product of experts is part of.
    layer: Experts | None = None


def layers() -> Iterator[tuple[str, bool, dict[str, int]]]:
    for model, sizes in (FITTED | HELD_OUT).items():
        for n, k in sizes:
            yield model, model in HELD_OUT, {"n": n, "k": k}


def dense() -> Iterator[Case]:
    """Each layer meets each format with few tokens, with a busy server's, and with many."""
    draw = random.Random(0)
    for (model, held_out, layer), fields in product(layers(), DENSE):
        for octaves in ((0, 6), (6, 10), (10, 12)):
            m = round(2 ** draw.uniform(*octaves))
            yield Case(model, held_out, {"m": m, **layer, **fields})


def mixed() -> Iterator[Case]:
    for model, held_out, layer in layers():
        for m in (4, 16, 24, 64) if held_out else (1, 16, 32, 64):
            fields = {"m": m, **layer, "a": "bf16", "b": "e4m3", "scaling": "weight_row"}
            yield Case(model, held_out, fields)


def packed() -> Iterator[Case]:
    """Each layer has all sizes in int4, and takes its turn with each of the other formats."""
    for i, (model, held_out, layer) in enumerate(layers()):
        for j, m in enumerate((4, 24, 96, 600) if held_out else (1, 16, 32, 64, 128, 256, 2048)):
            yield Case(model, held_out, {"m": m, **layer, **FORMATS[0]})
            yield Case(model, held_out, {"m": m, **layer, **FORMATS[1 + (i + j) % 3]})


def experts() -> Iterator[Case]:
    for model, (sizes, formats) in (FITTED_EXPERTS | HELD_OUT_EXPERTS).items():
        for c in mixtures.cases([(sizes, x) for x in formats], [4, 16, 128, 1024, 4096]):
            both = {"m": c.tokens * c.top, "a": c.dtype, "form": "experts", "batch": c.experts}
            if c.weights in adapter.PACKINGS:
                both["packing"] = adapter.PACKINGS[c.weights]
            elif c.dtype == "e4m3":
                both["scaling"] = "block"
            up = {"n": 2 * c.inner, "k": c.hidden, "gather": True, "epilogue": "silu(gate) * up"}
            down: dict[str, Any] = {"n": c.hidden, "k": c.inner}
            for own in (up, down):
                yield Case(model, model in HELD_OUT_EXPERTS, own | both, c)


def options(schedule: gs.Schedule) -> gs.Options:
    return gs.Options(static_weights=True, schedule=schedule)


def is_snug(tile: int, m: int) -> bool:
    return tile - 8 < m / math.ceil(m / tile)


def varied(ranked: list[gs.Schedule]) -> Iterator[gs.Schedule]:
    seen: Counter[tuple[int, int]] = Counter()
    for s in ranked:
        seen[s.tile.m, s.tile.n] += 1
        if seen[s.tile.m, s.tile.n] <= (OF_A_TILE if s.tile.m <= 16 else 2):
            yield s


def schedules(context: gs.Context, problem: gs.Problem) -> list[gs.Schedule]:
    ranked = [kernel.schedule for kernel in context.candidates(problem, options(gs.Schedule()))]
    if problem.form == "experts":
        low = [s for s in ranked if s.tile.m <= max(8, 4 * problem.m / problem.batch)]
        return list(islice(varied(low), VARIED))
    if problem.packing is None and problem.scaling != "weight_row":
        return list(islice(varied(ranked), VARIED))
    snug = [s for s in ranked if is_snug(s.tile.m, problem.m)]
    return snug[:SNUG] + [s for s in ranked if s not in snug][:OTHERS]


def precompile(case: Case) -> None:
    context, problem = gs.Context("sm_90a"), gs.Problem(**case.fields)
    for schedule in schedules(context, problem):
        context.precompile(problem, options(schedule))


def operands(problem: gs.Problem) -> dict[str, torch.Tensor]:
    m, n, k, packing = problem.m, problem.n, problem.k, problem.packing
    made = {"a": torch.randn(m, k).to(DTYPES[problem.a]), "d": torch.empty(m, n).bfloat16()}
    if packing is None:
        made["b"] = torch.randn(n, k).to(DTYPES[problem.b or problem.a])
    else:
        name = next(name for name, x in adapter.PACKINGS.items() if x == packing)
        made["b"] = adapter.packed(random_codes((n, k), name))
    scales: dict[str, dict[str, tuple[int, ...]]] = {
        "weight_row": {"scale_b": (n,)},
        "row": {"scale_a": (m,), "scale_b": (n,)},
        "block": {"scale_a": (m, k // 128), "scale_b": (n // 128, k // 128)},
    }
    return made | {name: torch.ones(x) for name, x in scales.get(problem.scaling, {}).items()}


def routed(problem: gs.Problem, layer: Experts, seed: int) -> dict[str, torch.Tensor]:
    ids = mixtures.routing(layer, torch.Generator().manual_seed(seed)).flatten().cuda()
    tables = {"ends": ids.bincount(minlength=problem.batch).cumsum(0).int()}
    return tables | ({"gather": (ids.argsort() // layer.top).int()} if problem.gather else {})


def launches_of_experts(problem: gs.Problem, layer: Experts) -> list[dict[str, torch.Tensor]]:
    """They share their weights, and stay out of the cache by their routing."""
    m, n, k = problem.m, problem.n, problem.k
    one = mixtures.random_weight((1, n, k), layer.weights)
    b = adapter.packed(one) if problem.packing else one.values
    with torch.device("cuda"):
        shared = {"a": torch.randn(m, k).to(DTYPES[problem.a])}
        shared["b"] = b.expand(problem.batch, *b.shape[1:]).contiguous()
        shared["d"] = torch.empty(m, n // 2 if problem.epilogue else n, dtype=torch.bfloat16)
        if problem.scaling == "block":
            shared["scale_a"] = torch.ones(m, k // 128)
            shared["scale_b"] = one.scales.repeat(problem.batch, 1, 1)
    visited = shared["b"].nbytes * min(m / problem.batch, 1)
    count = int(min(LAP_BYTES / visited, LAP_PRODUCTS / (m * n * k), MOST_LAUNCHES // 2))
    return [shared | routed(problem, layer, seed) for seed in range(max(count, 2))]


def launches(problem: gs.Problem) -> list[dict[str, torch.Tensor]]:
    """The arguments of one lap, which rotate over more weights than the cache holds."""
    m, n, k = problem.m, problem.n, problem.k
    with torch.device("cuda"):
        shared = operands(problem)
    b = shared["b"]
    sets = [{**shared, "b": b.clone()} for _ in range(int(ROTATION_BYTES / b.nbytes) + 2)]
    count = int(min(LAP_BYTES / b.nbytes, LAP_PRODUCTS / (m * n * k), MOST_LAUNCHES))
    return sets * (count // len(sets)) or sets[: max(count, 2)]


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
    lap = launches_of_experts(problem, case.layer) if case.layer else launches(problem)
    us = {
        label(s): round(microseconds(context.compile(problem, options(s)), lap), 2)
        for s in schedules(context, problem)
    }
    fields = {name: x._asdict() if name == "packing" else x for name, x in case.fields.items()}
    return {"model": case.model, "held_out": case.held_out, "problem": fields, "us": us}


def write(cases: list[Case], output: Path) -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    context, gpu = gs.Context("sm_90a"), torch.cuda.get_device_properties(0)
    lines = ",\n".join(json.dumps(measure(context, c), separators=(",", ":")) for c in cases)
    head = f'"device": "{gpu.name}", "sms": {gpu.multi_processor_count}'
    output.write_text(f'{{{head}, "sweeps": [\n{lines}\n]}}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = {"dense": dense, "mixed": mixed, "packed": packed, "experts": experts}
    parser.add_argument("kind", choices=kinds, help="of the problems")
    parser.add_argument("output", type=Path, help="the file of timings to write")
    args = parser.parse_args()
    cases = list(kinds[args.kind]())
    # NVRTC's lock keeps one process to a few cores.
    with multiprocessing.Pool() as pool:
        pool.map(precompile, cases, chunksize=1)
    write(cases, args.output)


if __name__ == "__main__":
    main()
