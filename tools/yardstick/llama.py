"""One decoding step of Llama 3.1 8B with random weights, under a CUDA graph, beside stock PyTorch.

Both sides run the same torch.compile'd layer on the same weights, with their own linear layers.
gemmsmith's kernels come from a cache made by `precompile --model`, with a miss set to fail. Each
case compiles in a process of its own, and has the GPU to itself while it is timed.
"""

import functools
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._inductor.config
from race import Replay, leave_out, race
from results import OURS, Row
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

import gemmsmith.torch as gt

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
HIDDEN, INNER, WORDS, HEADS, KV_HEADS, LAYERS = 4096, 14336, 128256, 32, 8, 32
BATCHES, CONTEXT = (1, 16, 64), 128
CONFIG = {
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "vocab_size": WORDS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
    "torch_dtype": "bfloat16",
}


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


class Gemmsmith(Stock):
    def linear(self, x: Tensor, weight: Weight) -> Tensor:
        if weight.scales is None:
            return gt.linear(x, weight.values, static_weights=True)
        q, scales = quantize(x)
        return gt.scaled_mm(q, weight.values.T, scales, weight.scales.T, static_weights=True)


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
    both = products.linear(rms_norm(residual, x.shape[1:], layer.norms[1], 1e-5), layer.gate_up)
    gate, up = both.chunk(2, -1)
    return products.linear(silu(gate) * up, layer.down), residual


compiled_layer = torch.compile(run_layer, fullgraph=True, dynamic=False)


def step(products: Stock, model: Model) -> Tensor:
    x = model.embedding[model.tokens]
    residual = torch.zeros_like(x)
    for layer in model.layers:
        x, residual = compiled_layer(products, layer, model.rotation, x, residual)
    return products.linear(rms_norm(residual + x, x.shape[1:], model.norm, 1e-5), model.head)


def random_model(fp8: bool, batch: int, layers: int) -> Model:
    head_dim = HIDDEN // HEADS
    normal = functools.partial(torch.randn, dtype=BF16, device="cuda")

    def weight(n: int, k: int, quantized: bool = fp8) -> Weight:
        values = normal(n, k).mul_(k**-0.5)
        return Weight(*quantize(values)) if quantized else Weight(values, None)

    def layer() -> Layer:
        return Layer(
            qkv=weight((HEADS + 2 * KV_HEADS) * head_dim, HIDDEN),
            out=weight(HIDDEN, HIDDEN),
            gate_up=weight(2 * INNER, HIDDEN),
            down=weight(HIDDEN, INNER),
            norms=1 + normal(2, HIDDEN) / 8,
            keys=normal(batch, KV_HEADS, CONTEXT, head_dim),
            values=normal(batch, KV_HEADS, CONTEXT, head_dim),
        )

    angles = normal(head_dim // 2).repeat(2)
    return Model(
        embedding=normal(WORDS, HIDDEN),
        layers=[layer() for _ in range(layers)],
        norm=1 + normal(HIDDEN) / 8,
        head=weight(WORDS, HIDDEN, quantized=False),
        rotation=torch.stack([angles.cos(), angles.sin()]),
        tokens=torch.randint(WORDS, (batch,), device="cuda"),
    )


CONTENDERS = {"torch": Stock(), OURS: Gemmsmith()}


def time_step(fp8: bool, batch: int) -> Row:
    label, model = f"{'FP8' if fp8 else 'bf16'}, batch {batch}", random_model(fp8, batch, LAYERS)
    field = {
        name: Replay([functools.partial(step, products, model)], launches=1)
        for name, products in CONTENDERS.items()
    }
    times = race({name: replay.time for name, replay in field.items()})
    theirs, ours = (torch.as_tensor(replay.results[0]).float() for replay in field.values())
    cosine = torch.cosine_similarity(ours, theirs).min()
    # FP8 turns a difference in a last bit into one of several percent.
    if not cosine > (0.9 if fp8 else 0.99):
        leave_out(label, OURS, f"its logits have a cosine of {cosine:.4f} to stock's")
        del times[OURS]
    return Row(label, 0, times)


def run_case(folder: Path, ready: Any, gpu: Any, fp8: bool, batch: int) -> Row:
    try:
        torch.cuda.set_stream(torch.cuda.Stream())
        torch.set_grad_enabled(False)
        torch._inductor.config.compile_threads = 1
        # Timing candidates while other processes use the GPU would pick them by chance.
        torch._inductor.config.triton.autotune_pointwise = False
        gt.configure(max_tokens=max(BATCHES), cache_dir=folder / "kernels", on_miss="fail")
        for products in CONTENDERS.values():
            step(products, random_model(fp8, batch, layers=2))
        torch.cuda.empty_cache()
    finally:
        ready.wait()
    with gpu:
        row = time_step(fp8, batch)
        torch.cuda.empty_cache()
    return row


def precompile(folder: Path) -> None:
    (folder / "config.json").write_text(json.dumps(CONFIG))
    command = [sys.executable, "-m", "gemmsmith", "precompile", "--model", str(folder)]
    command += ["--max-tokens", str(max(BATCHES)), "--cache-dir", str(folder / "kernels")]
    for types in ([], ["--dtype", "e4m3", "--scaling", "row"]):
        subprocess.run(command + types, check=True, stdout=subprocess.DEVNULL)


def llama() -> Iterator[Row]:
    cases = [(fp8, batch) for fp8 in (False, True) for batch in BATCHES]
    processes = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        processes.Manager() as manager,
        ProcessPoolExecutor(len(cases), processes) as pool,
    ):
        precompile(Path(folder))
        shared = Path(folder), manager.Barrier(len(cases)), manager.Lock()
        for future in [pool.submit(run_case, *shared, *case) for case in cases]:
            yield future.result()
