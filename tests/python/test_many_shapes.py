"""Memory and compilations do not grow with the number of shapes."""

import itertools
import pathlib

import pytest
import torch
from support import assert_close, random

import gemmsmith as gs
import gemmsmith.torch as gt


def footprint():
    """Resident megabytes, and mappings."""
    resident = int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20
    return resident, len(pathlib.Path("/proc/self/maps").read_text().splitlines())


def batches(i):
    batch, m = 2 + i // 60, 1 + i % 60
    gt.bmm(torch.ones(batch, m, 16), torch.ones(batch, 16, 16))


def training(i):
    weight = torch.ones(4, 4, requires_grad=True)
    gt.linear(torch.ones(1 + i, 4), weight).sum().backward()


def convolutions(i):
    gt.Conv1d(2, 2, 2, 2)(torch.ones(1 + i % 3, 2, 2 + i // 3))


@pytest.mark.parametrize("step", [batches, training, convolutions])
def test_thousands_of_shapes(step):
    gt.configure(max_tokens=4096)
    most = gt._handles.MOST_HANDLES
    for i in range(most + 200):
        step(i)
    before = footprint()
    for i in range(most + 200, 3 * most):
        step(i)
    megabytes, mappings = (now - then for now, then in zip(footprint(), before, strict=True))
    assert megabytes < 10
    assert mappings < 100
    assert gt.counters("cpu").compiled < 64
    assert all(table.cache_info().maxsize for table in gt._settings._tables)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8])
def test_bmm_stops_compiling_once_its_ration_is_spent(device, dtype, tmp_path, monkeypatch):
    def check(m, n, k):
        a, b = (random(2, *shape, device=device, dtype=dtype) for shape in [(m, k), (k, n)])
        assert_close(gt.bmm(a, b), a.double() @ b.double(), 5e-3)
        return gt.counters(device).compiled

    monkeypatch.setattr(gt._batches, "_MOST_KERNELS", 1)
    gt.configure(cache_dir=tmp_path)
    assert check(19, 48, 112) > 0
    counts = {check(m, n, k) for m, n, k in itertools.product((3, 70), (16, 96), (32, 80))}
    # The CPU has few kernels of int8 as it is.
    assert len(counts) == 1 or (device, dtype) == ("cpu", torch.int8)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
def test_one_schedule_serves_every_shape_of_8_bits(target):
    context, options = gs.Context(target), gs.Options(schedule=gt._batches._ONE_FOR_ALL_SHAPES)
    sources = set()
    for batch, m, n, k in itertools.product((2, 99), (1, 40, 900), (16, 208, 512), (16, 96, 512)):
        rows = gs.Range(m, max(m, gt._batches._LARGE_SIDE))
        problem = gs.Problem(m=rows, n=n, k=k, a="int8", form="strided", batch=batch)
        sources.add(context.emit(problem, options))
    assert len(sources) <= 4


def test_a_convolution_stops_compiling_once_its_ration_is_spent(device, tmp_path, monkeypatch):
    monkeypatch.setattr(gt._convolutions, "_MOST_KERNELS", 1)
    gt.configure(cache_dir=tmp_path)
    layer, exact = gt.Conv1d(3, 11, 5, 5, device=device), torch.nn.Conv1d(3, 11, 5, 5).double()
    exact.to(device).load_state_dict(layer.state_dict())
    counts = set()
    for length in (10, 15, 27, 10):
        x = random(2, 3, length, device=device)
        for y in (layer(x), exact(x.double())):
            y.sum().backward()
        assert_close(layer(x), y)
        assert_close(layer.weight.grad, exact.weight.grad)
        counts.add(gt.counters(device).compiled)
    assert len(counts) == 1
    assert min(counts) > 0
