"""Layers of experts on real tensors, below PyTorch's dispatcher."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor

from gemmsmith import Context, Error, Layout, Moe, MoeProblem, Packing, Routing, up_to
from gemmsmith._records import PACKED, Scaling
from gemmsmith.torch import _results
from gemmsmith.torch._devices import device_of, launch, options
from gemmsmith.torch._handles import MOST_HANDLES, compiled
from gemmsmith.torch._packed import Packed
from gemmsmith.torch._products import allows_tf32
from gemmsmith.torch._quantizers import as_rows, result_rows
from gemmsmith.torch._settings import remembered, row_bound
from gemmsmith.torch._tensors import as_it_lies, type_of

#: The tensors that a layer may lack, by their names in a launch.
EXTRAS = (
    "scale_up",
    "scale_down",
    "scale_x",
    "scale_h",
    "bias_up",
    "bias_down",
    "shared",
    "expert_map",
    "logits",
    "routing_bias",
)


class Router(NamedTuple):
    """Picks each token's experts from its logits, as `gemmsmith.Routing` says."""

    logits: Tensor
    picks: int
    scoring: Literal["softmax", "sigmoid"] = "softmax"
    groups: int = 1
    kept_groups: int = 1
    renormalize: bool = False
    scale: float = 1.0
    bias: Tensor | None = None


_CODES, _SCALES = (get_args(Packing.__annotations__[x]) for x in ("code", "scale"))


def format_of(weight: Tensor | Packed) -> list[int]:
    """An operator takes packed weights as bytes, and this to say what they stand for."""
    if not isinstance(weight, Packed):
        return []
    code, group, scale, zeros = weight.packing
    return [_CODES.index(code), group, _SCALES.index(scale), int(zeros), weight.n, weight.k]


def _shape_of(weight: Sequence[int], packed_format: Sequence[int]) -> tuple[int, ...]:
    return (*weight[:-1], *packed_format[-2:]) if packed_format else tuple(weight)


class _Weight(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    layout: Layout = PACKED
    packing: Packing | None = None


def _read(weight: Tensor, packed_format: Sequence[int]) -> tuple[Tensor, _Weight]:
    shape = _shape_of(weight.shape, packed_format)
    if not packed_format:
        weight, layout = as_it_lies(weight)
        return weight, _Weight(shape, weight.dtype, layout)
    code, group, scale, zeros = packed_format[:4]
    packing = Packing(_CODES[code], group, _SCALES[scale], bool(zeros))
    return weight.contiguous(), _Weight(shape, weight.dtype, packing=packing)


@remembered(MOST_HANDLES)
def _layer(
    device: int, static_weights: bool, tf32: bool, up: _Weight, down: _Weight, **fields: Any
) -> Moe:
    experts, hidden, width = down.shape
    problem = MoeProblem(
        experts=experts,
        hidden=hidden,
        width=width,
        a="tf32" if tf32 else None,
        b=type_of("gate_up", up.dtype, tf32),
        up_packing=up.packing,
        down_packing=down.packing,
        up_layout=up.layout,
        down_layout=down.layout,
        **fields,
    )
    layer = compiled(Context.compile_moe, device, problem, options(device, static_weights))
    # The extension sees only the bytes of packed weights.
    rows = width if "acc" in problem.activation else 2 * width
    if up.shape != (experts, rows, hidden):
        raise Error(
            f"gate_up is {list(up.shape)}, and down is {list(down.shape)}. For this activation it "
            f"must be {[experts, rows, hidden]}."
        )
    return layer


def _prepared(name: str, x: Tensor) -> Tensor:
    """As the library takes it. FP32 has every value of a narrower scale."""
    is_f32 = name.startswith("scale") or name == "routing_bias"
    if name == "expert_map" and x.dtype == torch.int64:
        x = x.clamp(-1, 1 << 30).int()
    return (x.float() if is_f32 else x).contiguous()


def compute(
    x: Tensor,
    up: Tensor,
    down: Tensor,
    ids: Tensor | None,
    weights: Tensor | None,
    extras: Sequence[Tensor | None],
    up_format: Sequence[int],
    down_format: Sequence[int],
    activation: str,
    interleaved: bool,
    scaling: Scaling,
    power_of_two: bool,
    fast_accum: bool,
    weighs_input: bool,
    static_weights: bool,
    picks: int,
    scoring: Literal["softmax", "sigmoid"],
    groups: int,
    kept_groups: int,
    renormalize: bool,
    scale: float,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
) -> Tensor:
    """The arguments from `picks` to `scale` matter only where there are logits, and no ids."""
    named = {k: _prepared(k, v) for k, v in zip(EXTRAS, extras, strict=True) if v is not None}
    (own_up, of_up), (own_down, of_down) = _read(up, up_format), _read(down, down_format)
    if not x.dim() or len(of_down.shape) != 3 or of_down.shape[1] != x.shape[-1]:
        raise Error(
            f"x is {list(x.shape)}, and down is {list(of_down.shape)}. They must be [..., hidden] "
            "and [experts, hidden, width]."
        )
    device, tokens = device_of(x), x.shape[:-1].numel()
    x, x_layout = as_rows(x)
    y, y_layout = result_rows(x, x.dtype, out)
    if "shared" in named and y_layout != PACKED:
        # The two share a layout.
        y, y_layout = x.new_empty(x.shape), PACKED

    routing = None
    if ids is None or weights is None:
        logits, has_bias = type_of("logits", named["logits"].dtype), "routing_bias" in named
        routing = Routing(scoring, logits, has_bias, groups, kept_groups, renormalize, scale)
        ids = x.new_empty(tokens, picks, dtype=torch.int32)
        weights = x.new_empty(tokens, picks, dtype=torch.float32)
    # A checkpoint may have only one of them, and `pack` drops one that is all zeros.
    if (bias := named.get("bias_up", named.get("bias_down"))) is not None:
        for name, weight in (("bias_up", of_up), ("bias_down", of_down)):
            if name not in named:
                named[name] = bias.new_zeros(weight.shape[:2])
    layer = _layer(
        device,
        static_weights and own_up is up and own_down is down,
        allows_tf32(x) and up.dtype is x.dtype,
        of_up,
        of_down,
        m=up_to(row_bound(tokens)),
        picks=ids.shape[-1] if ids.dim() else 0,
        x=type_of("x", x.dtype),
        scaling=scaling,
        power_of_two=power_of_two,
        fast_accum=fast_accum,
        bias=None if bias is None else type_of("bias", bias.dtype),
        activation=activation,
        gating="interleaved" if interleaved else "none",
        ids="int64" if ids.dtype is torch.int64 else "int32",
        all_experts=named["expert_map"].numel() if "expert_map" in named else 0,
        routing=routing,
        weighs_input=weighs_input,
        shared="shared" in named,
        max_workspace=MoeProblem.max_workspace if workspace is None else workspace.nbytes,
        x_layout=x_layout,
        y_layout=y_layout,
    )
    given = x, own_up, own_down, ids.contiguous(), weights.float().contiguous(), y
    to_allocate = layer.workspace_for(tokens) if workspace is None else 0
    launch(layer.launch, device, to_allocate, *given, **named, workspace=workspace)
    return y if out is None else _results.finish(out, y)


def compute_into(*args: Any) -> None:
    compute(*args)


def flops(*args: Any, out_shape: Any) -> int:
    """From the shapes of `compute`'s arguments, as if every pick were local."""
    x, up, down, ids, _, _, up_format, down_format = args[:8]
    picks: int = args[15] if ids is None else ids[-1]
    (_, rows, hidden), (*_, width) = _shape_of(up, up_format), _shape_of(down, down_format)
    tokens: int = x[:-1].numel()
    return 2 * tokens * picks * hidden * (rows + width)
