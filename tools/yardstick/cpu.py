"""Times `gt.linear` beside PyTorch on the CPU, with equal threads and weights in the cache."""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable

import torch

import gemmsmith.torch as gt

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
ROUNDS, LAP_SECONDS = 21, 0.02
# Longer than idle worker threads spin, so that one contender's do not slow the other.
REST_SECONDS = 0.05

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def stock(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight.T if x.is_floating_point() else torch._int_mm(x, weight.T)


def matrix(rows: int, k: int, dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.randn(rows, k, dtype=dtype)
    return torch.randint(-128, 128, (rows, k), dtype=dtype)


def seconds(product: Product, x: torch.Tensor, weight: torch.Tensor) -> float:
    time.sleep(REST_SECONDS)
    product(x, weight)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < LAP_SECONDS:
        product(x, weight)
        calls += 1
    return elapsed / calls


def race(x: torch.Tensor, weight: torch.Tensor) -> list[float]:
    """Our time and PyTorch's."""
    exact = x.double() @ weight.double().T
    samples: dict[Product, list[float]] = {gt.linear: [], stock: []}
    for product in samples:
        error = (product(x, weight) - exact).norm() / exact.norm()
        if not error <= (5e-3 if x.is_floating_point() else 0):
            sys.exit(f"{product.__name__} is wrong by {error:.2g} in {x.dtype}")
    for _ in range(ROUNDS):
        for product in random.sample(list(samples), len(samples)):
            samples[product].append(seconds(product, x, weight))
    return [statistics.median(times) for times in samples.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--m", type=int, nargs="+", default=[1, 16, 512])
    parser.add_argument("--n", type=int, default=2048)
    parser.add_argument("--k", type=int, default=2048)
    parser.add_argument("--dtype", choices=TYPES, nargs="+", default=list(TYPES))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    for name in args.dtype:
        for m in args.m:
            ours, theirs = race(*(matrix(rows, args.k, TYPES[name]) for rows in (m, args.n)))
            print(f"{name} {m}x{args.n}x{args.k}: {ours * 1e6:.0f} us, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
