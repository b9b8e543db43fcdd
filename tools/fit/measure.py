"""Times the schedules of a problem on a GPU."""

import json
import random
import statistics
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise, starmap
from pathlib import Path
from typing import Any

import adapter
import layers as mixtures
import torch
from cases import Experts
from problems import DTYPES, out_dtype, random_codes
from problems import random as random_values
from schedules import label, options
from sweeps import Case

import gemmsmith as gs

Tensors = dict[str, torch.Tensor]

ROTATION_BYTES = 200e6  # Four times the L2 cache.
# Either takes about half a millisecond.
LAP_BYTES, LAP_PRODUCTS = 2e9, 2e11
MOST_LAUNCHES, ROUNDS = 64, 5


def width(problem: gs.Problem) -> int:
    """Every epilogue here is gated."""
    n: int = problem.n
    return n // 2 if problem.epilogue else n


def operands(problem: gs.Problem) -> Tensors:
    m, n, k, packing = problem.m, problem.n, problem.k, problem.packing
    batch = (problem.batch,) if problem.form == "strided" else ()
    made = {"a": random_values((*batch, m, k), problem.a)}
    made["d"] = torch.empty(*batch, m, width(problem), dtype=out_dtype(problem.a), device="cuda")
    if packing is None:
        made["b"] = random_values((*batch, n, k), problem.b or problem.a)
    else:
        name = next(name for name, x in adapter.PACKINGS.items() if x == packing)
        made["b"] = adapter.packed(random_codes((n, k), name))
    scales: dict[str, dict[str, tuple[int, ...]]] = {
        "weight_row": {"scale_b": (n,)},
        "tensor": {"scale_a": (1,), "scale_b": (1,)},
        "row": {"scale_a": (m,), "scale_b": (n,)},
        "block": {"scale_a": (m, k // 128), "scale_b": (-(-n // 128), k // 128)},
    }
    shapes = scales.get(problem.scaling, {})
    return made | {name: torch.rand(x, device="cuda") + 0.5 for name, x in shapes.items()}


def routed(problem: gs.Problem, layer: Experts, seed: int) -> Tensors:
    ids = mixtures.routing(layer, torch.Generator().manual_seed(seed)).flatten().cuda()
    tables = {"ends": ids.bincount(minlength=problem.batch).cumsum(0).int()}
    return tables | ({"gather": (ids.argsort() // layer.top).int()} if problem.gather else {})


def launches_of_experts(problem: gs.Problem, layer: Experts) -> list[Tensors]:
    """They share their weights, and stay out of the cache by their routing."""
    m, n, k = problem.m, problem.n, problem.k
    one = mixtures.random_weight((1, n, k), layer.weights)
    b = adapter.packed(one) if problem.packing else one.values
    with torch.device("cuda"):
        shared = {"a": torch.randn(m, k).to(DTYPES[problem.a])}
        shared["b"] = b.expand(problem.batch, *b.shape[1:]).contiguous()
        shared["d"] = torch.empty(m, width(problem), dtype=torch.bfloat16)
        if problem.scaling == "block":
            shared["scale_a"] = torch.ones(m, k // 128)
            shared["scale_b"] = one.scales.repeat(problem.batch, 1, 1)
    visited = shared["b"].nbytes * min(m / problem.batch, 1)
    count = int(min(LAP_BYTES / visited, LAP_PRODUCTS / (m * n * k), MOST_LAUNCHES // 2))
    return [shared | routed(problem, layer, seed) for seed in range(max(count, 2))]


def launches(problem: gs.Problem) -> list[Tensors]:
    """The arguments of one lap, which rotate over more bytes than the cache holds."""
    first = operands(problem)
    size, products = sum(x.nbytes for x in first.values()), first["a"].numel() * problem.n
    copies = range(int(ROTATION_BYTES / size) + 1)
    sets = [first, *({name: x.clone() for name, x in first.items()} for _ in copies)]
    count = int(min(LAP_BYTES / size, LAP_PRODUCTS / products, MOST_LAUNCHES))
    return sets * (count // len(sets)) or sets[: max(count, 2)]


def captured(gemm: gs.Gemm, lap: list[Tensors]) -> Callable[[], None]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream().cuda_stream
    graph.capture_begin()
    for tensors in lap:
        gemm.launch(**tensors, stream=stream)
    graph.capture_end()
    replay: Callable[[], None] = graph.replay
    return replay


class Race:
    """Queues all turns at once, in random order. The GPU goes on while the next race is made."""

    def __init__(self, case: Case, gemms: dict[str, gs.Gemm]) -> None:
        self.case, problem = case, gs.Problem(**case.fields)
        self.lap = launches_of_experts(problem, case.layer) if case.layer else launches(problem)
        self.laps = {name: captured(gemm, self.lap) for name, gemm in gemms.items()}
        names = list(self.laps)
        self.turns = [x for _ in range(ROUNDS + 1) for x in random.sample(names, len(names))]
        self.ends = [torch.cuda.Event(enable_timing=True) for _ in self.turns]
        for name, end in zip(self.turns, self.ends, strict=True):
            self.laps[name]()
            end.record()

    def microseconds(self) -> dict[str, float]:
        """The first round only warms up. The others are brought to one clock."""
        self.ends[-1].synchronize()
        count = len(self.laps)
        times = [
            x.elapsed_time(y) * 1e3 / len(self.lap) for x, y in pairwise(self.ends[count - 1 :])
        ]
        turns = list(zip(self.turns[count:], times, strict=True))
        rounds = [dict(turns[i : i + count]) for i in range(0, len(turns), count)]
        paces = [statistics.geometric_mean(x.values()) for x in rounds]
        factors = [statistics.median(paces) / pace for pace in paces]
        return {
            name: statistics.median(x[name] * f for x, f in zip(rounds, factors, strict=True))
            for name in self.laps
        }

    def record(self) -> dict[str, Any]:
        case, us = self.case, {name: float(f"{x:.4g}") for name, x in self.microseconds().items()}
        fields = {name: x._asdict() if name == "packing" else x for name, x in case.fields.items()}
        return {"model": case.model, "held_out": case.held_out, "problem": fields, "us": us}


def records(sweeps: Iterable[tuple[Case, list[gs.Schedule]]]) -> Iterator[dict[str, Any]]:
    """The clock takes a tenth of a second to settle at the power limit, and may fall by a sixth. So
    the GPU never rests, and problems that draw alike follow each other."""
    context, loaded = gs.Context("sm_90a"), []
    for case, schedules in sorted(sweeps, key=lambda x: (x[0].format, x[0].fields["m"])):
        problem = gs.Problem(**case.fields)
        gemms = {label(s): context.compile(problem, options(problem, s)) for s in schedules}
        loaded.append((case, gemms))
    for race, _ in pairwise(chain(starmap(Race, loaded), [None])):
        if race:
            yield race.record()


def write(sweeps: Iterable[tuple[Case, list[gs.Schedule]]], output: Path) -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    gpu = torch.cuda.get_device_properties(0)
    by_model = sorted(records(sweeps), key=lambda x: (x["held_out"], x["model"]))
    lines = ",\n".join(json.dumps(x, separators=(",", ":")) for x in by_model)
    head = f'"device": "{gpu.name}", "sms": {gpu.multi_processor_count}'
    output.write_text(f'{{{head}, "sweeps": [\n{lines}\n]}}\n')
