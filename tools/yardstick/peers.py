"""What a user would run instead. Each peer gets its inputs in its favourite layout, untimed."""

import ctypes
import functools
import importlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import peers_4bit
import torch
import torch.nn.functional as F
import triton
from cases import Batched, Case, Dense, Grouped, Patch, Quantized
from problems import DTYPES, out_dtype
from race import Call, Inputs, Prepare, Result, Unpack
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_peer import persistent_matmul, scale_rows

try:
    import vllm
    from vllm._custom_ops import cutlass_scaled_mm
except ImportError:
    vllm = None
try:
    import deep_gemm
except ImportError:
    deep_gemm = vllm and importlib.import_module("vllm.third_party.deep_gemm")

CUDA = os.environ.get("CUDA_HOME", "/usr/local/cuda")
CUDA_TYPE = {
    torch.float16: 2,
    torch.int8: 3,
    torch.int32: 10,
    torch.bfloat16: 14,
    torch.float8_e4m3fn: 28,
}


def ptr(t: torch.Tensor | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if t is None else t.data_ptr())


def empty(c: Case, *shape: int) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=out_dtype(c.dtype))


@functools.cache
def cublaslt() -> ctypes.CDLL:
    source = Path(__file__).with_name("cublaslt_peer.cpp")
    flags = ["-O2", "-shared", "-fPIC", f"-I{CUDA}/include", f"-L{CUDA}/lib64", "-lcublasLt"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["g++", source, *flags, "-o", f"{folder}/peer.so"], check=True)
        lt = ctypes.CDLL(f"{folder}/peer.so")
    lt.plan.restype = ctypes.c_void_p
    return lt


@functools.cache
def cublaslt_workspace() -> torch.Tensor:
    return torch.empty(64 << 20, device="cuda", dtype=torch.uint8)


def versions() -> dict[str, str]:
    lt = cublaslt().cublasLtGetVersion()
    cudnn = torch.backends.cudnn.version()
    return {
        "CUDA": torch.version.cuda,
        "cuBLAS": f"{lt // 10000}.{lt // 100 % 100}.{lt % 100}",
        "cuDNN": f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}",
        "PyTorch": torch.__version__,
        "Triton": triton.__version__,
        "vLLM": vllm.__version__ if vllm else "not installed, so left out",
        "DeepGEMM": deep_gemm.__version__ if deep_gemm else "not installed, so left out",
        "Humming": peers_4bit.humming_version() or "not installed, so left out",
    }


def cublaslt_candidates(c: Dense) -> Iterator[tuple[str, Callable[[Inputs], Call]]]:
    lt, workspace = cublaslt(), cublaslt_workspace()
    block = c.scaling == "block"
    m = -(-c.m // 4) * 4 if block else c.m  # Its block scaling wants m in fours.
    types = CUDA_TYPE[DTYPES[c.dtype]], CUDA_TYPE[out_dtype(c.dtype)]
    scaling = ["none", "tensor", "row", "block"].index(c.scaling)
    count, scale = ctypes.c_int(), ptr(None if c.scaling == "none" else workspace)
    plan = ctypes.c_void_p(
        lt.plan(m, c.n, c.k, *types, scaling, int(c.fast), scale, scale, ctypes.byref(count))
    )

    def prepare(algo: int, t: Inputs) -> Call:
        a, scale_a, scale_b, d = t.a, t.scale_a, t.scale_b, empty(c, m, c.n)
        if block:
            a = F.pad(a.view(torch.uint8), (0, 0, 0, m - c.m))
            scale_a = F.pad(scale_a, (0, 0, 0, m - c.m)).T.contiguous()
            scale_b = F.pad(scale_b, (0, -scale_b.shape[1] % 4))

        def call() -> Result:
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            status = lt.run(plan, algo, *map(ptr, (a, t.b, scale_a, scale_b, d, workspace)), stream)
            assert status == 0, f"cuBLASLt status {status}"
            return d[: c.m]

        return call

    for algo in range(count.value):
        yield f"cublaslt/{algo}", functools.partial(prepare, algo)


def unfused_row_scaling(c: Dense, unscaled: Callable[[Inputs], Call], t: Inputs) -> Call:
    one = torch.ones((), device="cuda")
    multiply = unscaled(Inputs(a=t.a, b=t.b, scale_a=one, scale_b=one))

    def call() -> Result:
        d = multiply()
        scale_rows[(triton.cdiv(c.n, 2048), c.m)](d, t.scale_a, t.scale_b, c.n, 2048)
        return d

    return call


def triton_persistent(c: Dense, t: Inputs) -> Call:
    d, bk = empty(c, c.m, c.n), 128 // t.a.itemsize
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    boxes = (t.a, [128, bk]), (t.b, [256, bk]), (d, [128, 256])
    tensors = [TensorDescriptor.from_tensor(x, box) for x, box in boxes]
    args = *tensors, t.scale_a, t.scale_b, c.m, c.n, c.k, c.scaling == "tensor", bk, sms

    def call() -> Result:
        persistent_matmul[(sms,)](*args, num_warps=8, num_stages=3)
        return d

    return call


def torch_dense(c: Dense, t: Inputs) -> Call:
    if c.scaling == "none":
        return lambda: t.a @ t.b.T
    scale_a, scale_b = (
        (t.scale_a[:, None], t.scale_b[None]) if c.scaling == "row" else (t.scale_a, t.scale_b)
    )
    return lambda: torch._scaled_mm(
        t.a, t.b.T, scale_a, scale_b, out_dtype=torch.bfloat16, use_fast_accum=c.fast
    )


def vllm_cutlass(c: Dense, t: Inputs) -> Call:
    """It keeps its sums in the tensor core, which flatters it where gemmsmith promotes them."""
    scales = t.scale_a[:, None], t.scale_b[None]
    return lambda: cutlass_scaled_mm(t.a, t.b.T, *scales, torch.bfloat16)


def deepgemm_dense(c: Dense, pdl: bool, t: Inputs) -> Call:
    d = empty(c, c.m, c.n)
    scale_a = deep_gemm.get_mn_major_tma_aligned_tensor(t.scale_a) if c.scaling == "block" else None

    def call() -> Result:
        deep_gemm.set_pdl(pdl)
        if c.scaling == "block":
            deep_gemm.fp8_gemm_nt((t.a, scale_a), (t.b, t.scale_b), d)
        else:
            deep_gemm.bf16_gemm_nt(t.a, t.b, d)
        return d

    return call


def deepgemm_grouped(c: Grouped, masked: bool, t: Inputs) -> tuple[Call, Unpack]:
    room = [-(-(max(t.sizes) if masked else size) // 128) * 128 for size in t.sizes]
    rows = torch.cat([torch.arange(size) + sum(room[:g]) for g, size in enumerate(t.sizes)]).cuda()
    lead = (c.groups, room[0]) if masked else (sum(room),)

    def spread(x: torch.Tensor) -> torch.Tensor:
        raw = x.view(torch.uint8)
        padded = raw.new_zeros(sum(room), raw.shape[1]).index_copy_(0, rows, raw)
        return padded.view(x.dtype).view(*lead, -1)

    a, b, d = spread(t.a), t.b, empty(c, *lead, c.n)
    if c.scaling == "block":
        a, b = (a, deep_gemm.get_mn_major_tma_aligned_tensor(spread(t.scale_a))), (b, t.scale_b)
    sizes = torch.tensor(t.sizes, device="cuda", dtype=torch.int32)
    owner = torch.full((sum(room),), -1, device="cuda", dtype=torch.int32)
    owner[rows] = torch.arange(c.groups, device="cuda", dtype=torch.int32).repeat_interleave(sizes)
    dtype, form = "fp8" if c.scaling == "block" else "bf16", "masked" if masked else "contiguous"
    kernel = getattr(deep_gemm, f"m_grouped_{dtype}_gemm_nt_{form}")
    layout = (sizes, -(-c.rows // c.groups)) if masked else (owner,)

    def call() -> Result:
        deep_gemm.set_pdl(True)
        kernel(a, b, d, *layout)
        return d

    return call, lambda result: result.view(-1, c.n)[rows]


def cublas_batched(c: Batched, strided: bool, t: Inputs) -> Call:
    blas, d, count = ctypes.CDLL("libcublas.so.13"), empty(c, c.batch, c.m, c.n), t.a.shape[0]
    pairs = [divmod(i, count) if c.cross else (i, i) for i in range(c.batch)]
    matrices = [t.a[i] for i, _ in pairs], [t.b[j] for _, j in pairs], d
    table = torch.tensor([[x.data_ptr() for x in row] for row in matrices], device="cuda")
    scalar, compute = (ctypes.c_int, 72) if c.dtype == "int8" else (ctypes.c_float, 68)
    one, zero = ctypes.byref(scalar(1)), ctypes.byref(scalar(0))
    gemm = blas.cublasGemmStridedBatchedEx if strided else blas.cublasGemmBatchedEx

    def operand(x: torch.Tensor, pointers: torch.Tensor) -> tuple[object, ...]:
        if strided:
            return ptr(x), CUDA_TYPE[x.dtype], x.stride(1), ctypes.c_longlong(x.stride(0))
        return ptr(pointers), CUDA_TYPE[x.dtype], x.stride(1)

    def call() -> Result:
        handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
        a, b, out = map(operand, (t.a, t.b, d), table)
        status = gemm(handle, 1, 0, c.n, c.m, c.k, one, *b, *a, zero, *out, c.batch, compute, -1)
        assert status == 0, f"cuBLAS status {status}"
        return d

    return call


def cudnn_conv(c: Patch, t: Inputs) -> Call:
    def call() -> Result:
        y = F.conv3d(t.x, t.w, stride=c.kernel)
        if not c.train:
            return y
        geometry = c.kernel, (0,) * 3, (1,) * 3, False, (0,) * 3, 1
        dx, dw, _ = torch.ops.aten.convolution_backward(
            t.dy, t.x, t.w, None, *geometry, (True, True, False)
        )
        return y, dx, dw

    return call


def reshape_linear(c: Patch, t: Inputs) -> Call:
    """The rewrite as a Linear layer. Its result stays a strided view, which flatters it."""
    (batch, channels, *size), (p, q, r) = c.x, c.kernel
    grid, w = [s // k for s, k in zip(size, c.kernel, strict=True)], t.w.flatten(1)

    def call() -> Result:
        patches = t.x.view(batch, channels, grid[0], p, grid[1], q, grid[2], r)
        rows = patches.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(-1, w.shape[1])
        y = (rows @ w.T).view(batch, *grid, -1).permute(0, 4, 1, 2, 3)
        if not c.train:
            return y
        dy = t.dy.permute(0, 2, 3, 4, 1).reshape(-1, c.out_channels)
        dx = (dy @ w).view(batch, *grid, channels, p, q, r).permute(0, 4, 1, 5, 2, 6, 3, 7)
        return y, dx.reshape(c.x), (dy.T @ rows).view_as(t.w)

    return call


def contenders(c: Case) -> Iterator[tuple[str, Prepare]]:
    """Names are `peer` or `peer/variant`; a peer's time is that of its fastest variant."""
    bind = functools.partial
    if isinstance(c, Dense):
        yield from cublaslt_candidates(c)
        if c.scaling == "row":
            for name, unscaled in cublaslt_candidates(replace(c, scaling="tensor")):
                yield f"unfused/{name}", bind(unfused_row_scaling, c, unscaled)
        if vllm and c.scaling == "row":
            yield "vllm", bind(vllm_cutlass, c)
        if c.scaling != "block":
            yield "torch", bind(torch_dense, c)
        if c.m % 1024 == 0 and c.n % 256 == 0 and (c.scaling == "none" or c.fast):
            yield "triton", bind(triton_persistent, c)
        if deep_gemm and (c.scaling == "block" or c.dtype == "bf16"):
            for pdl in (False, True):
                yield f"deepgemm/pdl={pdl}", bind(deepgemm_dense, c, pdl)
    elif isinstance(c, Grouped):
        if c.dtype == "bf16":
            yield "torch", lambda t: lambda: torch._grouped_mm(t.a, t.b.mT, t.ends)
        if deep_gemm:
            for masked in (False, True):
                yield f"deepgemm/masked={masked}", bind(deepgemm_grouped, c, masked)
    elif isinstance(c, Quantized):
        yield from peers_4bit.contenders(c)
    elif isinstance(c, Batched):
        yield "cublas/pointers", bind(cublas_batched, c, False)
        if not c.cross:
            yield "cublas/strided", bind(cublas_batched, c, True)
    else:
        yield "cudnn", bind(cudnn_conv, c)
        yield "linear", bind(reshape_linear, c)
