"""Times one decoding step of a Llama with random weights, under a CUDA graph, beside stock PyTorch.

Every contender runs the same torch.compile'd layer on the same weights, with its own linear
layers. Each precision and batch size compiles in a process of its own, and has the GPU to itself
while it is timed.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import random
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._inductor.config
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

import gemmsmith.torch as gt

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
ROUNDS = 21


class Weight(NamedTuple):
    values: Tensor
    #: One for each row, in FP8.
    scales: Tensor | None


class Layer(NamedTuple):
    qkv: Weight
    out: Weight
    gate_up: Weight
    down: Weight
    norms: Tensor
    #: [batch, heads, context, head_dim]. The step writes the last position.
    keys: Tensor
    values: Tensor


class Model(NamedTuple):
    embedding: Tensor
    layers: list[Layer]
    norm: Tensor
    head: Weight
    rotation: Tensor
    tokens: Tensor


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    scales = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-12) / 448
    return (x.float() / scales).to(FP8), scales


class Stock:
    def linear(self, x: Tensor, weight: Weight) -> Tensor:
        if weight.scales is None:
            return linear(x, weight.values)
        q, scales = quantize(x)
        return torch._scaled_mm(q, weight.values.T, scales, weight.scales.T, out_dtype=BF16)

    def swiglu(self, x: Tensor, weight: Weight) -> Tensor:
        gate, up = self.linear(x, weight).chunk(2, -1)
        return silu(gate) * up


class Gemmsmith(Stock):
    """Only the products differ."""

    def linear(self, x: Tensor, weight: Weight, epilogue: str = "") -> Tensor:
        if weight.scales is None:
            return gt.linear(x, weight.values, epilogue=epilogue, static_weights=True)
        q, scales = self.quantize(x, weight)
        b, scale_b = weight.values.T, weight.scales.T
        return gt.scaled_mm(q, b, scales, scale_b, epilogue=epilogue, static_weights=True)

    def quantize(self, x: Tensor, weight: Weight) -> tuple[Tensor, Tensor]:
        return quantize(x)


class Fused(Gemmsmith):
    """SwiGLU is an epilogue, and gemmsmith quantises its result."""

    def swiglu(self, x: Tensor, weight: Weight) -> Tensor:
        return self.linear(x, weight, "silu(gate) * up")

    def quantize(self, x: Tensor, weight: Weight) -> tuple[Tensor, Tensor]:
        # The compiler fuses the others' quantisers with the norms before them.
        is_down = weight.values.shape[1] > weight.values.shape[0]
        return gt.quantize(x) if is_down else quantize(x)


def run_layer(
    products: Stock, layer: Layer, rotation: Tensor, x: Tensor, residual: Tensor
) -> tuple[Tensor, Tensor]:
    batch, heads, _, head_dim = layer.keys.shape
    residual = residual + x
    qkv = products.linear(rms_norm(residual, x.shape[1:], layer.norms[0], 1e-5), layer.qkv)
    qkv = qkv.view(batch, -1, head_dim)
    first, second = qkv[:, :-heads].chunk(2, -1)
    qk = qkv[:, :-heads] * rotation[0] + torch.cat([-second, first], -1) * rotation[1]
    layer.keys[:, :, -1] = qk[:, -heads:]
    layer.values[:, :, -1] = qkv[:, -heads:]
    # The queries that share a head of keys stand as its sequence.
    queries = qk[:, :-heads].reshape(batch, heads, -1, head_dim)
    attended = scaled_dot_product_attention(queries, layer.keys, layer.values)
    residual = residual + products.linear(attended.reshape(batch, -1), layer.out)
    inner = products.swiglu(rms_norm(residual, x.shape[1:], layer.norms[1], 1e-5), layer.gate_up)
    return products.linear(inner, layer.down), residual


compiled_layer = torch.compile(run_layer, fullgraph=True, dynamic=False)


def step(products: Stock, model: Model) -> Tensor:
    x = model.embedding[model.tokens]
    residual = torch.zeros_like(x)
    for layer in model.layers:
        x, residual = compiled_layer(products, layer, model.rotation, x, residual)
    return products.linear(rms_norm(residual + x, x.shape[1:], model.norm, 1e-5), model.head)


def random_model(args: argparse.Namespace, fp8: bool, batch: int, layers: int) -> Model:
    config = args.config
    hidden, inner, words = (config[f"{key}_size"] for key in ("hidden", "intermediate", "vocab"))
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    head_dim = config.get("head_dim") or hidden // heads
    normal = functools.partial(torch.randn, dtype=BF16, device=args.device)

    def weight(n: int, k: int, quantized: bool = fp8) -> Weight:
        values = normal(n, k).mul_(k**-0.5)
        return Weight(*quantize(values)) if quantized else Weight(values, None)

    def layer() -> Layer:
        qkv, out = (
            weight((heads + 2 * kv_heads) * head_dim, hidden),
            weight(hidden, heads * head_dim),
        )
        keys, values = (normal(batch, kv_heads, args.context, head_dim) for _ in range(2))
        norms = 1 + normal(2, hidden) / 8
        return Layer(
            qkv, out, weight(2 * inner, hidden), weight(hidden, inner), norms, keys, values
        )

    angles = normal(head_dim // 2).repeat(2)
    return Model(
        embedding=normal(words, hidden),
        layers=[layer() for _ in range(layers)],
        norm=1 + normal(hidden) / 8,
        head=weight(words, hidden, quantized=False),
        rotation=torch.stack([angles.cos(), angles.sin()]),
        tokens=torch.randint(words, (batch,), device=args.device),
    )


def race(steps: dict[str, Callable[[], Tensor]]) -> dict[str, tuple[Tensor, float]]:
    """Each contender's logits, and the median milliseconds of its graph."""
    graphs, logits = {name: torch.cuda.CUDAGraph() for name in steps}, {}
    for name, graph in graphs.items():
        with torch.cuda.graph(graph):
            logits[name] = steps[name]()
    times: dict[str, list[float]] = {name: [] for name in steps}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(ROUNDS):
        for name in random.sample(list(graphs), len(graphs)):
            # The first replay hides the host's part of the second.
            graphs[name].replay()
            start.record()
            graphs[name].replay()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end))
    return {name: (logits[name].float(), statistics.median(times[name])) for name in steps}


def measure(args: argparse.Namespace, fp8: bool, batch: int, ready: Any, gpu: Any) -> None:
    contenders = {"stock": Stock(), "gemmsmith": Gemmsmith()}
    if args.fused:
        contenders["fused"] = Fused()
    try:
        torch.set_grad_enabled(False)
        torch._inductor.config.compile_threads = 1
        # Timing candidates while other processes use the GPU would pick them by chance.
        torch._inductor.config.triton.autotune_pointwise = False
        cache = {"cache_dir": args.empty, "cache_layers": [args.cache], "on_miss": "fail"}
        gt.configure(max_tokens=max(args.batch), **(cache if args.cache else {}))
        for products in contenders.values():
            step(products, random_model(args, fp8, batch, layers=2))
        torch.cuda.empty_cache()
    finally:
        ready.wait()

    with gpu:
        model = random_model(args, fp8, batch, args.config["num_hidden_layers"])
        results = race({n: functools.partial(step, p, model) for n, p in contenders.items()})
        del model
        torch.cuda.empty_cache()
        theirs, stock_ms = results.pop("stock")
        line = f"{'FP8 ' if fp8 else 'bf16'} batch {batch:2}: stock {stock_ms:.3f} ms"
        cosines = [torch.cosine_similarity(ours, theirs).min() for ours, _ in results.values()]
        for (name, (_, ms)), cosine in zip(results.items(), cosines, strict=True):
            line += f", {name} {ms:.3f} ms ({stock_ms / ms:.2f}x, cosine {cosine:.4f})"
        print(f"{line}, {gt.counters(args.device).compiled} kernels compiled", flush=True)
    # FP8 turns a difference in a last bit into one of several percent.
    if not all(cosine > (0.9 if fp8 else 0.99) for cosine in cosines):
        raise SystemExit("The logits differ.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=lambda path: json.loads(Path(path).read_bytes()))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--cache", help="take every kernel from this directory, or fail")
    parser.add_argument("--fused", action="store_true", help="also with SwiGLU as an epilogue")
    parser.set_defaults(device="cuda")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    cases = list(itertools.product((False, True), args.batch))
    # CUDA has not started here, so children may share what has been imported.
    processes = multiprocessing.get_context("fork")
    ready, gpu = processes.Barrier(len(cases)), processes.Lock()
    with tempfile.TemporaryDirectory() as args.empty:
        workers = [processes.Process(target=measure, args=(args, *c, ready, gpu)) for c in cases]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    raise SystemExit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
