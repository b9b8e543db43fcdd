"""On Hopper, f32 is split over the tensor cores. Nothing may show it but the time."""

import pytest
import torch

import gemmsmith.torch as gt

M, N = 64, 512
TINY = 2.0**-120

DRAWS = {
    "normal": lambda *shape: torch.randn(shape),
    "positive": lambda *shape: torch.rand(shape),
    "spread": lambda *shape: torch.randn(shape) * torch.randn(shape).mul(4).exp2(),
}


def error(result, x, weight):
    exact = x.double() @ weight.double().T
    return ((result - exact).norm() / exact.norm()).item()


@pytest.mark.parametrize("k", [256, 500, 4096])
@pytest.mark.parametrize("draw", DRAWS)
def test_its_error_is_no_larger_than_that_of_cublas(gpu, draw, k, record_property):
    x, weight = (DRAWS[draw](2048, k).to(gpu) for _ in range(2))
    errors = error(gt.linear(x, weight), x, weight), error(x @ weight.T, x, weight)
    record_property("errors", errors)
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("size", [1, TINY, torch.finfo().max / 8])
def test_every_digit_passes_through_an_identity(gpu, size):
    x, identity = torch.randn(M, N, device=gpu) * size, torch.eye(N, device=gpu)
    x[0, 0] = torch.finfo().max
    assert torch.equal(gt.linear(x, identity), x)
    assert torch.equal(gt.linear(identity, x), x.T)


def test_infinities_and_nan_come_where_they_do_in_cublas(gpu):
    x, weight = torch.randn(M, N, device=gpu), torch.randn(N, N, device=gpu)
    x[1, 3], x[2, 40], x[2, 300], x[9, 77] = torch.inf, torch.inf, -torch.inf, torch.nan
    weight[5, 3], weight[6, 3], weight[7, 3], weight[8, 100] = 0, 1, 1e-44, -torch.inf
    x[20, 200] = weight[30, 200] = 1e30
    x[21, 201], weight[31, 201] = 1e30, -1e30
    result, expected = gt.linear(x, weight), x @ weight.T
    for kind in (torch.isnan, torch.isposinf, torch.isneginf):
        assert kind(expected).any() and torch.equal(kind(result), kind(expected))


def test_a_row_keeps_its_bits_whatever_the_others_hold(gpu):
    gt.configure(batch_invariant=True, max_tokens=1024)
    x, weight = torch.randn(1024, N, device=gpu), torch.randn(N, N, device=gpu)
    alone = gt.linear(x[:1], weight)
    x[1, 0], x[2] = torch.nan, x[2] * TINY
    for m in (3, 100, 1024):
        assert torch.equal(gt.linear(x[:m], weight)[:1], alone)
