"""The forms of `grouped_mm`, and their gradients."""

from itertools import pairwise

import pytest
import torch
from support import assert_close, random

import gemmsmith.torch as gt
from gemmsmith import Error

# One group is empty, and the last end leaves 3 of the 40 to none.
ENDS = [7, 7, 30, 37]
FORMS = {"m": ((40, 24), (4, 24, 16)), "n": ((4, 16, 24), (24, 40)), "k": ((16, 40), (40, 24))}


def exactly(a, b):
    parts, place = [], torch.arange(40, device=a.device)
    for i, (first, end) in enumerate(pairwise([0, *ENDS])):
        own = (place >= first) & (place < end)
        if b.dim() == 3:
            parts.append((a * own[:, None]) @ b[i])
        else:
            parts.append(a[i] @ (b * own) if a.dim() == 3 else (a * own) @ b)
    return torch.stack(parts) if a.dim() == b.dim() else sum(parts)


def with_gradients(multiply, a, b, dy):
    y = multiply(a, b)
    return y, *torch.autograd.grad(y, (a, b), dy.to(y.dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("ragged", FORMS)
def test_each_form_has_gradients(device, ragged, dtype):
    a, b = (random(*shape, device=device, dtype=dtype, grad=True) for shape in FORMS[ragged])
    ends = torch.tensor(ENDS, dtype=torch.int32, device=device)
    dy = torch.randn_like(exactly(a, b))
    found = with_gradients(lambda a, b: gt.grouped_mm(a, b, ends), a, b, dy)
    for result, exact in zip(
        found, with_gradients(exactly, a.double(), b.double(), dy), strict=True
    ):
        assert_close(result, exact)


@pytest.mark.parametrize("ragged", FORMS)
def test_each_form_is_traced(ragged):
    a, b = (random(*shape, grad=True) for shape in FORMS[ragged])
    ends = torch.tensor(ENDS, dtype=torch.int32)
    torch.library.opcheck(torch.ops.gemmsmith.grouped, (a, b, ends, False))


def test_with_no_ends_it_is_a_batch():
    a, b = random(3, 8, 16), random(3, 16, 8)
    assert_close(gt.grouped_mm(a, b), a.double() @ b.double())


def test_wrong_ends_of_k_are_clamped(device):
    a, b = random(16, 40, device=device), random(40, 24, device=device)
    wrong, clamped = (
        torch.tensor(x, dtype=torch.int32, device=device) for x in ([-5, 9, 3, 99], [0, 9, 9, 40])
    )
    assert torch.equal(gt.grouped_mm(a, b, wrong), gt.grouped_mm(a, b, clamped))
    with pytest.raises(Error, match="with int32 ends"):
        gt.grouped_mm(a, b, wrong.long())
