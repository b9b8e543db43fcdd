"""Random inputs, reference results and the least work for each kind of case."""

import functools
import math

import torch
from cases import Batched, Case, Dense, Grouped, Patch, Quantized, label
from race import Inputs, Trial

DTYPES = {
    "f32": torch.float32,
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "int8": torch.int8,
}


# The K that shares a scale of packed weights, and the scale's type.
GROUPS = {
    "int4g128": (128, torch.bfloat16),
    "int4g128z": (128, torch.bfloat16),
    "int4g32": (32, torch.bfloat16),
    "int8g128": (128, torch.bfloat16),
    "mxfp4": (32, torch.float8_e8m0fnu),
    "nvfp4": (16, torch.float8_e4m3fn),
}
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def bits_of(weights: str) -> int:
    return 8 if weights in ("int8g128", "e4m3") else 4


def out_dtype(dtype: str) -> torch.dtype:
    return {"f32": torch.float32, "fp16": torch.float16, "int8": torch.int32}.get(
        dtype, torch.bfloat16
    )


def random(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    if dtype == "int8":
        return torch.randint(-128, 128, shape, device="cuda", dtype=torch.int8)
    if dtype != "e4m3":
        return torch.randn(shape, device="cuda", dtype=DTYPES[dtype])
    # Quantised tensors fill the FP8 range.
    values = torch.randn(shape, device="cuda", dtype=torch.float16)
    return (values * 112).clamp_(-448, 448).to(DTYPES[dtype])


def scales(shape: tuple[int, ...], scaling: str, block_rows: int) -> torch.Tensor | None:
    *lead, rows, k = shape
    size = {
        "none": None,
        "tensor": (),
        "row": (*lead, rows),
        "block": (*lead, -(-rows // block_rows), -(-k // 128)),
    }[scaling]
    return None if size is None else (torch.rand(size, device="cuda") + 0.5) / 112


def dequantise(
    x: torch.Tensor, scale: torch.Tensor | None, scaling: str, block_rows: int
) -> torch.Tensor:
    if scale is None:
        return x.float()
    if scaling == "block":
        scale = scale.repeat_interleave(block_rows, 0).repeat_interleave(128, 1)
        scale = scale[: x.shape[0], : x.shape[1]]
    elif scaling == "row":
        scale = scale[:, None]
    return x.float() * scale


def random_codes(shape: tuple[int, ...], weights: str) -> Inputs:
    """A byte holds two codes, with the even K in its low half. An int4 is its code less its zero
    point, or less 8. An int8 has a byte, and is that less 128."""
    (*rows, k), (group, scale_type) = shape, GROUPS[weights]
    bits = bits_of(weights)
    sizes = (torch.rand(*rows, k // group, device="cuda") + 0.5) * k**-0.5 / 2 ** (bits - 2)
    overall = torch.full((1,), 2.0**-12, device="cuda") if weights == "nvfp4" else None
    return Inputs(
        format=weights,
        values=torch.randint(256, (*rows, k * bits // 8), device="cuda", dtype=torch.uint8),
        scales=(sizes if overall is None else sizes / overall).to(scale_type),
        overall=overall,
        zeros=torch.randint_like(sizes, 16, dtype=torch.int32) if weights.endswith("z") else None,
    )


def decode_weight(w: Inputs) -> torch.Tensor:
    values = E2M1 + [-x for x in E2M1] if "fp4" in w.format else range(-8, 8)
    codes = torch.stack([w.values & 15, w.values >> 4], -1).flatten(1).int()
    if bits_of(w.format) == 8:
        values, codes = range(-128, 128), w.values.int()
    scale = w.scales.float() * (1 if w.overall is None else w.overall)
    table = torch.tensor(values, device="cuda", dtype=torch.float32)
    groups = table[codes].view(*scale.shape, -1)
    if w.zeros is not None:
        groups += 8 - w.zeros[..., None]
    return (groups * scale[..., None]).flatten(1)


def group_sizes(c: Grouped) -> list[int]:
    rng = torch.Generator().manual_seed(c.groups + c.rows)
    popularity = torch.exp(0.5 * torch.randn(c.groups, generator=rng))
    routes = torch.multinomial(popularity, c.rows, True, generator=rng)
    return list(routes.bincount(minlength=c.groups).tolist())


def make_inputs(c: Case) -> Inputs:
    """Row-major tensors, as a user holds them. Grouped rows are packed, with no padding."""
    if isinstance(c, Quantized):
        scale_a = scales((c.m, c.k), "row" if c.dtype == "e4m3" else "none", 1)
        weight = random_codes((c.n, c.k), c.weights)
        return Inputs(a=random((c.m, c.k), c.dtype), scale_a=scale_a, weight=weight)
    if isinstance(c, Patch):
        y = (c.x[0], c.out_channels, *(s // p for s, p in zip(c.x[2:], c.kernel, strict=True)))
        return Inputs(
            x=random(c.x, c.dtype),
            w=random((c.out_channels, c.x[1], *c.kernel), c.dtype),
            dy=random(y, c.dtype) if c.train else None,
        )
    if isinstance(c, Batched):
        count = math.isqrt(c.batch) if c.cross else c.batch
        return Inputs(a=random((count, c.m, c.k), c.dtype), b=random((count, c.n, c.k), c.dtype))
    a = (c.m if isinstance(c, Dense) else c.rows, c.k)
    b = (c.n, c.k) if isinstance(c, Dense) else (c.groups, c.n, c.k)
    t = Inputs(
        a=random(a, c.dtype),
        b=random(b, c.dtype),
        scale_a=scales(a, c.scaling, 1),
        scale_b=scales(b, c.scaling, 128),
    )
    if isinstance(c, Grouped):
        t.sizes = group_sizes(c)
        t.ends = torch.tensor(t.sizes, device="cuda").cumsum(0).int()
    return t


def visible(t: Inputs) -> Inputs:
    """Only the device knows how many rows an expert has."""
    return Inputs(**{name: value for name, value in vars(t).items() if name != "sizes"})


def refresh(c: Case, t: Inputs) -> None:
    static = isinstance(c, Dense | Grouped) or (isinstance(c, Patch) and not c.train)
    for name, value in vars(make_inputs(c)).items():
        if torch.is_tensor(value) and not (static and name in ("b", "scale_b", "w")):
            getattr(t, name).copy_(value)
    if isinstance(c, Grouped):
        t.sizes = t.sizes[::-1]
        t.ends.copy_(torch.tensor(t.sizes).cumsum(0))


def reference(c: Case, t: Inputs) -> list[torch.Tensor]:
    if isinstance(c, Quantized):
        return [dequantise(t.a, t.scale_a, "row", 1) @ decode_weight(t.weight).T]
    if isinstance(c, Patch):
        x, w = t.x.double().requires_grad_(), t.w.double().requires_grad_()
        axes = zip(c.x[2:], c.kernel, strict=True)
        patches = x.view(*c.x[:2], *(n for size, p in axes for n in (size // p, p)))
        y = torch.einsum("ncdphqwr,ocpqr->nodhw", patches, w)
        return [y.detach(), *(torch.autograd.grad(y, (x, w), t.dy.double()) if c.train else ())]
    if isinstance(c, Batched):
        a, b = (t.a[:, None], t.b[None]) if c.cross else (t.a, t.b)
        return [(a.double() @ b.double().mT).reshape(c.batch, c.m, c.n)]
    a = dequantise(t.a, t.scale_a, c.scaling, 1)
    if isinstance(c, Dense):
        return [a @ dequantise(t.b, t.scale_b, c.scaling, 128).T]
    scale_b = [None] * c.groups if t.scale_b is None else t.scale_b
    groups = zip(a.split(t.sizes), t.b, scale_b, strict=True)
    return [torch.cat([rows @ dequantise(b, s, c.scaling, 128).T for rows, b, s in groups])]


def work(c: Case) -> tuple[int, int]:
    item, out = DTYPES[c.dtype].itemsize, out_dtype(c.dtype).itemsize
    if isinstance(c, Quantized):
        group, scale_type = GROUPS[c.weights]
        row = c.k * bits_of(c.weights) // 8 + c.k // group * scale_type.itemsize
        return 2 * c.m * c.n * c.k, c.n * row + c.m * (c.k * item + c.n * out)
    if isinstance(c, Patch):
        x, w = math.prod(c.x), c.out_channels * c.x[1] * math.prod(c.kernel)
        y = x // (c.x[1] * math.prod(c.kernel)) * c.out_channels
        flops, size = 2 * x * c.out_channels, item * (x + w + y)
        return (3 * flops, 2 * size + item * x) if c.train else (flops, size)
    if isinstance(c, Batched):
        count = math.isqrt(c.batch) if c.cross else c.batch
        outputs = c.batch * c.m * c.n
        return 2 * outputs * c.k, count * (c.m + c.n) * c.k * item + outputs * out
    m, weights = (c.m, 1) if isinstance(c, Dense) else (c.rows, sum(map(bool, group_sizes(c))))
    return 2 * m * c.n * c.k, (m + weights * c.n) * c.k * item + m * c.n * out


def trial_of(c: Case) -> Trial:
    tolerance = 0 if c.dtype == "int8" else 2e-2 if isinstance(c, Dense) and c.fast else 5e-3
    bind = functools.partial
    steps = bind(make_inputs, c), bind(refresh, c), bind(reference, c)
    return Trial(label(c), c.dtype, work(c), *steps, tolerance)
