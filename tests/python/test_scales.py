"""Scales whose shapes fit several modes."""

import itertools

import pytest
import torch
from support import assert_close, dequantized, random

import gemmsmith as gs
import gemmsmith.torch as gt

E4M3 = torch.float8_e4m3fn
BY_COLUMNS = gs.Layout(transposed=True)


def by_columns(x, gap=0):
    return torch.nn.functional.pad(x.mT, (0, gap)).contiguous().mT[..., : x.shape[-2], :]


# The problem's fields, and the shapes of the scales at an M.
LAYERS = {
    "row": ({"scaling": "row"}, lambda m: [(m, 1), (1, 32)]),
    "row_as_vectors": ({"scaling": "row"}, lambda m: [(m,), (32,)]),
    "row_tensor": ({"scaling": "row_tensor"}, lambda m: [(m, 1), ()]),
    "row_tensor_as_matrices": ({"scaling": "row_tensor"}, lambda m: [(m, 1), (1, 1)]),
    "tensor_row": ({"scaling": "tensor_row"}, lambda m: [(1,), (1, 32)]),
    "tensor_row_as_matrices": ({"scaling": "tensor_row"}, lambda m: [(1, 1), (1, 32)]),
    "tensor": ({"scaling": "tensor"}, lambda m: [(1, 1), (1, 1)]),
    "one_column": ({"scaling": "row_tensor", "n": 1}, lambda m: [(m, 1), (1, 1)]),
    "one_block": ({"scaling": "block", "k": 128}, lambda m: [(m, 1), (1, 1)]),
    "one_block_of_k": ({"scaling": "block_1x128", "k": 128}, lambda m: [(m, 1), (1, 32)]),
    "one_block_of_n": (
        {"scaling": "block", "scale_b_layout": BY_COLUMNS},
        lambda m: [(m, 2), (2, 1)],
    ),
    "by_columns": ({"scaling": "block", "scale_a_layout": BY_COLUMNS}, lambda m: [(m, 2), (2, 1)]),
    "one_expert": ({"scaling": "row_tensor", "form": "experts"}, lambda m: [(m, 1), (1, 1, 1)]),
}


def problem_of(name):
    return gs.Problem(**{"m": gs.up_to(8), "n": 32, "k": 256, "a": "e4m3"} | LAYERS[name][0])


def check(name, m, device):
    problem = problem_of(name)
    a, weight = (random(rows, problem.k, device=device, dtype=E4M3) for rows in (m, problem.n))
    scale_a, scale_b = (torch.rand(shape, device=device) + 0.5 for shape in LAYERS[name][1](m))
    if problem.scale_a_layout.transposed:
        scale_a = by_columns(scale_a, gap=m // 4)
    if problem.form == "experts":
        ends = torch.tensor([m], dtype=torch.int32, device=device)
        y, scale_b = gt.grouped_mm(a, weight.T[None], ends, scale_a, scale_b), scale_b[0]
    else:
        y = gt.scaled_mm(a, weight.T, scale_a, scale_b)
    assert_close(y, dequantized(a, scale_a) @ dequantized(weight, scale_b.t()).T)


@pytest.mark.parametrize("name", LAYERS)
def test_every_row_count_finds_the_precompiled_problem(device, tmp_path, name):
    target = gt._devices.context(0 if device == "cuda" else -1).target
    gs.Context(target, cache_dir=tmp_path / "image").precompile(problem_of(name))
    image = {"cache_dir": tmp_path / "own", "cache_layers": [tmp_path / "image"]}
    for on_miss, order in itertools.product(["fail", "compile"], [(1, 2, 4), (4, 1)]):
        gt.configure(max_tokens=8, on_miss=on_miss, **image)
        for m in order:
            check(name, m, device)
        assert gt.counters(device).missed == 0


@pytest.mark.parametrize(
    ("name", "order"),
    [(name, (2, 1)) for name in LAYERS]
    + [(name, (1, 2)) for name in ("row", "row_as_vectors", "row_tensor", "tensor_row", "tensor")],
)
def test_a_layer_keeps_to_one_problem_with_no_cache(monkeypatch, name, order):
    def compiled(compile, device, problem, options, original=gt._products.compiled):
        problems.add(problem)
        return original(compile, device, problem, options)

    problems = set()
    monkeypatch.setattr(gt._products, "compiled", compiled)
    monkeypatch.setattr(gt._handles, "_is_cached", lambda *_: False)
    gt.configure(max_tokens=8)
    for m in order:
        check(name, m, "cpu")
    assert len(problems) == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("stored", [torch.float8_e4m3fn, torch.int8])
def test_wide_activations_take_weights_of_eight_bits(device, dtype, stored):
    x = random(5, 160, device=device, dtype=dtype)
    w, scale = gt.quantize(random(2, 24, 160, device=device), dtype=stored)
    ends = torch.tensor([2, 5], dtype=torch.int32, device=device)

    def both(x):
        dense = gt.scaled_mm(x, w[0].T, None, scale[0].T)
        return dense, gt.grouped_mm(x, w.mT, ends, scale_b=scale.mT)

    exact = x.double() @ dequantized(w, scale).mT
    for dense, grouped in both(x), torch.compile(both, backend="aot_eager", fullgraph=True)(x):
        assert dense.dtype == grouped.dtype == dtype
        assert_close(dense, exact[0])
        assert_close(grouped, torch.cat([exact[0, :2], exact[1, 2:]]))
    assert gt.scaled_mm(x.to("meta"), w[0].T.to("meta"), None, scale[0].T.to("meta")).dtype == dtype
    with pytest.raises(gs.Error, match=r"scale_b is \[24, 1\]"):
        gt.scaled_mm(x, w[0].T, None, scale[0])
