"""The layer that takes any DLPack tensor."""

import dataclasses
import importlib.metadata
import json
import pickle
import re
import subprocess
import sys
import threading
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_close, dequantized, poisoned, random

import gemmsmith as gs

PLAIN = gs.Problem(m=gs.up_to(16), n=5, k=7, a="f32")


def context_of(device):
    return gs.Context("cpu" if device == "cpu" else None)


def workspace_of(handle, device):
    return torch.empty(handle.workspace_bytes, dtype=torch.uint8, device=device)


def test_numpy_arrays_multiply_without_pytorch():
    program = """
import sys, numpy as np, gemmsmith as gs
a, b = np.random.default_rng(0).integers(-128, 128, (2, 9, 70), dtype=np.int8)
a.flags.writeable = False
d = np.full((11, 9), -1, np.int32)
gs.Context("cpu").compile(gs.Problem(m=gs.up_to(16), n=9, k=70, a="int8")).launch(a, b, d[1:-1])
assert (d[1:-1] == a.astype(np.int64) @ b.T).all() and (d[[0, -1]] == -1).all()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_package_brings_the_program():
    program = [sys.executable, "-m", "gemmsmith"]
    sizes = ["--m", "8", "--n", "8", "--k", "8"]
    run = [*program, "run", "--target", "cpu", *sizes, "--check", "--json"]
    assert json.loads(subprocess.check_output(run))
    assert subprocess.run([*program, "run", "--m", "x"], capture_output=True).returncode == 2
    assert gs.__version__ == importlib.metadata.version("gemmsmith")


class OnlyDlpack:
    """Hides PyTorch's quick way of lending a tensor."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDlpack])
def test_layouts_describe_strides(device, wrap):
    problem = dataclasses.replace(
        PLAIN, beta=2, b_layout=gs.Layout(transposed=True), d_layout=gs.Layout(stride=8)
    )
    a, b = random(2, 3, 7, device=device), random(7, 5, device=device).T
    c, d = random(6, 5, device=device), poisoned(6, 8, device=device)
    context_of(device).compile(problem).launch(wrap(a), wrap(b), wrap(d[:, :5]), c=wrap(c))
    assert_close(d[:, :5], a.view(6, 7).double() @ b.double().T + 2 * c.double())
    assert d[:, 5:].isnan().all()


def test_cupy_arrays_multiply(gpu):
    cupy = pytest.importorskip("cupy")
    a, b, d = random(6, 7, device=gpu), random(5, 7, device=gpu), poisoned(6, 5, device=gpu)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        gs.Context().compile(PLAIN).launch(*map(cupy.from_dlpack, (a, b, d)), stream=stream.ptr)
        stream.synchronize()
    assert_close(d, a.double() @ b.double().T)


def test_a_batch_may_share_operands(device):
    problem = dataclasses.replace(
        PLAIN,
        form="strided",
        batch=gs.up_to(4),
        inner_batch=2,
        a_layout=gs.Layout(inner_stride=0),
        b_layout=gs.Layout(batch_stride=0),
    )
    a, b = random(3, 1, 6, 7, device=device), random(2, 5, 7, device=device)
    d = poisoned(3, 2, 6, 5, device=device)
    context_of(device).compile(problem).launch(a, b.expand(3, 2, 5, 7), d)
    assert_close(d, a.double() @ b.double().mT)


def test_experts_gather_and_scatter(device):
    problem = dataclasses.replace(PLAIN, form="experts", batch=2, gather=True, scatter=True)
    gemm = context_of(device).compile(problem)
    a, b = random(3, 7, device=device), random(2, 5, 7, device=device)
    d = poisoned(6, 5, device=device)
    tables = {"ends": [1, 4], "gather": [2, 0, 0, 1], "scatter": [5, 1, 0, 3]}
    tables = {name: torch.tensor(x, dtype=torch.int32, device=device) for name, x in tables.items()}
    gemm.launch(a, b, d, **tables)
    exact = a.double() @ b.double().mT
    assert_close(d[[5, 1, 0, 3]], exact[[0, 1, 1, 1], [2, 0, 0, 1]])
    assert d[[2, 4]].isnan().all()

    tables["ends"][1] = 0
    with pytest.raises(gs.Error, match="ends"):
        gemm.check(a, b, d, **tables)


def test_masked_rows_stay_untouched(device):
    gemm = context_of(device).compile(dataclasses.replace(PLAIN, form="masked", batch=2))
    a, b = random(2, 4, 7, device=device), random(2, 5, 7, device=device)
    d = poisoned(2, 4, 5, device=device)
    gemm.launch(a, b, d, counts=torch.tensor([4, 0], dtype=torch.int32, device=device))
    assert_close(d[0], a[0].double() @ b[0].double().T)
    assert d[1].isnan().all()


@pytest.mark.parametrize("form", ["pointers", "groups"])
def test_tables_of_addresses(device, form):
    gemm = context_of(device).compile(dataclasses.replace(PLAIN, form=form, batch=gs.up_to(4)))
    a, b = random(2, 6, 7, device=device), random(2, 5, 7, device=device)
    d = poisoned(2, 6, 5, device=device)
    table = [
        [6, 5, 7, a[i].data_ptr(), b[i].data_ptr(), 0, d[i].data_ptr()] + [0] * 7 for i in range(2)
    ]
    table, workspace = torch.tensor(table, device=device), workspace_of(gemm, device)
    if form == "groups":
        gemm.launch(groups=table, workspace=workspace)
    else:
        gemm.launch(*table.T[[3, 4, 6]].contiguous(), m=6, workspace=workspace)
    assert_close(d, a.double() @ b.double().mT)


def test_an_fp8_result_comes_with_its_scales(device):
    problem = gs.Problem(m=6, n=256, k=64, d="e4m3", d_scaling="block_1x128")
    a, b = (random(rows, 64, device=device, dtype=torch.bfloat16) for rows in (6, 256))
    d = poisoned(6, 256, device=device, dtype=torch.float8_e4m3fn)
    scales = poisoned(6, 2, device=device)
    context_of(device).compile(problem).launch(a, b, d.view(torch.uint8), scale_d=scales)
    assert_close(dequantized(d, scales), a.double() @ b.double().T, 2**-4)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"a": torch.zeros(6, 7).half()}, "a is f16 [6, 7] with strides [7, 1], but the problem"),
        ({"a": torch.zeros(6, 7).double()}, "a is f64"),
        ({"a": torch.zeros(5, 7)}, "needs f32 [6, 7]"),
        ({"a": torch.zeros(7, 6).T}, "strides [1, 6]"),
        ({"a": torch.zeros(1, 7).expand(6, 7)}, "strides [0, 1]"),
        ({"a": np.zeros((6, 7), np.float32)[::-1]}, "strides [-7, 1]"),
        ({"a": torch.zeros(0, 7)}, "a is f32 [0, 7]"),
        ({"b": torch.zeros(7, 5)}, "b is f32 [7, 5]"),
        ({"b": None}, "b is null"),
        ({"b": [[1.0]]}, "b is a list"),
        ({"d": None}, "d is None"),
        ({"d": np.broadcast_to(np.zeros((6, 5), np.float32), (6, 5))}, "no writable memory"),
        ({"a": torch.zeros(17, 7), "d": torch.zeros(17, 5)}, "m is 17"),
        ({"m": 7}, "needs f32 [7, 7]"),
        ({"bias": torch.zeros(5)}, "bias is given"),
        ({"ends": torch.zeros(1).int()}, "ends is given"),
        ({"operands": {"skip": torch.zeros(5)}}, "skip"),
    ],
)
def test_a_wrong_tensor_is_refused_before_anything_is_written(wrong, message):
    d = poisoned(6, 5)
    with pytest.raises(gs.Error, match=re.escape(message)) as caught:
        gs.Context("cpu").compile(PLAIN).launch(
            **{"a": random(6, 7), "b": random(5, 7), "d": d} | wrong
        )
    assert d.isnan().all()
    assert pickle.loads(pickle.dumps(caught.value)).status == "invalid_argument"


def test_a_result_may_lie_beside_an_input_but_not_over_it(device):
    gemm = context_of(device).compile(
        dataclasses.replace(PLAIN, a_layout=gs.Layout(stride=12), d_layout=gs.Layout(stride=12))
    )
    both, b = random(6, 12, device=device), random(5, 7, device=device)
    before = both.clone()
    with pytest.raises(gs.Error, match="d overlaps a"):
        gemm.launch(both[:, :7], b, both[:, 6:11])
    assert torch.equal(both, before)
    gemm.launch(both[:, :7], b, both[:, 7:])
    assert_close(both[:, 7:], before[:, :7].double() @ b.double().T)


def test_a_quantizer_and_a_convolution_refuse_to_overwrite_their_input():
    context, x = gs.Context("cpu"), random(4, 8)
    quantizer = context.compile_quantizer(gs.QuantizerProblem(m=4, k=8, x="f32", q="int8"))
    with pytest.raises(gs.Error, match="scale overlaps x"):
        quantizer.launch(x, torch.empty(4, 8, dtype=torch.int8), x[3, 4:])

    problem = gs.ConvProblem(
        in_channels=4, out_channels=4, size=(8,), kernel=(1,), type="f32", gradients=True
    )
    conv, weight = context.compile_conv(problem), random(4, 4, 1)
    workspace = workspace_of(conv, "cpu")
    with pytest.raises(gs.Error, match="y overlaps x"):
        conv.forward(x[None], weight, x[None], workspace=workspace)
    with pytest.raises(gs.Error, match="dx overlaps dy"):
        conv.backward(None, weight, x[None], dx=x[None], workspace=workspace)


def test_a_tensor_on_another_device_is_refused(gpu):
    a, b, d = random(6, 7, device=gpu), random(5, 7), poisoned(6, 5, device=gpu)
    with pytest.raises(gs.Error, match="b is not in the memory of the target"):
        gs.Context().compile(PLAIN).launch(a, b, d)


def test_a_convolution_checks_shapes_and_its_workspace():
    problem = gs.ConvProblem(in_channels=2, out_channels=3, size=(4, 6), kernel=(2, 2), type="f32")
    conv = gs.Context("cpu").compile_conv(problem)
    x, weight, y = random(1, 2, 4, 6), random(3, 2, 2, 2), poisoned(1, 3, 2, 3)
    workspace = workspace_of(conv, "cpu")
    with pytest.raises(gs.Error, match=re.escape("x is f32 [1, 2, 6, 4]")):
        conv.forward(x.view(1, 2, 6, 4), weight, y, workspace=workspace)
    with pytest.raises(gs.Error, match=f"at least {conv.workspace_bytes} bytes"):
        conv.forward(x, weight, y, workspace=workspace[:-1])
    conv.forward(x, weight, y, workspace=workspace)
    assert_close(y, torch.conv2d(x.double(), weight.double(), stride=2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": "fp16"}, "problem.a is 'fp16'. Use one of f32, tf32, bf16, f16"),
        ({"n": 2.5}, "problem.n is 2.5. Use an integer"),
        ({"k": 1 << 64}, "Use an integer of 64 bits"),
        ({"m": (0, 8)}, "problem.m is (0, 8). Use an integer, a Range or up_to(max)"),
        ({"b_layout": True}, "Use a gemmsmith.Layout"),
        ({"operands": (gs.NamedOperand("x", "f8"),)}, "problem.operands[0].type is 'f8'"),
    ],
)
def test_a_wrong_field_is_named(fields, message):
    with pytest.raises(gs.Error, match=re.escape(message)):
        gs.validate(dataclasses.replace(PLAIN, **fields))


def test_a_misspelt_option_of_a_context_is_refused():
    with pytest.raises(gs.Error, match=r"'cache'\. Use one of cache_dir, "):
        gs.Context(cache="kernels")


def test_python_has_the_fields_and_the_enumerators_of_the_headers():
    headers = Path(__file__).parents[2].glob("include/gemmsmith/*.h")
    code = re.sub(r"//.*", "", "".join(path.read_text() for path in headers))
    table = dict(re.findall(r"\nGS_STRUCT\((\w+),(.*?)\);\n", code, re.DOTALL))
    assert "Problem" in table
    for name in table.keys() & gs.__all__:
        fields = re.findall(r"GS_(?:FIELD|REQUIRED)\((\w+)", table[name])
        assert fields == list(getattr(gs, name).__annotations__)
    for name in ("Type", "Scaling", "Granularity", "Form", "OnMiss"):
        enumerators = re.findall(r"\w+", re.search(rf"enum class {name} {{(.*?)}}", code, re.S)[1])
        assert enumerators == list(typing.get_args(getattr(gs._records, name)))


def test_python_has_the_defaults_of_the_library(tmp_path):
    context = gs.Context("cpu", record=tmp_path / "manifest.json")
    product, quantizer = {"m": 1, "n": 8, "k": 8}, {"m": 1, "k": 8}
    conv = {"in_channels": 1, "out_channels": 1, "size": [2], "kernel": [2]}
    context.compile(gs.Problem(**product), gs.Options())
    context.compile_conv(gs.ConvProblem(**conv))
    context.compile_quantizer(gs.QuantizerProblem(**quantizer))
    context.compile_norm(gs.NormProblem(**quantizer))
    # A manifest leaves out what has its default.
    recorded = json.loads((tmp_path / "manifest.json").read_text())["problems"]
    rows = [{"kind": kind} | quantizer for kind in ("quantizer", "norm")]
    assert recorded == [product, {"kind": "conv"} | conv, *rows]


def test_a_problem_lists_its_tensors():
    gated = {"epilogue": "gate * up + skip[m]", "operands": (gs.NamedOperand("skip", "f16"),)}
    problem = gs.Problem(m=gs.up_to(4), n=6, k=8, a="int8", b_layout=gs.Layout(True), **gated)
    assert gs.tensors(problem) == {
        "a": ("int8", (4, 8), (8, 1), False),
        "b": ("int8", (6, 8), (1, 6), False),
        "d": ("bf16", (4, 3), (3, 1), True),
        "operands.skip": ("f16", (4,), (1,), False),
    }


def test_planning_needs_no_gpu():
    context, problem = gs.Context("sm_90a"), gs.Problem(m=4096, n=4096, k=4096)
    schedule = gs.Schedule(tile=gs.Tile(128, 256, 64), cluster=2, cluster_axis="n")
    kernel = context.plan(problem, gs.Options(schedule=schedule))[0]
    assert kernel.schedule[:4] == (schedule.tile, kernel.schedule.stages, 2, "n")
    assert "wgmma" in context.emit(problem)
    assert gs.validate(dataclasses.replace(problem, a="e4m3")).d == "bf16"
    with pytest.raises(gs.Error, match="shared memory") as caught:
        context.plan(problem, gs.Options(schedule=schedule._replace(stages=6)))
    assert caught.value.status == "unsupported"


def test_a_precompiled_layer_serves_and_a_miss_can_fail(tmp_path):
    gs.Context("cpu", cache_dir=tmp_path / "image").precompile(PLAIN)
    context = gs.Context(
        "cpu", cache_dir=tmp_path / "own", cache_layers=[tmp_path / "image"], on_miss="fail"
    )
    context.compile(PLAIN)
    assert context.counters().from_layers > context.counters().compiled == 0
    with pytest.raises(gs.Error) as caught:
        context.compile(dataclasses.replace(PLAIN, a="f16"))
    assert caught.value.status == "cache_miss"
    with pytest.warns(RuntimeWarning):
        gs.Context("cpu", cache_dir=tmp_path / "own", on_miss="warn").compile(PLAIN)


def test_other_threads_run_during_a_compilation(tmp_path):
    context, done = gs.Context("cpu", cache_dir=tmp_path), threading.Event()
    thread = threading.Thread(target=lambda: (context.compile(PLAIN), done.set()))
    interval = sys.getswitchinterval()
    # No thread is then made to give up the GIL: `start` returns early only if `compile` does so.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        assert not done.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert done.is_set()
