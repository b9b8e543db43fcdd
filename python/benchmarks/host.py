"""What an eager call costs the host, beside PyTorch's own, with the GPU left to run behind."""

import argparse
import random
import statistics
import time
from collections.abc import Callable

import torch

import gemmsmith as gs
import gemmsmith.torch as gt

# Few enough that the queue of launches never fills.
CALLS = 200
ROUNDS = 51


def contenders(device: str, m: int, size: int) -> dict[str, Callable[[], object]]:
    x, weight = (torch.randn(n, size, device=device, dtype=torch.bfloat16) for n in (m, size))
    stock = torch.nn.Linear(size, size, device=device, dtype=torch.bfloat16)
    ours = gt.Linear(size, size, device=device, dtype=torch.bfloat16)
    (a, scale_a), (b, scale_b) = gt.quantize(x), gt.quantize(weight)
    b, scale_b, transposed, y = b.T, scale_b.T, weight.T, torch.empty_like(x)
    gemm = gs.Context().compile(gs.Problem(m=gs.up_to(m), n=size, k=size))
    return {
        "torch.mm": lambda: torch.mm(x, transposed),
        "torch.nn.functional.linear": lambda: torch.nn.functional.linear(x, weight),
        "gemmsmith.torch.linear": lambda: gt.linear(x, weight),
        "torch.ops.gemmsmith.linear": lambda: torch.ops.gemmsmith.linear(x, weight, None, False),
        "torch.mm, with out": lambda: torch.mm(x, transposed, out=y),
        "gemmsmith.Gemm.launch": lambda: gemm.launch(x, weight, y),
        "torch.nn.Linear": lambda: stock(x),
        "gemmsmith.torch.Linear": lambda: ours(x),
        "torch._scaled_mm": lambda: torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=x.dtype),
        "gemmsmith.torch.scaled_mm": lambda: gt.scaled_mm(a, b, scale_a, scale_b),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--m", type=int, default=16)
    parser.add_argument("--size", type=int, default=4096, help="N and K")
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    gt.configure(max_tokens=args.m)
    calls = contenders(args.device, args.m, args.size)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in random.sample(list(calls.items()), len(calls)):
            call()
            torch.get_device_module(args.device).synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            times[name].append((time.perf_counter() - start) / CALLS)
    for name, seconds in times.items():
        print(f"{name:28}{statistics.median(seconds) * 1e6:6.1f} us")


if __name__ == "__main__":
    main()
