"""The method: checks every contender on the same inputs, and times them in turns."""

import functools
import random
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TypeAlias

import torch
from results import Row

Inputs = SimpleNamespace
Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
Call = Callable[[], Result]
# Rearranges a result for the check, untimed.
Unpack = Callable[[torch.Tensor], torch.Tensor]
Prepare = Callable[[Inputs], Call | tuple[Call, Unpack]]
# Takes one turn, and returns its microseconds a call.
Timer = Callable[[], float]

# An H100 SXM: the rate at which it was measured to read, and its data sheet's dense rates.
BYTES_PER_US = 3.1e6
OPS_PER_US = {"tf32": 495e6, "bf16": 989e6, "fp16": 989e6, "e4m3": 1979e6, "int8": 1979e6}
ROTATION_BYTES = 200e6  # Four times the L2 cache.
HEATS, ROUNDS = 5, 21
# About 10 ms, in which the host queues a turn of calls that no graph can hold.
HEAD_START_CYCLES = 20_000_000


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    """What all contenders of a case compute."""

    label: str
    dtype: str
    # Operations, and the fewest bytes moved.
    work: tuple[int, int]
    make_inputs: Callable[[], Inputs]
    # Gives new values, in place, to all but the static weights.
    refresh: Callable[[Inputs], None]
    reference: Callable[[Inputs], list[torch.Tensor]]
    tolerance: float = 5e-3
    in_graph: bool = True

    @property
    def floor_us(self) -> float:
        ops, size = self.work
        return max(size / BYTES_PER_US, ops / OPS_PER_US[self.dtype])


class Replay:
    """Makes `launches` calls, which rotate over `calls`."""

    def __init__(self, calls: list[Call], launches: int, in_graph: bool = True) -> None:
        # The calls own memory that the graph uses.
        self.calls, self.launches = calls, launches
        # Results stay alive for one rotation, so that outputs rotate as inputs do.
        self.results: dict[int, Result] = {}
        self.graph = torch.cuda.CUDAGraph() if in_graph else None
        if self.graph:
            self.graph.capture_begin()
        try:
            self.make_calls()
        finally:
            if self.graph:
                self.graph.capture_end()

    def make_calls(self) -> None:
        for i in range(self.launches):
            self.results[i % len(self.calls)] = self.calls[i % len(self.calls)]()

    def run(self) -> None:
        (self.graph.replay if self.graph else self.make_calls)()

    def time(self) -> float:
        # What runs first hides the host's part of what is timed.
        if self.graph:
            self.run()
        else:
            torch.cuda._sleep(HEAD_START_CYCLES)
        return device_us(self.run) / self.launches


def device_us(work: Callable[[], object]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop) * 1e3)


def race(field: dict[str, Timer], rounds: int = ROUNDS) -> dict[str, float]:
    """Median microseconds per call. Turns are random, so that all meet the same clock and heat."""
    samples: dict[str, list[float]] = {name: [] for name in field}
    for _ in range(rounds):
        for name in random.sample(list(field), len(field)):
            samples[name].append(field[name]())
    return {name: statistics.median(times) for name, times in samples.items()}


def tensors(result: Result) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def poison(result: Result) -> None:
    for x in tensors(result):
        x.fill_(float("nan") if x.is_floating_point() else -1)


def compare(trial: Trial, result: Result, expected: list[torch.Tensor]) -> None:
    for got, want in zip(tensors(result), expected, strict=True):
        error = ((got.to(want.dtype) - want).norm() / want.norm()).item()
        if not error <= trial.tolerance:
            raise WrongResultError(f"relative error {error:.2g}")


def leave_out(label: str, name: str, reason: str) -> None:
    print(f"  {label}: {name} left out: {reason}", file=sys.stderr)


class Entry(Replay):
    """A contender that has given the right result once."""

    def __init__(
        self, trial: Trial, sets: list[Inputs], expected: list[torch.Tensor], prepare: Prepare
    ) -> None:
        prepared = [p if isinstance(p, tuple) else (p, lambda x: x) for p in map(prepare, sets)]
        self.unpacks = [unpack for _, unpack in prepared]
        call, unpack = prepared[0]
        poison(call())
        compare(trial, unpack(call()), expected)
        rotations = max(1, int(min(200, 1500 / trial.floor_us)) // len(sets))
        super().__init__([call for call, _ in prepared], len(sets) * rotations, trial.in_graph)


def stale(trial: Trial, field: dict[str, Entry], sets: list[Inputs]) -> set[str]:
    """Those whose timed graph does not compute from the inputs as they are when it runs."""
    ends = 0, len(sets) - 1
    for i in ends:
        trial.refresh(sets[i])
    names = set()
    for name, entry in field.items():
        for i in ends:
            poison(entry.results[i])
        entry.run()
        try:
            for i in ends:
                compare(trial, entry.unpacks[i](entry.results[i]), trial.reference(sets[i]))
        except WrongResultError as error:
            leave_out(trial.label, name, f"on new inputs, {error}")
            names.add(name)
    return names


def measure(trial: Trial, peers: dict[str, Prepare], ours: dict[str, Prepare]) -> Row:
    """Times each that is right. Heats choose among the variants of a peer."""
    torch.cuda.empty_cache()
    sets = [trial.make_inputs() for _ in range(min(64, int(ROTATION_BYTES // trial.work[1]) + 2))]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = trial.dtype == "tf32"
    enter = functools.partial(Entry, trial, sets, trial.reference(sets[0]))
    field = {}
    for name, prepare in (peers | ours).items():
        try:
            field[name] = enter(prepare)
        except Exception as error:  # One contender's refusal must not end the run.
            leave_out(trial.label, name, f"{error!r:.200}")
    heats = race({name: entry.time for name, entry in field.items()}, HEATS)
    slowest_first = sorted(heats, key=heats.__getitem__, reverse=True)
    times = race({name.split("/")[0]: field[name].time for name in slowest_first})
    wrong = stale(trial, {name: field[name] for name in ours if name in field}, sets)
    return Row(trial.label, trial.floor_us, {n: us for n, us in times.items() if n not in wrong})
