"""Autocast, and its cache of cast weights."""

import contextlib
import copy
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_close, random
from torch import nn
from torch.utils.checkpoint import checkpoint

import gemmsmith.torch as gt

BF16 = torch.bfloat16


def test_functions_follow_autocast(device):
    x, weight = random(20, 256, device=device), random(3, 144, 256, device=device, grad=True)
    bias = random(3, 144, device=device)
    ends = torch.tensor([20, 20, 20], dtype=torch.int32, device=device)
    exact = x.to(BF16).double() @ weight[0].to(BF16).double().T
    with torch.autocast(device, BF16):
        y, batch = gt.linear(x, weight[0]), gt.bmm(x[None], weight[:1].mT)
        experts = gt.grouped_mm(x, weight.mT, ends, bias=bias)
    assert y.dtype == batch.dtype == experts.dtype == BF16
    assert_close(y, exact)
    assert_close(batch[0], exact)
    assert_close(experts, exact + bias[0].to(BF16))
    y.sum().backward()
    assert weight.grad.dtype == torch.float32


@pytest.fixture(params=["linear", "conv"])
def layers(request, device):
    """A stock layer, ours, and an input."""
    is_linear = request.param == "linear"
    stock = (nn.Linear(8, 8) if is_linear else nn.Conv2d(8, 8, 2, 2)).to(device)
    ours = copy.deepcopy(stock)
    gt.swap(ours)
    return stock, ours, random(*((3, 8) if is_linear else (2, 8, 4, 4)), device=device, grad=True)


@pytest.mark.parametrize(("cache_enabled", "copies"), [(True, 1), (False, 3)])
def test_calls_share_a_cast_weight_until_the_region_ends(layers, cache_enabled, copies):
    def pack(saved):
        if saved.shape == layer.weight.shape:
            casts.append(saved.untyped_storage())
        return saved.detach()

    *both, x = layers
    for layer in both:
        casts = []
        region = torch.autocast(x.device.type, BF16, cache_enabled=cache_enabled)
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved), region:
            for _ in range(3):
                layer(x)
            assert len({cast.data_ptr() for cast in casts}) == copies
            cast = weakref.ref(casts.pop())
            casts.clear()
            assert (cast() is not None) == cache_enabled
        assert cast() is None


def story_of(layer, x):
    """The results of calls between which the weight, the region and the gradient mode change."""

    def call(mode=contextlib.nullcontext):
        with mode():
            results.append(layer(x))
        layer.weight.data.add_(1)

    results, kind = [], x.device.type
    with torch.autocast(kind, BF16):
        call(torch.no_grad)
        call()
        call(lambda: torch.autocast(kind, BF16))
        call()
        torch.clear_autocast_cache()
        call()
    with torch.autocast(kind, BF16):
        call()
    with torch.autocast(kind, BF16):
        call(torch.inference_mode)
    sum(y.sum() for y in results if y.requires_grad).backward()
    return results, layer.weight.grad, layer.bias.grad


@pytest.mark.skipif(torch.__version__ < "2.11", reason="PyTorch's cache loses gradients")
def test_the_cache_is_cleared_when_pytorchs_is(layers):
    stock, ours, x = layers
    torch.testing.assert_close(story_of(ours, x), story_of(stock, x), rtol=0.02, atol=0.05)


def test_a_checkpoint_that_starts_a_region(layers):
    stock, ours, x = layers
    for layer in (stock, ours):
        with torch.autocast(x.device.type, BF16):
            y = checkpoint(layer, x, use_reentrant=False) + checkpoint(
                layer, x, use_reentrant=False
            )
        y.sum().backward()
    torch.testing.assert_close(ours.weight.grad, stock.weight.grad, rtol=0.02, atol=0.05)


def test_a_region_in_another_thread_sees_a_new_weight(layers):
    def call():
        with torch.autocast(x.device.type, BF16):
            return ours(x)

    stock, ours, x = layers
    with torch.autocast(x.device.type, BF16), ThreadPoolExecutor() as pool:
        ours(x)
        for layer in (stock, ours):
            layer.weight.data.add_(1)
        torch.testing.assert_close(pool.submit(call).result(), stock(x), rtol=0.02, atol=0.05)
