import torch

import gemmsmith.torch as gt

# Of the largest value: the result's own rounding, and that of the sums.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 5e-3, torch.float16: 1e-3}


def assert_close(result, exact, tolerance=None):
    """Element by element, against a reference in FP64."""
    assert exact.dtype == torch.float64
    bound = (tolerance or TOLERANCES[result.dtype]) * exact.abs().max().item()
    torch.testing.assert_close(result.double(), exact, rtol=0, atol=bound)


def random(*shape, device="cpu", dtype=torch.float32, grad=False):
    values = torch.randn(shape, device=device) * (1 if dtype.is_floating_point else 30)
    return values.to(dtype).requires_grad_(grad)


def poisoned(*shape, device="cpu", dtype=torch.float32):
    return torch.full(shape, torch.nan, device=device).to(dtype)


def spread(scale, shape):
    """The scale of each element of a matrix, or of a stack of them."""
    scale = scale.double().view(*scale.shape, *(1,) * (len(shape) - scale.dim()))
    for axis, size in enumerate(shape):
        if scale.shape[axis] not in (1, size):
            scale = scale.repeat_interleave(128, axis).narrow(axis, 0, size)
    return scale


def dequantized(q, scale):
    return q.double() * spread(scale, q.shape)


def asks_gemmsmith(call):
    """Whether `call` asks for any problem, or leaves all to PyTorch."""
    gt.configure()
    call()
    return gt._handles._outcome.cache_info().currsize > 0
