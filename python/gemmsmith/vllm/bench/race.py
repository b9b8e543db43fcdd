"""Starts all engines at once, each in a process of its own, and then times them in turn."""

import contextlib
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from gemmsmith.vllm.bench.engine import BATCHES, PREFILLS, Engine

_engine: Engine


def _start(environment: dict[str, str], *arguments: Any) -> None:
    global _engine
    # The table alone goes to the standard output.
    os.dup2(2, 1)
    os.environ |= environment
    _engine = Engine(*arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_engine, *arguments)


class Contender:
    """An `Engine` in another process."""

    def __init__(self, environment: dict[str, str], *arguments: Any) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.started = self._process.submit(_start, environment, *arguments)

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._process.submit(_call, function, *arguments).result()

    def close(self) -> None:
        """An engine's own shutdown is slow."""
        with contextlib.suppress(RuntimeError):
            self._process.submit(os._exit, 0)


_MEASURES: dict[str, tuple[Any, ...]] = {
    **{f"GPU, batch {batch}": (Engine.device_ms, batch) for batch in BATCHES},
    **{f"wall, batch {batch}": (Engine.wall_ms, batch) for batch in BATCHES},
    **{f"wall, prefill of {tokens}": (Engine.prefill_ms, tokens) for tokens in PREFILLS},
}


def _compare(stock: Contender, ours: Contender, rounds: int) -> Iterator[str]:
    yield f"{'ms':24}{'stock':>10}{'gemmsmith':>10}{'speed':>8}"
    for name, measure in _MEASURES.items():
        times = [(stock(*measure), ours(*measure)) for _ in range(rounds)]
        before, after = map(statistics.median, zip(*times, strict=True))
        yield f"{name:24}{before:10.3f}{after:10.3f}{before / after:7.3f}x"
    pairs = list(zip(stock(Engine.first_tokens), ours(Engine.first_tokens), strict=True))
    yield f"The first token agrees for {sum(a == b for a, b in pairs)} of {len(pairs)} prompts."


def race(models: Sequence[str], layers: int | None, rounds: int, arguments: dict[str, Any]) -> None:
    def pair(model: str) -> list[Contender]:
        switches: list[dict[str, str]] = [{"GEMMSMITH_VLLM": "off"}, {}]
        return [Contender(switch, model, layers, arguments) for switch in switches]

    pairs = {model: pair(model) for model in models}
    contenders = [contender for both in pairs.values() for contender in both]
    try:
        for contender in contenders:
            contender.started.result()
        for model, (stock, ours) in pairs.items():
            print(f"\n{model}")
            for line in _compare(stock, ours, rounds):
                print(line, flush=True)
    finally:
        for contender in contenders:
            contender.close()
