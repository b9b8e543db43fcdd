"""The method: checks every contender on the same inputs, and times them in turns."""

import random
import statistics
import sys
from dataclasses import dataclass

import torch
from cases import Case, Dense, label
from peers import Call, Prepare, Result
from problems import Inputs, make_inputs, reference, refresh, work

# An H100 SXM: the rate at which it was measured to read, and its data sheet's dense rates.
BYTES_PER_US = 3.1e6
OPS_PER_US = {"tf32": 495e6, "bf16": 989e6, "fp16": 989e6, "e4m3": 1979e6, "int8": 1979e6}
ROTATION_BYTES = 200e6  # Four times the L2 cache.
HEATS, ROUNDS = 5, 21


class WrongResultError(Exception):
    pass


@dataclass
class Captured:
    graph: torch.cuda.CUDAGraph
    calls: list[Call]  # They own memory that the graph uses.
    results: dict[int, Result]  # The last for each set of inputs.


def floor_us(c: Case) -> float:
    ops, size = work(c)
    return max(size / BYTES_PER_US, ops / OPS_PER_US[c.dtype])


def tensors(result: Result) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def poison(result: Result) -> None:
    for x in tensors(result):
        x.fill_(float("nan") if x.is_floating_point() else -1)


def compare(c: Case, result: Result, expected: list[torch.Tensor]) -> None:
    tolerance = 0 if c.dtype == "int8" else 2e-2 if isinstance(c, Dense) and c.fast else 5e-3
    for got, want in zip(tensors(result), expected, strict=True):
        error = ((got.to(want.dtype) - want).norm() / want.norm()).item()
        if not error <= tolerance:
            raise WrongResultError(f"relative error {error:.2g}")


def checked_calls(
    c: Case, prepare: Prepare, sets: list[Inputs], expected: list[torch.Tensor]
) -> list[Call]:
    prepared = [p if isinstance(p, tuple) else (p, lambda x: x) for p in map(prepare, sets)]
    call, unpack = prepared[0]
    poison(call())
    compare(c, unpack(call()), expected)
    return [call for call, _ in prepared]


def capture(calls: list[Call], launches: int) -> Captured:
    captured = Captured(torch.cuda.CUDAGraph(), calls, {})
    captured.graph.capture_begin()
    try:
        # Results stay alive for one rotation, so that outputs rotate as inputs do.
        for i in range(launches):
            captured.results[i % len(calls)] = calls[i % len(calls)]()
    finally:
        captured.graph.capture_end()
    return captured


def race(field: dict[str, Captured], launches: int, rounds: int) -> dict[str, float]:
    """Median microseconds per call. Turns are random, so that all meet the same clock and heat."""
    samples: dict[str, list[float]] = {name: [] for name in field}
    for _ in range(rounds):
        for name in random.sample(list(field), len(field)):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            field[name].graph.replay()
            start.record()
            field[name].graph.replay()
            stop.record()
            stop.synchronize()
            samples[name].append(start.elapsed_time(stop) * 1e3 / launches)
    return {name: statistics.median(times) for name, times in samples.items()}


def leave_out(c: Case, name: str, reason: str) -> None:
    print(f"  {label(c)}: {name} left out: {reason}", file=sys.stderr)


def stale(c: Case, field: dict[str, Captured], sets: list[Inputs]) -> set[str]:
    """Those whose timed graph does not compute from the inputs as they are when it runs."""
    ends = 0, len(sets) - 1
    for i in ends:
        refresh(c, sets[i])
    names = set()
    for name, captured in field.items():
        for i in ends:
            poison(captured.results[i])
        captured.graph.replay()
        try:
            for i in ends:
                compare(c, captured.results[i], reference(c, sets[i]))
        except WrongResultError as error:
            leave_out(c, name, f"on new inputs, {error}")
            names.add(name)
    return names


def measure(c: Case, peers: dict[str, Prepare], ours: dict[str, Prepare]) -> dict[str, float]:
    """Microseconds for each that is right. Heats choose among the variants of a peer."""
    sets = [make_inputs(c) for _ in range(min(64, int(ROTATION_BYTES // work(c)[1]) + 2))]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = c.dtype == "tf32"
    expected = reference(c, sets[0])
    launches = len(sets) * max(1, int(min(200, 1500 / floor_us(c))) // len(sets))
    field = {}
    for name, prepare in (peers | ours).items():
        try:
            field[name] = capture(checked_calls(c, prepare, sets, expected), launches)
        except Exception as error:  # One contender's refusal must not end the run.
            leave_out(c, name, f"{error!r:.200}")
    heats = race(field, launches, HEATS)
    slowest_first = sorted(heats, key=heats.__getitem__, reverse=True)
    times = race({name.split("/")[0]: field[name] for name in slowest_first}, launches, ROUNDS)
    wrong = stale(c, {name: field[name] for name in ours if name in field}, sets)
    return {name: us for name, us in times.items() if name not in wrong}
