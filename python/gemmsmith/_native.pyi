import os
from typing import Any, Protocol, TypeAlias, final

from gemmsmith._records import (
    ChainProblem,
    Component,
    ConvProblem,
    Counters,
    Kernel,
    MoeProblem,
    NormProblem,
    OnMiss,
    Options,
    Packing,
    Problem,
    QuantizerProblem,
    TensorInfo,
)

__version__: str

class _Tensor(Protocol):
    def __dlpack__(self, /, *args: Any, **kwargs: Any) -> Any: ...

_Path: TypeAlias = str | os.PathLike[str]

def validate(problem: Problem) -> Problem: ...
def inspect(stored: Any, /) -> tuple[Packing, int, int, int, int]: ...
def packed_bytes(packing: Packing, n: int, k: int, /) -> int: ...
def unpack(packing: Packing, n: int, k: int, packed: int, values: int, /) -> None: ...
def tensors(
    problem: Problem | ConvProblem | QuantizerProblem | NormProblem | ChainProblem | MoeProblem,
) -> dict[str, TensorInfo]: ...

@final
class Context:
    def __init__(
        self,
        target: str | None = None,
        *,
        cache_dir: _Path | None = None,
        cache_layers: list[_Path] | tuple[_Path, ...] = (),
        on_miss: OnMiss | None = None,
        cache_max_bytes: int | None = None,
        trust_cache: bool = False,
        sms: int = 0,
        tuning: _Path | None = None,
        ignore_tuning: bool = False,
        record: _Path | None = None,
    ) -> None: ...
    @property
    def target(self) -> str: ...
    def compile(self, problem: Problem, options: Options | None = None) -> Gemm: ...
    def precompile(self, problem: Problem, options: Options | None = None) -> None: ...
    def _pack(self, stored: Any, packed: int, stream: int, /) -> None: ...
    def compile_conv(self, problem: ConvProblem, options: Options | None = None) -> Conv: ...
    def precompile_conv(self, problem: ConvProblem, options: Options | None = None) -> None: ...
    def compile_quantizer(
        self, problem: QuantizerProblem, options: Options | None = None
    ) -> Quantizer: ...
    def precompile_quantizer(
        self, problem: QuantizerProblem, options: Options | None = None
    ) -> None: ...
    def compile_norm(self, problem: NormProblem, options: Options | None = None) -> Norm: ...
    def precompile_norm(self, problem: NormProblem, options: Options | None = None) -> None: ...
    def compile_chain(self, problem: ChainProblem, options: Options | None = None) -> Chain: ...
    def precompile_chain(self, problem: ChainProblem, options: Options | None = None) -> None: ...
    def compile_moe(self, problem: MoeProblem, options: Options | None = None) -> Moe: ...
    def precompile_moe(self, problem: MoeProblem, options: Options | None = None) -> None: ...
    def plan(self, problem: Problem, options: Options | None = None) -> tuple[Kernel, ...]: ...
    def candidates(
        self, problem: Problem, options: Options | None = None
    ) -> tuple[Kernel, ...]: ...
    def emit(self, problem: Problem, options: Options | None = None) -> str: ...
    def counters(self) -> Counters: ...
    def components(self) -> tuple[Component, ...]: ...

class _Launch(Protocol):
    def __call__(
        self,
        a: _Tensor | None = None,
        b: _Tensor | None = None,
        d: _Tensor | None = None,
        scale_a: _Tensor | None = None,
        scale_b: _Tensor | None = None,
        bias: _Tensor | None = None,
        *,
        c: _Tensor | None = None,
        operands: dict[str, Any] | None = None,
        scale_d: _Tensor | None = None,
        ends: _Tensor | None = None,
        counts: _Tensor | None = None,
        gather: _Tensor | None = None,
        scatter: _Tensor | None = None,
        groups: _Tensor | None = None,
        m: int | None = None,
        expected_m: int = 0,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...

@final
class Gemm:
    launch: _Launch
    check: _Launch
    @property
    def workspace_bytes(self) -> int: ...

@final
class Conv:
    def forward(
        self,
        x: _Tensor,
        weight: _Tensor,
        y: _Tensor,
        bias: _Tensor | None = None,
        *,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    def backward(
        self,
        x: _Tensor | None,
        weight: _Tensor | None,
        dy: _Tensor,
        dx: _Tensor | None = None,
        dweight: _Tensor | None = None,
        dbias: _Tensor | None = None,
        *,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...

@final
class Quantizer:
    def launch(
        self,
        x: _Tensor,
        q: _Tensor,
        scale: _Tensor,
        *,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...

@final
class Norm:
    def launch(
        self,
        x: _Tensor,
        y: _Tensor,
        weight: _Tensor | None = None,
        bias: _Tensor | None = None,
        residual: _Tensor | None = None,
        sum: _Tensor | None = None,
        scale: _Tensor | None = None,
        second_residual: _Tensor | None = None,
        *,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...

@final
class Chain:
    def launch(
        self,
        x: _Tensor,
        a: _Tensor,
        b: _Tensor,
        d: _Tensor,
        scale_a: _Tensor | None = None,
        scale_b: _Tensor | None = None,
        bias: _Tensor | None = None,
        norm_weight: _Tensor | None = None,
        norm_bias: _Tensor | None = None,
        residual: _Tensor | None = None,
        sum: _Tensor | None = None,
        second_residual: _Tensor | None = None,
        *,
        c: _Tensor | None = None,
        operands: dict[str, _Tensor] | None = None,
        scale_d: _Tensor | None = None,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...

@final
class Moe:
    def launch(
        self,
        x: _Tensor,
        up: _Tensor,
        down: _Tensor,
        ids: _Tensor,
        weights: _Tensor,
        y: _Tensor,
        *,
        scale_up: _Tensor | None = None,
        scale_down: _Tensor | None = None,
        scale_x: _Tensor | None = None,
        scale_h: _Tensor | None = None,
        bias_up: _Tensor | None = None,
        bias_down: _Tensor | None = None,
        shared: _Tensor | None = None,
        expert_map: _Tensor | None = None,
        logits: _Tensor | None = None,
        routing_bias: _Tensor | None = None,
        workspace: _Tensor | None = None,
        stream: int | None = None,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def workspace_for(self, m: int) -> int: ...
