"""What an eager call costs the host, beside PyTorch's own, with the GPU left to run behind."""

import functools
import time
from collections.abc import Callable, Iterator

import torch
from race import race
from results import OURS, Row

import gemmsmith as gs
import gemmsmith.torch as gt

M, SIDE = 16, 4096
# Few enough that the queue of launches never fills.
CALLS = 200


def host_us(call: Callable[[], object]) -> float:
    call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def host() -> Iterator[Row]:
    gt.configure(max_tokens=M)
    where = {"device": "cuda", "dtype": torch.bfloat16}
    x, weight = torch.randn(M, SIDE, **where), torch.randn(SIDE, SIDE, **where)
    stock, ours = torch.nn.Linear(SIDE, SIDE, **where), gt.Linear(SIDE, SIDE, **where)
    (a, scale_a), (b, scale_b) = gt.quantize(x), gt.quantize(weight)
    scaled, transposed, y = (a, b.T, scale_a, scale_b.T), weight.T, torch.empty_like(x)
    gemm = gs.Context().compile(gs.Problem(m=gs.up_to(M), n=SIDE, k=SIDE))
    pairs = {
        "linear, beside mm": (lambda: torch.mm(x, transposed), lambda: gt.linear(x, weight)),
        "Gemm.launch, beside mm with out": (
            lambda: torch.mm(x, transposed, out=y),
            lambda: gemm.launch(x, weight, y),
        ),
        "Linear": (lambda: stock(x), lambda: ours(x)),
        "scaled_mm": (
            lambda: torch._scaled_mm(*scaled, out_dtype=torch.bfloat16),
            lambda: gt.scaled_mm(*scaled),
        ),
    }
    for label, calls in pairs.items():
        timers = (functools.partial(host_us, call) for call in calls)
        with torch.no_grad():
            times = race(dict(zip(("torch", OURS), timers, strict=True)))
        yield Row(label, 0, times)
