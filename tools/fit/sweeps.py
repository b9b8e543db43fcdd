"""The problems whose schedules are timed, by kind."""

import random
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import adapter
import layers as mixtures
from cases import DEEPSEEK_V3, Experts, drawn_sizes

# The N and K of each model's four layers.
FITTED = {
    "Llama 3.1 8B": [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)],
    "Llama 3.1 70B, an eighth": [(1280, 8192), (8192, 1024), (7168, 8192), (8192, 3584)],
    "Llama 3.2 3B": [(5120, 3072), (3072, 3072), (16384, 3072), (3072, 8192)],
}
HELD_OUT = {
    "Qwen2.5 7B": [(4608, 3584), (3584, 3584), (37888, 3584), (3584, 18944)],
    "Mistral NeMo": [(6144, 5120), (5120, 4096), (28672, 5120), (5120, 14336)],
    "Gemma 3 4B": [(4096, 2560), (2560, 2048), (20480, 2560), (2560, 10240)],
}
FITTED_EXPERTS = {
    "Kimi K2.5, an eighth": (mixtures.KIMI_TP8, ["int4g32"]),
    "gpt-oss-20b": (mixtures.GPT_OSS_20B, ["mxfp4"]),
    "DeepSeek-V3, an eighth": (mixtures.DEEPSEEK_TP8, ["e4m3"]),
    "Mixtral 8x7B, a quarter": ((8, 2, 4096, 3584), ["bf16", "e4m3"]),
    "Qwen3 30B-A3B": (mixtures.QWEN3_30B, ["bf16", "e4m3"]),
}
HELD_OUT_EXPERTS = {"OLMoE 1B-7B": ((64, 8, 2048, 1024), ["int4g128", "e4m3"])}
FORMATS = [
    {"a": a, "packing": packing}
    for a in ("bf16", "e4m3")
    for packing in (adapter.PACKINGS["int4g128"], adapter.PACKINGS["mxfp4"])
]
BF16: dict[str, Any] = {"a": "bf16"}
ROW: dict[str, Any] = {"a": "e4m3", "scaling": "row"}
BLOCK = ROW | {"scaling": "block"}
FAST = ROW | {"fast_accum": True}
TENSOR = FAST | {"scaling": "tensor"}
GATED = {"epilogue": "silu(gate) * up"}
HEADS = [(128256, 4096), (151936, 2048)]


class Case(NamedTuple):
    model: str
    held_out: bool
    fields: dict[str, Any]
    #: The layer that a product of experts is part of.
    layer: Experts | None = None

    @property
    def format(self) -> str:
        names = "a", "scaling", "fast_accum", "packing", "epilogue"
        return " ".join(str(self.fields.get(name)) for name in names)


def layers() -> Iterator[tuple[str, bool, dict[str, int]]]:
    for model, sizes in (FITTED | HELD_OUT).items():
        for n, k in sizes:
            yield model, model in HELD_OUT, {"n": n, "k": k}


def large() -> Iterator[Case]:
    """A prefill's products, which run at the power limit."""
    draw = random.Random(1)
    for i, (_, held_out, layer) in enumerate(layers()):
        other = {"m": round(2 ** draw.uniform(9.5, 13)), **(FAST, ROW, BLOCK)[i % 3]}
        for fields in ({"m": 4096, **BF16}, other):
            yield Case("Large layers", held_out, layer | fields | (GATED if i % 4 == 2 else {}))


def gated() -> Iterator[Case]:
    draw = random.Random(2)
    for (model, sizes), fields in product((FITTED | HELD_OUT).items(), (BF16, BF16, FAST, BLOCK)):
        m, (n, k) = round(2 ** draw.uniform(6.5, 11)), sizes[2]
        yield Case("Gated layers", model in HELD_OUT, {"m": m, "n": n, "k": k, **fields, **GATED})


def decoding() -> Iterator[Case]:
    """Drawn layers, with the batches that a server's graphs have."""
    draw = random.Random(3)
    for count, fields in ((36, BF16), (48, ROW), (60, BLOCK)):
        for i, (_, n, k) in enumerate(drawn_sizes(count, f"Decoding {fields}")):
            m = draw.choice((1, 1, 4, 8, 16, 16, 32, 48, 64, 64, 96, 128, 128))
            yield Case("Decoding", i % 4 == 0, {"m": m, "n": n, "k": k, **fields})


def batches() -> Iterator[Case]:
    """Cubes, and drawn sizes, of up to 16 million results in all."""
    cubes = (512, 32), (512, 64), (512, 128), (256, 256), (16, 256), (128, 64), (2048, 64)
    sizes = [(batch, side, side, side, a) for batch, side in cubes for a in ("bf16", "int8")]
    draw = random.Random(4)
    for _ in range(24):
        m, n, k = draw.choices((32, 64, 128, 256), k=3)
        sizes.append((int(2 ** draw.uniform(19, 24)) // (m * n), m, n, k, "bf16"))
    for i, (batch, m, n, k, a) in enumerate(sizes):
        fields = {"m": m, "n": n, "k": k, "batch": batch, "a": a, "form": "strided"}
        yield Case("Batches", i >= len(sizes) - 8, fields)


def dense() -> Iterator[Case]:
    """Models' layers have few tokens and many. Those in between are drawn as for `any-shape`."""
    draw = random.Random(0)
    for (model, held_out, layer), fields in product(layers(), (BF16, ROW, BLOCK)):
        for octaves in ((0, 6), (11, 12.5)):
            m = round(2 ** draw.uniform(*octaves))
            yield Case(model, held_out, {"m": m, **layer, **fields})
    for m, (n, k) in product((1, 16, 64, 128, 512, 4096), DEEPSEEK_V3):
        yield Case("DeepSeek-V3", False, {"m": m, "n": n, "k": k, **BLOCK})
    for m, (n, k) in product((1, 16, 128), HEADS):
        yield Case("Heads", False, {"m": m, "n": n, "k": k, **BF16})
    for m, (n, k) in product((24, 200, 4096), [(4096, 4096), (1024, 2048)]):
        yield Case("FP32", False, {"m": m, "n": n, "k": k, "a": "f32"})
    for side, k in product((2048, 4096, 8192), (512, 4096)):
        yield Case("Squares", False, {"m": side, "n": side, "k": k, **BF16})
    for model, share in (("Drawn layers", 2), ("Other drawn layers", 1)):
        for count, fields in ((50, BF16), (22, ROW), (22, BLOCK)):
            for m, n, k in drawn_sizes(share * count, f"{model} {fields}"):
                yield Case(model, share == 1, {"m": m, "n": n, "k": k, **fields})
    for count, fields in ((70, BF16), (16, ROW), (40, BLOCK), (24, FAST)):
        for m, n, k in drawn_sizes(count, f"More {fields}"):
            yield Case("More drawn layers", False, {"m": m, "n": n, "k": k, **fields})
    outputs = (8192, 8192), (3000, 14336), (4096, 24576)
    for (m, n), k, fields in product(outputs, (512, 1024), (BF16, ROW, BLOCK, FAST, TENSOR)):
        yield Case("Short K", False, {"m": m, "n": n, "k": k, **fields})
    for i, fields in enumerate([BF16] * 30 + [ROW, BLOCK] * 6):
        m, n, k = draw.randint(96, 512), 512 * draw.randint(2, 8), 256 * draw.randint(32, 112)
        yield Case("Long K", i % 3 == 0, {"m": m, "n": n, "k": k, **fields})
    for m, (n, k) in product((1, 8), [(28672, 4096), (24576, 3072), (27648, 5120), (22016, 4096)]):
        yield Case("Wide layers", False, {"m": m, "n": n, "k": k, **BF16})
    for m, (n, k) in product((4, 48, 400), [(128, 2048), (576, 7168)]):
        yield Case("Narrow layers", False, {"m": m, "n": n, "k": k, **BF16})
    yield from large()
    yield from gated()
    yield from decoding()
    yield from batches()


def mixed() -> Iterator[Case]:
    for model, held_out, layer in layers():
        for m in (4, 16, 24, 64) if held_out else (1, 16, 32, 64):
            fields = {"m": m, **layer, "a": "bf16", "b": "e4m3", "scaling": "weight_row"}
            yield Case(model, held_out, fields)


def packed() -> Iterator[Case]:
    """Each layer has all sizes in int4, and takes its turn with each of the other formats."""
    for i, (model, held_out, layer) in enumerate(layers()):
        for j, m in enumerate((4, 24, 96, 600) if held_out else (1, 16, 32, 64, 128, 256, 2048)):
            yield Case(model, held_out, {"m": m, **layer, **FORMATS[0]})
            yield Case(model, held_out, {"m": m, **layer, **FORMATS[1 + (i + j) % 3]})


def experts() -> Iterator[Case]:
    for model, (sizes, formats) in (FITTED_EXPERTS | HELD_OUT_EXPERTS).items():
        tokens = [4, 16, 128, 1024, 4096] if sizes[0] > 8 else [1024, 4096, 16384]
        for c in mixtures.cases([(sizes, x) for x in formats], tokens):
            both = {"m": c.tokens * c.top, "a": c.dtype, "form": "experts", "batch": c.experts}
            if c.weights in adapter.PACKINGS:
                both["packing"] = adapter.PACKINGS[c.weights]
            elif c.dtype == "e4m3":
                both["scaling"] = "block"
            up = {"n": 2 * c.inner, "k": c.hidden, "gather": True, **GATED}
            down: dict[str, Any] = {"n": c.hidden, "k": c.inner}
            for own in (up, down):
                yield Case(model, model in HELD_OUT_EXPERTS, own | both, c)


KINDS = {"dense": dense, "mixed": mixed, "packed": packed, "experts": experts}
