"""Checks scales against their mode, or reads the mode off their shapes, and finds their layouts.

Where a size is 1 or one block, several readings fit and give the same result: one row's scale is
also the whole tensor's. All are kept, so that a layer can stay with one problem at every M.
"""

import dataclasses
import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from gemmsmith import Error, Layout, Problem
from gemmsmith._records import PACKED, Granularity, Scaling
from gemmsmith.torch import _shapes
from gemmsmith.torch._settings import remembered
from gemmsmith.torch._tensors import as_it_lies, as_matrix

#: In the place of a mode: the shapes give it, and B's scales have N last, as in `torch._scaled_mm`.
BY_SHAPE = "by_shape"

#: What one scale of A, and one of B, covers.
GRANULARITIES: dict[Scaling, tuple[Granularity, Granularity]] = {
    "none": ("none", "none"),
    "tensor": ("tensor", "tensor"),
    "row": ("row", "row"),
    "block": ("block_1x128", "block_128x128"),
    "row_tensor": ("row", "tensor"),
    "tensor_row": ("tensor", "row"),
    "block_1x128": ("block_1x128", "block_1x128"),
    "weight_row": ("none", "row"),
}
_IN_BLOCKS = ("block", "block_1x128")
#: Checkpoints hold scales in these types too. FP32 has every value of each.
_NARROW = (torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e8m0fnu)
_TRANSPOSED = Layout(transposed=True)
# A single row or column lies the same both ways.
_EITHER = (PACKED, _TRANSPOSED)


class Readings(NamedTuple):
    """Each field has the likeliest first. The layouts are those of block scales."""

    modes: tuple[Scaling, ...]
    a_layouts: tuple[Layout, ...] = _EITHER
    b_layouts: tuple[Layout, ...] = _EITHER

    def applied_to(self, problem: Problem) -> list[Problem]:
        in_blocks = list(itertools.product(self.a_layouts, self.b_layouts))
        return [
            dataclasses.replace(problem, scaling=mode, scale_a_layout=of_a, scale_b_layout=of_b)
            for mode in self.modes
            for of_a, of_b in (in_blocks if mode in _IN_BLOCKS else [(PACKED, PACKED)])
        ]


UNSCALED = Readings(("none",))


def _misfit(
    found: torch.Size | None, granularity: Granularity, outer: tuple[int, ...], x: tuple[int, ...]
) -> str | None:
    """What the scales of matrices of the shape `x` must be, if they are not that."""
    if granularity == "none":
        return None if found is None else "None"
    wanted = (*outer, *_shapes.scales(x, granularity))
    if granularity == "tensor":
        fits = found is not None and found.numel() == math.prod(outer)
    else:
        fits = found == wanted or (granularity == "row" and found == wanted[:-1])
    return None if fits else str(list(wanted) or "one element")


@remembered(4096)
def _as_stated(
    mode: str, of_a: torch.Size | None, of_b: torch.Size | None, a: torch.Size, b: torch.Size | None
) -> Readings:
    if mode not in GRANULARITIES:
        raise Error(f"scaling is {mode!r}. Use one of {', '.join(GRANULARITIES)}.")
    sides = [("input", of_a, a[:0], a)] + ([("weight", of_b, b[:-2], b[-2:])] if b else [])
    for (name, found, outer, x), granularity in zip(sides, GRANULARITIES[mode], strict=False):
        if wanted := _misfit(found, granularity, outer, x):
            raise Error(
                f"The {name}'s scale is {found if found is None else list(found)}, but scaling is "
                f'"{mode}". Pass {wanted}, or state another scaling.'
            )
    return Readings((mode,))


@remembered(4096)
def _by_shape(of_a: torch.Size | None, of_b: torch.Size, a: torch.Size, b: torch.Size) -> Readings:
    """B has K last, but its scales have N last."""
    rows, (*experts, n, k) = a[:-1], b
    if of_a is None:
        if of_b not in ((*experts, 1, n), (*experts, n)):
            raise Error(f"scale_b is {list(of_b)}. Alone, it must be {[*experts, 1, n]}.")
        return Readings(("weight_row",))
    whole_a, whole_b = of_a.numel() == 1, of_b.numel() == math.prod(experts)
    row_a = of_a in ((*rows, 1), rows) or (whole_a and rows.numel() == 1)
    row_b = of_b in ((*experts, 1, n), (*experts, n)) or (whole_b and n == 1)
    blocks_a = _shapes.scales(a, "block_1x128")
    blocks_b = (*experts, *reversed(_shapes.scales((n, k), "block_128x128")))
    whole: dict[Scaling, bool] = {"tensor": whole_a and whole_b, "tensor_row": whole_a and row_b}
    by_row: dict[Scaling, bool] = {"row": row_a and row_b, "row_tensor": row_a and whole_b}
    # PyTorch's tensorwise scales have one shape, often [1, 1]. Its rowwise ones have one rank.
    looks_by_row = of_a != of_b and (of_a == (*rows, 1) or of_b == (*experts, n))
    fits = by_row | whole if looks_by_row else whole | by_row
    fits["block"] = of_a == blocks_a and of_b == blocks_b
    fits["block_1x128"] = of_a == blocks_a and of_b == (*blocks_b[:-1], n)
    if not any(fits.values()):
        raise Error(
            f"scale_a is {list(of_a)} and scale_b is {list(of_b)}. Use one element, or "
            f"{[*rows, 1]} and {[*experts, 1, n]} for rows, or {list(blocks_a)} and "
            f"{list(blocks_b)} for blocks."
        )
    return Readings(tuple(mode for mode in fits if fits[mode]))


def _without_gaps(scale_a: Tensor) -> tuple[Tensor, Layout]:
    """As a matrix. A gap between columns would change with M, and need a problem for each M."""
    scale_a = as_matrix(scale_a)
    if scale_a.is_contiguous() or scale_a.stride(0) != 1:
        return scale_a.contiguous(), PACKED
    return scale_a.T.contiguous().T, _TRANSPOSED


def _layouts(scale: Tensor, found: Layout) -> tuple[Layout, ...]:
    return _EITHER if found is PACKED and min(scale.shape[-2:]) <= 1 else (found,)


def read_for_packed(
    mode: str, scale_a: Tensor | None, scale_b: Tensor | None, a: torch.Size
) -> tuple[Tensor | None, Readings]:
    """Packed weights hold their own scales, so the mode speaks of A alone."""
    if scale_b is not None:
        raise Error("scale_weight is given, but packed weights hold their own. Leave it out.")
    of_a = None if scale_a is None else scale_a.shape
    readings = _as_stated(mode, of_a, None, a, None)
    if scale_a is None or mode not in _IN_BLOCKS:
        return scale_a if scale_a is None else scale_a.contiguous(), readings
    scale_a, layout = _without_gaps(scale_a)
    return scale_a, Readings(readings.modes, _layouts(scale_a, layout), (PACKED,))


def read(
    mode: str, scale_a: Tensor | None, scale_b: Tensor | None, a: torch.Size, b: torch.Size
) -> tuple[Tensor | None, Tensor | None, Readings]:
    """Also returns the scales in a form that a launch takes under every reading."""
    of_a = None if scale_a is None else scale_a.shape
    if mode == BY_SHAPE and scale_b is not None:
        readings = _by_shape(of_a, scale_b.shape, a, b)
    else:
        of_b = None if scale_b is None else scale_b.shape
        readings = _as_stated(mode, of_a, of_b, a, b)
    modes = readings.modes
    if scale_b is None:
        return None, None, readings
    if scale_b.dtype in _NARROW:
        scale_b = scale_b.float()
    if scale_a is None or modes[0] not in _IN_BLOCKS:
        return scale_a if scale_a is None else scale_a.contiguous(), scale_b.contiguous(), readings
    scale_a, a_layout = _without_gaps(scale_a)
    scale_b, b_layout = as_it_lies(scale_b.mT if mode == BY_SHAPE else scale_b)
    layouts = _layouts(scale_a, a_layout), _layouts(scale_b, b_layout)
    return scale_a, scale_b, Readings(modes, *layouts)
