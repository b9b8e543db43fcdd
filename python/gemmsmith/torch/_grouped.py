"""The forms of `torch._grouped_mm` on real tensors, below PyTorch's dispatcher."""

import torch
from torch import Tensor

from gemmsmith import Context, Error, Gemm, Layout, Problem, up_to
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._products import allows_tf32, multiply
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import are_alike, as_it_lies, type_of


def result_shape(a: torch.Size, b: torch.Size, ends: torch.Size) -> tuple[int, ...]:
    ranks = len(a), len(b), len(ends)
    if (
        ranks not in ((2, 3, 1), (3, 2, 1), (2, 2, 1))
        or a[-1] != b[-2]
        or a[:-2] + b[:-2] not in (ends, ())
    ):
        raise Error(
            f"a is {list(a)}, b is {list(b)} and ends is {list(ends)}. They must be [m, k], [k, n] "
            "and [groups], where one of a and b may have the groups in front."
        )
    return (*(ends if len(a) == len(b) else ()), a[-2], b[-1])


@remembered(MOST_HANDLES)
def _groups(
    device: int,
    count: int,
    sizes: tuple[int, int, int],
    dtype: torch.dtype,
    tf32: bool,
    by_columns: tuple[bool, bool],
) -> Gemm:
    m, n, most_k = sizes
    problem = Problem(
        m=up_to(m),
        n=n,
        k=most_k,
        a=type_of("a", dtype, tf32),
        form="groups",
        batch=count,
        a_layout=Layout(transposed=by_columns[0]),
        b_layout=Layout(transposed=by_columns[1]),
    )
    return compiled(Context.compile, device, problem, options(device, False))


def _over_runs_of_k(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """a [m, k] by b [n, k]. Ends are clamped as those of experts are."""
    (m, k), n, count = a.shape, len(b), len(ends)
    y = a.new_empty(count, m, n)
    if not (k and y.numel()):
        return y.zero_()
    # A kernel would skip a group with a larger stride.
    (a, of_a), (b, of_b) = (
        as_it_lies(x if max(x.stride()) <= 1 << 30 else x.contiguous()) for x in (a, b)
    )
    ends = ends.clamp(0, k).cummax(0).values.long()
    starts = torch.nn.functional.pad(ends[:-1], (1, 0))

    def addresses(x: Tensor) -> Tensor:
        return x.data_ptr() + starts * (x.stride(1) * x.itemsize)

    def stride(x: Tensor, layout: Layout) -> int:
        return layout.stride or (len(x) if layout.transposed else k)

    # The fields of `Group`, less those that stay 0.
    table = starts.new_zeros(count, 14)
    table[:, 0], table[:, 1], table[:, 2] = m, n, ends - starts
    table[:, 3], table[:, 4] = addresses(a), addresses(b)
    table[:, 6] = y.data_ptr() + torch.arange(count, device=y.device) * (m * n * y.itemsize)
    table[:, 10], table[:, 11] = stride(a, of_a), stride(b, of_b)

    device, by_columns = device_of(a), (of_a.transposed, of_b.transposed)
    gemm = _groups(device, count, (m, n, row_bound(k)), a.dtype, allows_tf32(a), by_columns)
    launch(gemm.launch, device, gemm.workspace_bytes, groups=table)
    return y


def grouped(a: Tensor, b: Tensor, ends: Tensor, static_weights: bool) -> Tensor:
    result_shape(a.shape, b.shape, ends.shape)
    if b.dim() == 3:
        return multiply(a, b.mT, None, static_weights, ends=ends)[0]
    if a.dim() == 3:
        return multiply(b.T, a, None, False, ends=ends)[0].T.contiguous()
    # No extension checks the addresses in a table.
    if not are_alike(a, b) or ends.dtype != torch.int32 or ends.device != a.device:
        found = ", ".join(f"{x.dtype} on {x.device}" for x in (a, b, ends))
        raise Error(
            f"a, b and ends are {found}. Put them on one device, with int32 ends and one type of "
            "float."
        )
    return _over_runs_of_k(a, b.T, ends)
