"""Times fused epilogues and quantisers on an H100. It needs PyTorch, and a build of gemmsmith.

    python3 tools/bench/fusion.py [epilogue] [quantizers] [mlp]

Each contender is checked, and captured in a CUDA graph that rotates over more inputs than L2 holds.
Contenders take turns in random order, and a time is the median of their rounds.
"""

import argparse
import functools
import math
import random
import statistics
from collections.abc import Callable

import gemmsmith_ctypes as gs
import torch
from torch import Tensor
from torch.nn import functional

Step = Callable[[], Tensor]
Scaled = tuple[Tensor, Tensor]
FP8 = torch.float8_e4m3fn
FP8_MAX = 448
STATIC = gs.Options(static_weights=True)


@functools.cache
def context() -> gs.Context:
    return gs.Context("sm_90a")


def stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) * deviation


def require_close(name: str, result: Tensor, expected: Tensor, tolerance: float) -> None:
    error = ((result.float() - expected).norm() / expected.norm()).item()
    if not error < tolerance:
        raise SystemExit(f"{name} is wrong: its relative error is {error:.3g}.")


def race(contenders: dict[str, list[Step]], repeats: int) -> dict[str, float]:
    """The microseconds of one step of each contender."""
    graphs = {name: torch.cuda.CUDAGraph() for name in contenders}
    for name, steps in contenders.items():
        with torch.cuda.graph(graphs[name]):
            for step in steps * repeats:
                step()
    rounds = [name for _ in range(31) for name in random.sample(list(graphs), len(graphs))]
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(rounds) + 1)]
    events[0].record()
    for name, event in zip(rounds, events[1:], strict=True):
        graphs[name].replay()
        event.record()
    torch.cuda.synchronize()
    times: dict[str, list[float]] = {name: [] for name in graphs}
    for name, start, end in zip(rounds, events, events[1:], strict=False):
        times[name].append(1e3 * start.elapsed_time(end) / (repeats * len(contenders[name])))
    return {name: statistics.median(each) for name, each in times.items()}


def product(gemm: gs.Gemm, d: Tensor, *operands: Tensor, **tensors: Tensor) -> Tensor:
    addresses = {name: x.data_ptr() for name, x in tensors.items()}
    named = tuple(x.data_ptr() for x in operands)
    gemm.launch(gs.Args(m=len(d), d=d.data_ptr(), operands=named, **addresses), stream())
    return d


def compare_epilogue() -> None:
    side = 4096
    sizes = {"m": gs.exactly(side), "n": side, "k": side}
    plain = context().compile(gs.Problem(**sizes), STATIC)
    residual = gs.NamedOperand(name=b"residual", type=gs.Type.BF16)
    expression = b"gelu(acc + bias[n]) + residual[m,n]"
    fused = context().compile(
        gs.Problem(**sizes, bias=gs.Type.BF16, epilogue=expression, operands=(residual,)), STATIC
    )
    contenders: dict[str, list[Step]] = {"plain": [], "fused": []}
    for _ in range(3):
        a, b = normal(side, side), normal(side, side, deviation=side**-0.5)
        bias, r, d = normal(side), normal(side, side), normal(side, side)
        contenders["plain"].append(functools.partial(product, plain, d, a=a, b=b))
        contenders["fused"].append(functools.partial(product, fused, d, r, a=a, b=b, bias=bias))
        exact = a.float() @ b.float().T
        require_close("plain", contenders["plain"][-1](), exact, 3e-3)
        require_close("fused", contenders["fused"][-1](), functional.gelu(exact + bias) + r, 3e-3)
    us = race(contenders, repeats=8)
    print(
        f"bf16 {side} cubed: plain {us['plain']:.1f} us, {expression.decode()} "
        f"{us['fused']:.1f} us, {us['fused'] / us['plain'] - 1:+.1%}"
    )


class Quantize:
    """A quantiser with its own outputs. A scale covers `span` rows and columns."""

    def __init__(self, m: int, k: int, granularity: str, given: bool = False) -> None:
        blocks = {"block_1x128": (1, 128), "block_128x128": (128, 128)}
        self.span = ({"tensor": (m, k), "row": (1, k)} | blocks)[granularity]
        problem = gs.QuantizerProblem(
            m=gs.exactly(m), k=k, granularity=gs.Granularity[granularity.upper()], given_scale=given
        )
        self.quantizer = context().compile_quantizer(problem)
        self.q = torch.empty(m, k, device="cuda", dtype=FP8)
        self.scale = torch.full((m // self.span[0], k // self.span[1]), 2**-6, device="cuda")
        self.workspace = torch.empty(self.quantizer.workspace_bytes // 4, device="cuda")

    def __call__(self, x: Tensor) -> Tensor:
        tensors = {"x": x, "q": self.q, "scale": self.scale, "workspace": self.workspace}
        addresses = {name: each.data_ptr() for name, each in tensors.items()}
        self.quantizer.launch(gs.QuantizerArgs(**addresses), stream())
        return self.q

    def restored(self) -> Tensor:
        scales = self.scale.repeat_interleave(self.span[0], 0).repeat_interleave(self.span[1], 1)
        return self.q.float() * scales


def compare_quantizers() -> None:
    m, k = 8192, 7168
    inputs = [normal(m, k) for _ in range(3)]
    contenders: dict[str, list[Step]] = {
        "copy": [functools.partial(torch.empty_like(x).copy_, x) for x in inputs]
    }
    # A tensor's scale is known only after a first pass, so that quantiser reads x twice.
    bytes_each = {"copy": 4, "tensor": 5}
    for name in ("tensor", "tensor, given", "row", "block_1x128", "block_128x128"):
        contenders[name] = []
        for x in inputs:
            quantize = Quantize(m, k, name.split(",")[0], given="given" in name)
            quantize(x)
            require_close(name, quantize.restored(), x.float(), 3e-2)
            contenders[name].append(functools.partial(quantize, x))
    us = race(contenders, repeats=4)
    rates = {name: bytes_each.get(name, 3) * m * k / time / 1e6 for name, time in us.items()}
    for name, rate in rates.items():
        print(f"{m} x {k}, {name}: {us[name]:.1f} us, {rate:.2f} TB/s, {rate / rates['copy']:.0%}")


def quantize_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax(1, keepdim=True).float() / FP8_MAX).clamp(min=2**-126)
    return (x / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8), scale


def swiglu(both: Tensor) -> Tensor:
    gate, up = both.float().chunk(2, 1)
    return functional.silu(gate) * up


@functools.cache
def compiled_steps() -> tuple[Callable[[Tensor], Scaled], Callable[[Tensor], Scaled]]:
    """What PyTorch does before each of the two products, as one compiled function each."""
    second = torch.compile(lambda both: quantize_rows(swiglu(both)), dynamic=False)
    return torch.compile(quantize_rows, dynamic=False), second


HIDDEN, INNER = 4096, 14336


def pytorch_mlp(x: Tensor, up: Scaled, down: Scaled, fast: bool) -> Tensor:
    def linear(a: Scaled, b: Scaled) -> Tensor:
        return torch._scaled_mm(
            a[0], b[0].T, a[1], b[1].T, out_dtype=torch.bfloat16, use_fast_accum=fast
        )

    first, second = compiled_steps()
    return linear(second(linear(first(x), up)), down)


def our_mlp(x: Tensor, up: Scaled, down: Scaled, fast: bool) -> Step:
    m = len(x)
    common = {"m": gs.exactly(m), "a": gs.Type.E4M3, "scaling": gs.Scaling.ROW, "fast_accum": fast}
    gated = gs.Problem(n=2 * INNER, k=HIDDEN, epilogue=b"silu(gate) * up", **common)
    layers = [
        (Quantize(m, HIDDEN, "row"), context().compile(gated, STATIC), up, normal(m, INNER)),
        (
            Quantize(m, INNER, "row"),
            context().compile(gs.Problem(n=HIDDEN, k=INNER, **common), STATIC),
            down,
            normal(m, HIDDEN),
        ),
    ]

    def step() -> Tensor:
        y = x
        for quantize, gemm, (b, scale_b), d in layers:
            y = product(gemm, d, a=quantize(y), b=b, scale_a=quantize.scale, scale_b=scale_b)
        return y

    return step


def compare_mlp() -> None:
    """Llama-3.1-8B's MLP in FP8 with row scales: quantise, gate and up, SwiGLU, quantise, down."""
    shapes = ((2 * INNER, HIDDEN), (HIDDEN, INNER))
    layers = [[quantize_rows(normal(n, k, deviation=k**-0.5)) for n, k in shapes] for _ in range(2)]
    for m, fast in ((16, False), (16, True), (4096, False), (4096, True)):
        x = normal(m, HIDDEN)
        contenders: dict[str, list[Step]] = {
            "PyTorch": [functools.partial(pytorch_mlp, x, up, down, fast) for up, down in layers],
            "gemmsmith": [our_mlp(x, up, down, fast) for up, down in layers],
        }
        up, down = (q.float() * scale for q, scale in layers[0])
        for name, steps in contenders.items():
            require_close(name, steps[0](), swiglu(x.float() @ up.T) @ down.T, 6e-2)
        us = race(contenders, repeats=math.ceil(128 / m))
        print(
            f"MLP, m {m}, {'fast' if fast else 'promoted'} sums: PyTorch {us['PyTorch']:.1f} us, "
            f"gemmsmith {us['gemmsmith']:.1f} us, {us['PyTorch'] / us['gemmsmith']:.2f}x"
        )


def main() -> None:
    parts = {"epilogue": compare_epilogue, "quantizers": compare_quantizers, "mlp": compare_mlp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", help=f"of {', '.join(parts)}; all by default")
    for name in parser.parse_args().part or parts:
        if name not in parts:
            parser.error(f"there is no part {name}")
        parts[name]()


if __name__ == "__main__":
    main()
