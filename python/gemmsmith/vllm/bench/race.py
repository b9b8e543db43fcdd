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
    **{f"GPU, prefill of {tokens}": (Engine.device_prefill_ms, tokens) for tokens in PREFILLS},
    **{f"wall, batch {batch}": (Engine.wall_ms, batch) for batch in BATCHES},
    **{f"wall, prefill of {tokens}": (Engine.prefill_ms, tokens) for tokens in PREFILLS},
}


def _compare(contenders: dict[str, Contender], rounds: int) -> Iterator[str]:
    """The last is ours. Its speed is against the fastest of the others."""
    yield f"{'ms':24}{''.join(f'{name:>10}' for name in contenders)}{'speed':>8}"
    for name, measure in _MEASURES.items():
        turns = [[each(*measure) for each in contenders.values()] for _ in range(rounds)]
        times = list(map(statistics.median, zip(*turns, strict=True)))
        yield f"{name:24}{''.join(f'{x:10.3f}' for x in times)}{min(times[:-1]) / times[-1]:7.3f}x"
    stock, *_, ours = contenders.values()
    pairs = list(zip(stock(Engine.first_tokens), ours(Engine.first_tokens), strict=True))
    yield f"The first token agrees for {sum(a == b for a, b in pairs)} of {len(pairs)} prompts."


def race(models: Sequence[str], layers: int | None, rounds: int, arguments: dict[str, Any]) -> None:
    def field(model: str) -> dict[str, Contender]:
        # vLLM's default for int4 is not its fastest kernel for few tokens.
        marlin = {"marlin": {"linear_backend": "marlin"}} if model.endswith("-int4") else {}
        stock = {
            name: Contender({"GEMMSMITH_VLLM": "off"}, model, layers, arguments | more)
            for name, more in {"stock": {}, **marlin}.items()
        }
        return stock | {"gemmsmith": Contender({}, model, layers, arguments)}

    fields = {model: field(model) for model in models}
    contenders = [contender for each in fields.values() for contender in each.values()]
    try:
        for contender in contenders:
            contender.started.result()
        for model, each in fields.items():
            print(f"\n{model}")
            for line in _compare(each, rounds):
                print(line, flush=True)
    finally:
        for contender in contenders:
            contender.close()
