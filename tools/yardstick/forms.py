"""The other forms of many products, on the suites' own cases and beside gemmsmith's plain form."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import adapter
import torch
from cases import SUITES, Batched, Case, Grouped
from problems import out_dtype, trial_of, visible
from race import Call, Inputs, Unpack, measure
from results import OURS, Row
from torch import Tensor

import gemmsmith as gs

# The tensors that a form takes in place of the plain form's.
Arrange = Callable[[Any, Inputs], dict[str, Tensor]]
PrepareForm = Callable[[Any, Inputs], Call | tuple[Call, Unpack]]

BATCHES = [c for c in SUITES["small-batched"] if isinstance(c, Batched)]
EXPERTS = [c for c in SUITES["moe-decode"] + SUITES["moe-prefill"] if isinstance(c, Grouped)]


def beside_plain(c: Case, arrange: Arrange, prepare: PrepareForm) -> Row:
    plain = trial_of(c)

    def make_inputs() -> Inputs:
        t = plain.make_inputs()
        t.plain, t.form = visible(t), Inputs(**arrange(c, t))
        return t

    def refresh(t: Inputs) -> None:
        plain.refresh(t)
        for name, x in arrange(c, t).items():
            getattr(t.form, name).copy_(x)

    return measure(
        replace(plain, make_inputs=make_inputs, refresh=refresh),
        {"plain": lambda t: adapter.prepare(c, t.plain)},
        {OURS: functools.partial(prepare, c)},
    )


def with_pointers(c: Batched, t: Inputs) -> Call:
    d = t.a.new_empty((c.batch, c.m, c.n), dtype=out_dtype(c.dtype))
    pairs = [divmod(i, len(t.a)) if c.cross else (i, i) for i in range(c.batch)]
    matrices = {"a": [t.a[i] for i, _ in pairs], "b": [t.b[j] for _, j in pairs], "d": d}
    tables = {name: adapter.address_table(each) for name, each in matrices.items()}
    a = adapter.TYPES[c.dtype]
    problem = gs.Problem(m=c.m, n=c.n, k=c.k, a=a, form="pointers", batch=c.batch)
    gemm = adapter.compiled(problem, static_weights=False)
    return adapter.launcher(gemm, tables, d, m=c.m)


def moved_rows(t: Inputs, to: Tensor, count: int) -> dict[str, Tensor]:
    """A and its scales, with their rows moved `to` places among `count`."""

    def move(x: Tensor) -> Tensor:
        raw = x.view(torch.uint8)
        return raw.new_zeros(count, raw.shape[1]).index_copy_(0, to.long(), raw).view(x.dtype)

    return {name: move(x) for name in ("a", "scale_a") if (x := getattr(t, name)) is not None}


def capacity(t: Inputs) -> int:
    return int(-(-max(t.sizes) // 128) * 128)


def arrange_masked(c: Grouped, t: Inputs) -> dict[str, Tensor]:
    room = capacity(t)
    index = torch.cat([torch.arange(size) + g * room for g, size in enumerate(t.sizes)]).cuda()
    counts = torch.tensor(t.sizes, device="cuda", dtype=torch.int32)
    return {"index": index, "counts": counts, **moved_rows(t, index, c.groups * room)}


def with_mask(c: Grouped, t: Inputs) -> tuple[Call, Unpack]:
    room, form = capacity(t), t.form
    d = t.a.new_empty((c.groups * room, c.n), dtype=out_dtype(c.dtype))
    tensors = {**vars(t.plain), **vars(form), "ends": None, "index": None}
    gemm = adapter.gemm_for(c, form="masked", m=room)
    tensors["d"] = d.view(c.groups, room, c.n)
    launch = adapter.launcher(gemm, tensors, d, expected_m=-(-c.rows // c.groups))
    return launch, lambda result: result[form.index]


def arrange_scatter(c: Grouped, _: Inputs) -> dict[str, Tensor]:
    return {"index": torch.randperm(c.rows, device="cuda", dtype=torch.int32)}


def arrange_gather(c: Grouped, t: Inputs) -> dict[str, Tensor]:
    index = arrange_scatter(c, t)["index"]
    return {"index": index, **moved_rows(t, index, c.rows)}


def with_indices(which: str, c: Grouped, t: Inputs) -> tuple[Call, Unpack]:
    index, d = t.form.index, t.a.new_empty((c.rows, c.n), dtype=out_dtype(c.dtype))
    tensors = {**vars(t.plain), **vars(t.form), "index": None, "d": d, which: index}
    gemm = adapter.gemm_for(c, gather=which == "gather", scatter=which == "scatter")
    launch = adapter.launcher(gemm, tensors, d)
    return launch, lambda result: result[index] if which == "scatter" else result


def pointers() -> Iterator[Row]:
    return (beside_plain(c, lambda *_: {}, with_pointers) for c in BATCHES)


def masked() -> Iterator[Row]:
    return (beside_plain(c, arrange_masked, with_mask) for c in EXPERTS)


def gather() -> Iterator[Row]:
    prepare = functools.partial(with_indices, "gather")
    return (beside_plain(c, arrange_gather, prepare) for c in EXPERTS)


def scatter() -> Iterator[Row]:
    prepare = functools.partial(with_indices, "scatter")
    return (beside_plain(c, arrange_scatter, prepare) for c in EXPERTS)
