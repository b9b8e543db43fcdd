"""Quantised weights, from a checkpoint's own tensors."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from gemmsmith import Error, Packing, _native
from gemmsmith.torch._devices import context, device_of, entered

#: A rank, and the number of ranks.
Shard = tuple[int, int]
_WHOLE = 0, 1

#: As safetensors spells them.
_DTYPES = {
    torch.float32: "F32",
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e5m2: "F8_E5M2",
    torch.float8_e8m0fnu: "F8_E8M0",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int8: "I8",
    torch.uint8: "U8",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """Weights [n, k], or [experts, n, k], for `linear`. `data` suits this release alone."""

    data: Tensor = dataclasses.field(repr=False)
    packing: Packing
    n: int
    k: int
    bias: Tensor | None = dataclasses.field(default=None, repr=False)

    @property
    def shape(self) -> torch.Size:
        return torch.Size((*self.data.shape[:-1], self.n, self.k))

    def to(self, device: torch.device | str | int) -> "Packed":
        bias = None if self.bias is None else self.bias.to(device)
        return dataclasses.replace(self, data=self.data.to(device), bias=bias)

    def unpack(self) -> Tensor:
        """The weights' values in FP32, on the CPU."""
        data, matrix = self.data.cpu().contiguous(), (self.packing, self.n, self.k)
        if data.dtype != torch.int8 or data.shape[-1:] != (_native.packed_bytes(*matrix),):
            raise Error(f"data is {data.dtype} {list(data.shape)}. Use what `pack` gave.")
        values = torch.empty(self.shape, dtype=torch.float32, device="cpu")
        matrices = data.view(-1, data.shape[-1]), values.view(-1, self.n, self.k)
        for packed, out in zip(*matrices, strict=True):
            _native.unpack(*matrix, packed.data_ptr(), out.data_ptr())
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        raise Error("Packed weights suit one release alone. Save the checkpoint's own tensors.")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Packed":
        bias = None if self.bias is None else self.bias.clone()
        return dataclasses.replace(self, data=self.data.clone(), bias=bias)

    @staticmethod
    def stack(experts: Sequence["Packed"]) -> "Packed":
        """Experts that the checkpoint holds one by one."""
        kinds = {(x.packing, tuple(x.shape)) for x in experts}
        if len(kinds) != 1 or experts[0].data.dim() != 1:
            raise Error(f"The experts are {sorted(kinds)}. Pass matrices of one format and shape.")
        biases = _filled([x.bias for x in experts], [x.n for x in experts])
        data, bias = torch.stack([x.data for x in experts]), torch.stack(biases) if biases else None
        return dataclasses.replace(experts[0], data=data, bias=bias)


def _filled(biases: Sequence[Tensor | None], widths: Sequence[int]) -> list[Tensor]:
    """With zeros for those that are missing. None at all, if all are zeros, as GPTQ's often are."""
    some = next((x for x in biases if x is not None and x.any()), None)
    if some is None:
        return []
    pairs = zip(biases, widths, strict=True)
    return [some.new_zeros(*some.shape[:-1], n) if x is None else x for x, n in pairs]


class _Layer:
    """It keeps alive the tensors whose addresses it gives."""

    def __init__(self, tensors: Mapping[str, Tensor], outputs: Shard) -> None:
        self.outputs, self.k = outputs, 0
        self.tensors: dict[str, Tensor] = {}
        self.bias: Tensor | None = None
        for name, x in tensors.items():
            if not isinstance(x, Tensor):
                raise Error(f"{name} is a {type(x).__name__}. Pass a tensor.")
            if name.endswith("weight_shape") and x.numel():
                self.k = int(x.flatten()[-1])
            elif name.endswith("bias") and self.bias is None:
                self.bias = x.detach()
            else:
                self.tensors[name] = x.detach().contiguous()

    def stored(self) -> tuple[list[tuple[str, str, Sequence[int], int]], Shard]:
        return [
            (name, _DTYPES.get(x.dtype, str(x.dtype)), x.shape, x.data_ptr())
            for name, x in self.tensors.items()
        ], self.outputs

    def own_bias(self, n: int, experts: int) -> Tensor | None:
        """`n` is the shard's."""
        rank, ranks = self.outputs
        wanted = (experts, n * ranks) if experts else (n * ranks,)
        if self.bias is not None and self.bias.shape != wanted:
            raise Error(f"bias is {list(self.bias.shape)}. Expected {list(wanted)}.")
        return None if self.bias is None else self.bias.narrow(-1, rank * n, n)


def _as_json(config: Any) -> str:
    """Transformers' configs have `to_dict`, and hold types and enumerations."""
    if config is None or isinstance(config, str):
        return config or ""
    fields = config.to_dict() if hasattr(config, "to_dict") else config
    return json.dumps(fields, default=lambda x: getattr(x, "value", str(x)))


def _shard(name: str, given: Any) -> Shard:
    match given:
        case (int(rank), int(ranks)) if 0 <= rank < ranks < 1 << 31:
            return rank, ranks
    raise Error(f"{name} is {given!r}. Pass (rank, ranks), with the rank counted from 0.")


def _layers(tensors: Any, outputs: Any) -> list[_Layer]:
    parts = [tensors] if isinstance(tensors, Mapping) else tensors
    if not isinstance(parts, Sequence) or not all(isinstance(x, Mapping) for x in parts):
        raise Error(f"tensors is a {type(tensors).__name__}. Pass a dict, or a list of dicts.")
    has_several = isinstance(outputs, Sequence) and all(isinstance(x, Sequence) for x in outputs)
    shards = outputs if has_several else [outputs] * len(parts)
    if len(shards) != len(parts):
        raise Error(f"outputs has {len(shards)} shards. Pass one, or one for each of {len(parts)}.")
    return [_Layer(x, _shard("outputs", shard)) for x, shard in zip(parts, shards, strict=True)]


def pack(
    tensors: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    quantization_config: Any = None,
    *,
    outputs: Shard | Sequence[Shard] = _WHOLE,
    inputs: Shard = _WHOLE,
) -> Packed:
    """Packs one layer's tensors, by their names in the file, on the device where they lie.

    A list of layers is joined, as Q, K and V are. `outputs` and `inputs` take a rank's shard, as
    (rank, ranks), and each layer may have its own `outputs`. A bias is kept for `linear`, but by
    only the first of the ranks that share the inputs.
    """
    layers, config = _layers(tensors, outputs), _as_json(quantization_config)

    def stored(parts: Sequence[_Layer]) -> Any:
        k = max((x.k for x in parts), default=0)
        return config, [x.stored() for x in parts], _shard("inputs", inputs), k

    packing, n, k, experts, size = _native.inspect(stored(layers))
    devices = {x.device for layer in layers for x in layer.tensors.values()}
    if len(devices) != 1 or next(iter(devices)).type not in ("cpu", "cuda"):
        raise Error(f"The tensors lie on {sorted(map(str, devices))}. Use the CPU, or one GPU.")
    widths = [n] if len(layers) == 1 else [_native.inspect(stored([x]))[1] for x in layers]
    biases = _filled([x.own_bias(w, experts) for x, w in zip(layers, widths, strict=True)], widths)

    shape = (experts, size // experts) if experts else (size,)
    data = torch.empty(shape, dtype=torch.int8, device=devices.pop())
    device = device_of(data)
    with entered(device):
        stream = torch.cuda.current_stream().cuda_stream if data.is_cuda else 0
        context(device)._pack(stored(layers), data.data_ptr(), stream)
    bias = torch.cat(biases, -1).to(data.device) if biases and inputs[0] == 0 else None
    return Packed(data, packing, n, k, bias)
