"""FP8 weights by bf16 tokens, beside the same layers with tokens that are FP8 already."""

from collections.abc import Iterator
from dataclasses import replace

import adapter
import torch
from cases import LLAMA, Dense
from forms import beside_plain
from race import Call, Inputs
from results import Row


def widened(_: Dense, t: Inputs) -> dict[str, torch.Tensor]:
    return {"a": (t.a.float() * t.scale_a[:, None]).bfloat16()}


def with_wide_tokens(c: Dense, t: Inputs) -> Call:
    gemm = adapter.gemm_for(replace(c, dtype="bf16", scaling="weight_row"), b="e4m3")
    d = t.form.a.new_empty((c.m, c.n))
    return adapter.launcher(gemm, {"a": t.form.a, "b": t.b, "scale_b": t.scale_b, "d": d}, d)


def mixed() -> Iterator[Row]:
    for m in (1, 16):
        for n, k in LLAMA:
            yield beside_plain(Dense(m, n, k, "e4m3", "row"), widened, with_wide_tokens)
