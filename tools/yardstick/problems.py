"""Random inputs, reference results and the least work for each kind of case."""

import functools
import math

import torch
from cases import Batched, Case, Dense, Grouped, Patch, label
from race import Inputs, Trial

DTYPES = {
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "int8": torch.int8,
}


def out_dtype(dtype: str) -> torch.dtype:
    return {"fp16": torch.float16, "int8": torch.int32}.get(dtype, torch.bfloat16)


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


def group_sizes(c: Grouped) -> list[int]:
    rng = torch.Generator().manual_seed(c.groups + c.rows)
    popularity = torch.exp(0.5 * torch.randn(c.groups, generator=rng))
    routes = torch.multinomial(popularity, c.rows, True, generator=rng)
    return list(routes.bincount(minlength=c.groups).tolist())


def make_inputs(c: Case) -> Inputs:
    """Row-major tensors, as a user holds them. Grouped rows are packed, with no padding."""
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
