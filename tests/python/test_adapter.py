"""The yardstick's entry for gemmsmith, on the CPU."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import makers
import pytest
import torch
from support import assert_close, dequantized, random

TOOLS = Path(__file__).parents[2] / "tools"
cases = SimpleNamespace(**runpy.run_path(TOOLS / "yardstick/cases.py"))


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("GEMMSMITH_BENCH_TARGET", "cpu")
    prepare = runpy.run_path(TOOLS / "bench/adapter.py")["prepare"]
    return lambda case, **inputs: prepare(case, SimpleNamespace(**inputs))()


def test_a_dense_product(run):
    a, b = (random(rows, 32, dtype=torch.float8_e4m3fn) for rows in (3, 8))
    scales = {"scale_a": torch.rand(()), "scale_b": torch.rand(())}
    d = run(cases.Dense(3, 8, 32, "e4m3", "tensor"), a=a, b=b, **scales)
    assert_close(d, dequantized(a, scales["scale_a"]) @ dequantized(b, scales["scale_b"]).T)


def test_experts(run):
    a, b = (random(*shape, 256, dtype=torch.float8_e4m3fn) for shape in ((5,), (2, 8)))
    scales = {"scale_a": torch.rand(5, 2), "scale_b": torch.rand(2, 1, 2)}
    d = run(cases.Grouped(2, 5, 8, 256), a=a, b=b, ends=torch.tensor([2, 5]).int(), **scales)
    exact = dequantized(a, scales["scale_a"]) @ dequantized(b, scales["scale_b"]).mT
    assert_close(d, torch.cat([exact[0, :2], exact[1, 2:]]))


@pytest.mark.parametrize("form", ["int4g32", "nvfp4"])
def test_quantised_weights(run, form):
    make = makers.modelopt if form == "nvfp4" else makers.FORMATS["int4"]
    layer, a = make(random(8, 256, dtype=torch.bfloat16)), random(3, 256, dtype=torch.bfloat16)
    t = layer.tensors
    codes = t.get("weight", t.get("weight_packed")).view(torch.uint8)
    weight = SimpleNamespace(
        format=form, values=codes, scales=t["weight_scale"], overall=t.get("weight_scale_2")
    )
    case = type("Quantized", (SimpleNamespace,), {})(m=3, n=8, k=256, weights=form, dtype="bf16")
    assert_close(run(case, a=a, scale_a=None, weight=weight), a.double() @ layer.values.double().T)


def test_each_a_with_each_b(run):
    a, b = random(2, 3, 16, dtype=torch.int8), random(2, 5, 16, dtype=torch.int8)
    d = run(cases.Batched(4, 3, 5, 16, cross=True), a=a, b=b)
    assert torch.equal(d.double(), (a.double()[:, None] @ b.double().mT).flatten(0, 1))


def test_training_a_convolution(run):
    case = cases.Patch((2, 3, 1, 4, 4), 5, (1, 2, 2))
    shapes = case.x, (5, 3, 1, 2, 2), (2, 5, 1, 2, 2)
    x, w, dy = (random(*shape, dtype=torch.bfloat16) for shape in shapes)
    wide = x.double().requires_grad_(), w.double().requires_grad_()
    y = torch.conv3d(*wide, stride=case.kernel)
    exact = y.detach(), *torch.autograd.grad(y, wide, dy.double())
    for result, expected in zip(run(case, x=x, w=w, dy=dy), exact, strict=True):
        assert_close(result, expected)


def test_an_unknown_kind_of_case_is_declined(run):
    with pytest.raises(NotImplementedError, match="SimpleNamespace"):
        run(SimpleNamespace())


def test_the_race_on_the_cpu_times_only_right_results(monkeypatch):
    script = runpy.run_path(TOOLS / "yardstick/cpu.py")
    monkeypatch.setitem(script["race"].__globals__, "ROUNDS", 1)
    x, weight = (script["matrix"](rows, 32, torch.int8) for rows in (3, 8))
    assert min(script["race"](x, weight)) > 0
    monkeypatch.setattr(torch, "_int_mm", lambda a, b: a.int() @ b.int() + 1)
    with pytest.raises(SystemExit, match="stock is wrong"):
        script["race"](x, weight)
