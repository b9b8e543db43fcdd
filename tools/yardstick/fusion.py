"""A fused epilogue, the quantisers, the norms, and an MLP."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import adapter
import torch
from race import Call, Inputs, Prepare, Trial, Unpack, measure
from results import OURS, Row
from torch import Tensor
from torch.nn import functional

import gemmsmith as gs
import gemmsmith.torch as gt

Scaled = tuple[Tensor, Tensor]
FP8, FP8_MAX = torch.float8_e4m3fn, 448
SIDE = 4096
HIDDEN, INNER = 4096, 14336  # Of Llama 3.1 8B.


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) * deviation


def refresh(t: Inputs) -> None:
    t.x.normal_()


def product(problem: gs.Problem, d: Tensor, **arguments: Any) -> Call:
    return adapter.launcher(
        adapter.compiled(problem, static_weights=True), {"d": d, **arguments}, d
    )


EXPRESSION = "gelu(acc + bias[n]) + residual[m,n]"


def epilogue() -> Iterator[Row]:
    """Beside the plain product, whose result gets the epilogue untimed."""
    sizes: dict[str, Any] = {"m": SIDE, "n": SIDE, "k": SIDE}

    def make_inputs() -> Inputs:
        b = normal(SIDE, SIDE, deviation=SIDE**-0.5)
        return Inputs(x=normal(SIDE, SIDE), b=b, bias=normal(SIDE), residual=normal(SIDE, SIDE))

    def finish(t: Inputs, acc: Tensor) -> Tensor:
        return functional.gelu(acc.float() + t.bias) + t.residual

    def reference(t: Inputs) -> list[Tensor]:
        return [finish(t, t.x.float() @ t.b.float().T)]

    def plain(t: Inputs) -> tuple[Call, Unpack]:
        call = product(gs.Problem(**sizes), torch.empty_like(t.x), a=t.x, b=t.b)
        return call, functools.partial(finish, t)

    def fused(t: Inputs) -> Call:
        operands = (gs.NamedOperand("residual", "bf16"),)
        problem = gs.Problem(**sizes, bias="bf16", epilogue=EXPRESSION, operands=operands)
        named = {"residual": t.residual}
        return product(problem, torch.empty_like(t.x), a=t.x, b=t.b, bias=t.bias, operands=named)

    work = 2 * SIDE**3, 8 * SIDE**2
    trial = Trial(EXPRESSION, "bf16", work, make_inputs, refresh, reference)
    yield measure(trial, {"plain": plain}, {OURS: fused})


class Quantize:
    """A quantiser of `x`, with its own outputs. A scale covers `span` rows and columns."""

    def __init__(self, x: Tensor, granularity: Any, given: bool = False) -> None:
        m, k = x.shape
        blocks = {"block_1x128": (1, 128), "block_128x128": (128, 128)}
        self.span = ({"tensor": (m, k), "row": (1, k)} | blocks)[granularity]
        problem = gs.QuantizerProblem(m=m, k=k, granularity=granularity, given_scale=given)
        quantizer = adapter.context().compile_quantizer(problem)
        self.q = torch.empty_like(x, dtype=FP8)
        self.scale = torch.full((m // self.span[0], k // self.span[1]), 2**-6, device="cuda")
        self.launch = adapter.bound(quantizer, quantizer.launch, x=x, q=self.q, scale=self.scale)

    def __call__(self) -> Tensor:
        self.launch()
        return self.q

    def restore(self, q: Tensor) -> Tensor:
        scales = self.scale.repeat_interleave(self.span[0], 0).repeat_interleave(self.span[1], 1)
        return q.float() * scales


def quantizer_beside_copy(granularity: str, given: bool = False) -> Row:
    """The copy's time is scaled to as many bytes as the quantiser must move."""
    m, k = 8192, 7168
    # A tensor's scale is known only after a first pass, so that quantiser reads x twice.
    bytes_each = 5 if granularity == "tensor" and not given else 3

    def ours(t: Inputs) -> tuple[Call, Unpack]:
        quantize = Quantize(t.x, granularity, given)
        return quantize, quantize.restore

    def copy(t: Inputs) -> Call:
        return functools.partial(torch.empty_like(t.x).copy_, t.x)

    trial = Trial(
        granularity + ", given" * given,
        "bf16",
        (0, bytes_each * m * k),
        lambda: Inputs(x=normal(m, k)),
        refresh,
        lambda t: [t.x.float()],
        tolerance=3e-2,
    )
    row = measure(trial, {"copy": copy}, {OURS: ours})
    row.us["copy"] *= bytes_each / 4
    return row


def quantizers() -> Iterator[Row]:
    yield quantizer_beside_copy("tensor", given=True)
    yield from map(quantizer_beside_copy, ("tensor", "row", "block_1x128", "block_128x128"))


def quantize_rows(x: Tensor) -> Scaled:
    scale = (x.abs().amax(1, keepdim=True).float() / FP8_MAX).clamp(min=2**-126)
    return (x / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8), scale


def norm_beside_pytorch(m: int, quantized: bool) -> Row:
    """The residual is added, and the sum is a second result."""

    def exact(t: Inputs) -> Tensor:
        return functional.rms_norm((t.x + t.residual).float(), (HIDDEN,), t.weight.float(), 1e-6)

    def stock(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        total = x + residual
        y = functional.rms_norm(total, (HIDDEN,), weight, 1e-6)
        return (*quantize_rows(y), total) if quantized else (y, total)

    def ours(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        options: dict[str, Any] = {"granularity": "row"} if quantized else {}
        y, total, *scale = gt.rms_norm(x, (HIDDEN,), weight, 1e-6, residual=residual, **options)
        return y, *scale, total

    def prepare(norm: Callable[..., tuple[Tensor, ...]], t: Inputs) -> tuple[Call, Unpack]:
        def unpack(results: Any) -> Tensor:
            return results[0].float() * (results[1] if quantized else 1)

        return lambda: norm(t.x, t.residual, t.weight), unpack

    trial = Trial(
        f"M = {m}" + ", to FP8" * quantized,
        "bf16",
        (0, (7 if quantized else 8) * m * HIDDEN),
        lambda: Inputs(x=normal(m, HIDDEN), residual=normal(m, HIDDEN), weight=normal(HIDDEN)),
        refresh,
        lambda t: [exact(t)],
        tolerance=3e-2,
    )
    peers: dict[str, Prepare] = {
        "torch": functools.partial(prepare, torch.compile(stock, dynamic=False))
    }
    return measure(trial, peers, {OURS: functools.partial(prepare, ours)})


def norms() -> Iterator[Row]:
    return (norm_beside_pytorch(m, quantized) for m in (16, 4096) for quantized in (False, True))


def swiglu(both: Tensor) -> Tensor:
    gate, up = both.float().chunk(2, 1)
    return functional.silu(gate) * up


@functools.cache
def compiled_steps() -> tuple[Callable[[Tensor], Scaled], Callable[[Tensor], Scaled]]:
    """What PyTorch does before each of the two products, as one compiled function each."""
    second = torch.compile(lambda both: quantize_rows(swiglu(both)), dynamic=False)
    return torch.compile(quantize_rows, dynamic=False), second


def pytorch_mlp(fast: bool, t: Inputs) -> Call:
    def linear(a: Scaled, b: Scaled) -> Tensor:
        return torch._scaled_mm(
            a[0], b[0].T, a[1], b[1].T, out_dtype=torch.bfloat16, use_fast_accum=fast
        )

    first, second = compiled_steps()
    return lambda: linear(second(linear(first(t.x), t.up)), t.down)


GATED = "silu(gate) * up"


def our_mlp(fast: bool, t: Inputs) -> Call:
    m, x = len(t.x), t.x
    common: dict[str, Any] = {"m": m, "a": "e4m3", "scaling": "row", "fast_accum": fast}
    steps: list[Call] = []
    for problem, (b, scale_b), d in (
        (gs.Problem(n=2 * INNER, k=HIDDEN, epilogue=GATED, **common), t.up, normal(m, INNER)),
        (gs.Problem(n=HIDDEN, k=INNER, **common), t.down, normal(m, HIDDEN)),
    ):
        quantize, x = Quantize(x, "row"), d
        scales = {"scale_a": quantize.scale, "scale_b": scale_b}
        steps += quantize, product(problem, d, a=quantize.q, b=b, **scales)
    return lambda: [step() for step in steps][-1]


def mlp_beside_pytorch(m: int, fast: bool) -> Row:
    def make_inputs() -> Inputs:
        shapes = (2 * INNER, HIDDEN), (HIDDEN, INNER)
        up, down = (quantize_rows(normal(n, k, deviation=k**-0.5)) for n, k in shapes)
        return Inputs(x=normal(m, HIDDEN), up=up, down=down)

    def reference(t: Inputs) -> list[Tensor]:
        up, down = (q.float() * scale for q, scale in (t.up, t.down))
        return [swiglu(t.x.float() @ up.T) @ down.T]

    weights = 3 * HIDDEN * INNER
    label, work = f"M = {m}" + ", fast sums" * fast, (2 * m * weights, weights + 4 * m * HIDDEN)
    return measure(
        Trial(label, "e4m3", work, make_inputs, refresh, reference, tolerance=6e-2),
        {"torch": functools.partial(pytorch_mlp, fast)},
        {OURS: functools.partial(our_mlp, fast)},
    )


def mlp() -> Iterator[Row]:
    """In FP8 with row scales: quantise, gate and up with SwiGLU, quantise, down."""
    return (mlp_beside_pytorch(m, fast) for m in (16, 4096) for fast in (False, True))
