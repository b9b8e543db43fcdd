"""The functions of gemmsmith.torch."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, dequantized, random
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import gemmsmith as gs
import gemmsmith.torch as gt

BF16, E4M3 = torch.bfloat16, torch.float8_e4m3fn
# Hopper's tensor cores keep about 14 bits of an FP8 sum.
FP8_SUMS = 1e-3

VIEWS = {
    "packed": lambda x: x,
    "transposed": lambda x: x.mT.contiguous().mT,
    "padded": lambda x: F.pad(x, (1, 2))[..., 1:-2],
    "sparse": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "broadcast": lambda x: x[:1].expand(x.shape),
    "negated": torch._neg_view,
}


def exact_copies(*tensors):
    return [x.detach().double().requires_grad_(x.requires_grad) for x in tensors]


def assert_same_with_gradients(ours, theirs, *inputs, tolerance=None):
    exact = exact_copies(*inputs)
    y, exact_y = ours(*inputs), theirs(*exact)
    dy = torch.randn_like(y)
    results = [y, *torch.autograd.grad(y, inputs, dy)]
    references = [exact_y, *torch.autograd.grad(exact_y, exact, dy.double())]
    for result, reference in zip(results, references, strict=True):
        assert result.dtype == y.dtype
        assert_close(result, reference, tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, BF16, torch.float16])
@pytest.mark.parametrize("rows", [(), (3, 5)])
def test_linear_and_its_gradients(device, dtype, rows):
    shapes = [(*rows, 40), (24, 40), (24,)]
    inputs = [random(*shape, device=device, dtype=dtype, grad=True) for shape in shapes]
    assert_same_with_gradients(gt.linear, F.linear, *inputs)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_linear_and_bmm_take_any_strides(device, view):
    a, b = (view(random(3, *shape, device=device, dtype=BF16)) for shape in [(9, 16), (16, 8)])
    assert_close(gt.bmm(a, b), a.double() @ b.double())
    assert_close(gt.linear(a, view(b[0].T)), a.double() @ view(b[0].T).double().T)


def test_bmm_and_its_gradients(device):
    a, b = (random(3, *shape, device=device, dtype=BF16, grad=True) for shape in [(9, 16), (16, 8)])
    assert_same_with_gradients(gt.bmm, torch.bmm, a, b)


def test_int8_is_exact(device):
    a, b = (random(2, 32, 32, device=device, dtype=torch.int8) for _ in range(2))
    assert torch.equal(gt.bmm(a, b), (a.double() @ b.double()).int())


def test_second_derivatives_of_linear():
    def penalty(linear):
        def function(x, weight):
            return torch.autograd.grad(linear(x, weight).square().sum(), x, create_graph=True)[0]

        return function

    inputs = random(4, 6, grad=True), random(5, 6, grad=True)
    assert_same_with_gradients(penalty(gt.linear), penalty(F.linear), *inputs)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 16), (4, 0, 16), (4, 8, 0)])
def test_empty_sizes(device, m, n, k):
    inputs = [random(*s, device=device, dtype=BF16, grad=True) for s in [(m, k), (n, k), (n,)]]
    results = []
    for linear in (gt.linear, F.linear):
        y = linear(*inputs)
        results.append([y, *torch.autograd.grad(y.sum(), inputs)])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_one_compilation_serves_every_row_count_and_more_rows_still_work(device):
    weight = random(24, 40, device=device, dtype=BF16)
    gt.linear(weight[:1], weight)
    before = gt.counters(device)
    for m in (2, 17, 64, 65):
        assert gt.counters(device) == before
        x = random(m, 40, device=device, dtype=BF16)
        assert_close(gt.linear(x, weight), x.double() @ weight.double().T)


def test_tf32_follows_pytorch(gpu, monkeypatch):
    x, weight = random(16, 256, device=gpu), random(32, 256, device=gpu)
    exact = x.double() @ weight.double().T
    assert_close(gt.linear(x, weight), exact)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert_close(gt.linear(x, weight), exact, 2e-3)
    with pytest.raises(AssertionError):
        assert_close(gt.linear(x, weight), exact)


def test_epilogues(device):
    shapes = [(2, 5, 40), (32, 40), (32,), (2, 5, 32)]
    x, weight, bias, skip = (random(*shape, device=device, dtype=BF16) for shape in shapes)
    product = x.double() @ weight.double().T
    epilogue = "gelu(acc + bias[n]) + skip[m,n]"
    y = gt.linear(x, weight, bias, epilogue=epilogue, operands={"skip": skip})
    assert_close(y, F.gelu(product + bias) + skip)
    y = gt.linear(x, weight, epilogue="silu(gate) * up")
    assert_close(y, F.silu(product[..., :16]) * product[..., 16:])
    y = gt.linear(x, weight, epilogue="silu(gate) * up", interleaved=True)
    assert_close(y, F.silu(product[..., ::2]) * product[..., 1::2])


@pytest.mark.parametrize("name", ["gate", "up"])
def test_an_operand_hides_the_name_of_a_gated_half(device, name):
    x, weight, other = (random(*s, device=device, dtype=BF16) for s in [(5, 40), (32, 40), (5, 32)])

    def layer(x):
        return gt.linear(x, weight, epilogue=f"silu(acc) * {name}[m,n]", operands={name: other}) * 2

    for run in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        assert_close(run(x), F.silu(x.double() @ weight.double().T) * other * 2)


def test_an_operand_may_hide_one_half_and_leave_the_other():
    x, weight, up = random(5, 40), random(32, 40), random(5, 16)
    y = gt.linear(x, weight, epilogue="gate * up[m,n]", operands={"up": up})
    assert_close(y, x.double() @ weight[:16].double().T * up)


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        ("tensor", "tensor"),
        ("row", "row"),
        ("row", "tensor"),
        ("tensor", "row"),
        ("block_1x128", "block_128x128"),
        ("block_1x128", "block_1x128"),
    ],
)
def test_quantizers_feed_scaled_mm(device, of_a, of_b):
    weight = random(160, 320, device=device, dtype=BF16)
    b, scale_b = gt.quantize(weight, of_b)
    assert_close(dequantized(b, scale_b), weight.double(), 2**-4)
    for m in (1, 20):
        a, scale_a = gt.quantize(random(m, 320, device=device, dtype=BF16), of_a)
        exact = dequantized(a, scale_a) @ dequantized(b, scale_b).T
        y = gt.scaled_mm(a, b.T, scale_a, scale_b.t(), out_dtype=torch.float32)
        assert_close(y, exact, FP8_SUMS)
    # PyTorch wants block scales in the other order.
    scale_a, scale_b = scale_a.t().contiguous().t(), scale_b.t().contiguous()
    assert_close(gt.scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.float32), exact, FP8_SUMS)


def test_a_given_scale_saturates(device):
    x, scale = torch.tensor([[1.0, -1000.0, 0.0, 6.0]], device=device), torch.tensor(2.0).to(device)
    q, same = gt.quantize(x, "tensor", scale=scale)
    assert same is scale
    assert q.float().tolist() == [[0.5, -448.0, 0.0, 3.0]]


@pytest.mark.parametrize("scaling", ["none", "row", "block"])
def test_grouped_mm(device, scaling):
    dtype = BF16 if scaling == "none" else E4M3
    a, weights = (random(*s, device=device, dtype=dtype) for s in [(20, 256), (3, 144, 256)])
    bias, b = random(3, 144, device=device, dtype=BF16), weights.mT
    ends = torch.tensor([7, 7, 20], dtype=torch.int32, device=device)
    shapes = {"none": [], "row": [(20, 1), (3, 1, 144)], "block": [(20, 2), (3, 2, 2)]}[scaling]
    scales = [torch.rand(shape, device=device) for shape in shapes]
    y = gt.grouped_mm(a, b, ends, *scales, bias=bias)
    a, b = map(dequantized, (a, b), scales) if scales else (a.double(), b.double())
    assert_close(y, torch.cat([a[:7] @ b[0] + bias[0], a[7:] @ b[2] + bias[2]]))


@pytest.mark.parametrize(("ends", "used"), [([3, 3, 9], 9), ([9, 4, 2], 9), ([0, 0, -1], 0)])
def test_rows_past_the_last_expert_are_zeros(device, ends, used):
    a, weights = (random(*s, device=device, dtype=BF16) for s in [(20, 256), (3, 144, 256)])
    bias = random(3, 144, device=device, dtype=BF16)
    ends = torch.tensor(ends, dtype=torch.int32, device=device)
    # This fills new memory with NaN.
    torch.use_deterministic_algorithms(True)
    try:
        y = gt.grouped_mm(a, weights.mT, ends, bias=bias)
    finally:
        torch.use_deterministic_algorithms(False)
    assert y[:used].any(1).all()
    assert not y[used:].any()


def test_the_cache_of_precompile_serves_a_model(device, tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 96}
    counts = {"num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 1}
    experts = {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 3}
    config = tmp_path / "config.json"
    config.write_text(json.dumps(sizes | counts | experts | {"dtype": "bfloat16"}))
    flags = f"--dtype e4m3 --scaling row --max-tokens 64 --cache-dir {tmp_path}/image"
    flags += f" --model {config}" + (" --target cpu" if device == "cpu" else "")
    subprocess.run([sys.executable, "-m", "gemmsmith", "precompile", *flags.split()], check=True)
    layers = [tmp_path / "image"]
    gt.configure(max_tokens=64, cache_dir=tmp_path / "own", cache_layers=layers, on_miss="fail")

    x, ends = random(192, 128, device=device, dtype=BF16), torch.full((4,), 192, device=device)
    qkv, gate_up = (random(*s, 128, device=device, dtype=E4M3) for s in [(384,), (4, 512)])
    q, scale = gt.quantize(x)
    gt.scaled_mm(q[:1], qkv.T, scale[:1], scale.new_ones(1, 384))
    gt.grouped_mm(q, gate_up.mT, ends.int(), scale, scale.new_ones(4, 1, 512))
    gt.Linear(128, 96, bias=False, device=device, dtype=BF16)(x[:5])
    assert gt.counters(device).from_layers > gt.counters(device).compiled == 0
    with pytest.raises(gs.Error) as caught:
        gt.linear(x.half(), x.half())
    assert caught.value.status == "cache_miss"


def everything(x, weight, ends):
    hidden = gt.linear(x, weight, static_weights=True)
    hidden = gt.linear(hidden, weight, epilogue="acc + skip[m,n]", operands={"skip": x})
    q, scale = gt.quantize(hidden)
    w, scale_w = gt.quantize(weight.repeat(2, 1))
    hidden = gt.scaled_mm(q, w.T, scale, scale_w.T, epilogue="silu(gate) * up")
    hidden = gt.grouped_mm(hidden, weight.repeat(2, 1, 1).mT, ends)
    return gt.bmm(hidden[None], weight[None]), gt.quantize(hidden, "tensor", scale=scale[0])[
        0
    ].float()


def inputs_of_everything(m, device):
    x, weight = (random(rows, 32, device=device, dtype=BF16) / 4 for rows in (m, 32))
    return x, weight, torch.tensor([2, m], dtype=torch.int32, device=device)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "lazy",
    [torch._neg_view, lambda x: torch._efficientzerotensor(x.shape, dtype=BF16, device=x.device)],
    ids=["negated", "zeros"],
)
def test_functions_take_lazy_tensors(device, which, lazy):
    inputs = list(inputs_of_everything(5, device))
    plain = inputs.copy()
    inputs[which] = lazy(inputs[which])
    plain[which] = torch.empty_like(plain[which]).copy_(inputs[which])
    torch.testing.assert_close(everything(*inputs), everything(*plain), rtol=0, atol=0)


def test_flops_are_counted():
    with FlopCounterMode(display=False) as counter:
        everything(*inputs_of_everything(5, "cpu"))
    counts = {str(op): flops for op, flops in counter.get_flop_counts()["Global"].items()}
    shares = {"linear": 1, "product": 3, "grouped": 1, "bmm": 1}
    assert counts == {f"gemmsmith.{op}": 2 * 5 * 32 * 32 * n for op, n in shares.items()}


def test_compile_has_no_graph_break_and_no_guard_on_rows(device):
    compiled = torch.compile(everything, fullgraph=True, dynamic=True)
    for m, stance in ((5, "default"), (9, "fail_on_recompile")):
        inputs = inputs_of_everything(m, device)
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(*inputs), everything(*inputs), rtol=0, atol=0)


def test_the_route_of_older_versions_gives_the_same(device, monkeypatch):
    x, weight, ends = inputs_of_everything(5, device)
    expected = everything(x, weight, ends)
    monkeypatch.setattr(gt._devices, "LENDS_DIRECTLY", False)
    gt.configure(max_tokens=64)
    with torch.no_grad():
        results = everything(x, torch.nn.Parameter(weight), ends)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


def test_compiled_gradients(device):
    inputs = [random(*shape, device=device, grad=True) for shape in [(3, 5, 40), (24, 40), (24,)]]
    compiled = torch.compile(gt.linear, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_same_with_gradients(compiled, F.linear, *inputs)


def test_tracers_see_operators_that_keep_the_rules():
    inputs = inputs_of_everything(5, "cpu")
    graph = make_fx(everything)(*inputs).graph
    called = {str(node.target) for node in graph.nodes if "gemmsmith" in str(node.target)}
    names = "linear product grouped quantize bmm quantize_with"
    assert called == {f"gemmsmith.{name}.default" for name in names.split()}
    x, weight = random(4, 6, grad=True), random(5, 6, grad=True)
    torch.library.opcheck(torch.ops.gemmsmith.linear, (x, weight, None, False))
    assert gt.linear(x.to("meta"), weight.to("meta")).shape == (4, 5)


def test_a_graph_replays_on_new_values_and_outlives_the_settings(gpu):
    inputs, graph = inputs_of_everything(5, gpu), torch.cuda.CUDAGraph()
    everything(*inputs)
    with torch.cuda.graph(graph):
        outputs = everything(*inputs)
    gt.configure(max_tokens=64)
    inputs[0].normal_()
    graph.replay()
    torch.testing.assert_close(outputs, everything(*inputs), rtol=0, atol=0)


def test_a_first_call_and_the_counters_leave_a_capture_whole(gpu):
    x, graph = random(32, 32, device=gpu, dtype=BF16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), ThreadPoolExecutor() as pool:
        doubled = x + x
        assert pool.submit(gt._devices.context, 0).result().target != "cpu"
        assert gt.counters(gpu).compiled == 0
        y = gt.linear(doubled, x)
        gt.configure()
    x.normal_()
    graph.replay()
    assert_close(y, 2 * x.double() @ x.double().T)


def test_each_thread_launches_on_its_own_stream(gpu):
    weight = random(32, 32, device=gpu, dtype=BF16)
    gt.linear(weight, weight)
    torch.cuda.synchronize()

    def work(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros_like(weight)
            torch.cuda._sleep(50_000_000)
            assert_close(gt.linear(x.fill_(value), weight), x.double() @ weight.double().T)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, (1, 2)))


def test_a_weight_that_may_just_have_been_written_is_never_static(monkeypatch):
    promises, options = [], gt._products.options

    def recording(device, static_weights):
        promises.append(static_weights)
        return options(device, static_weights)

    def promise(weight):
        gt.configure()
        gt.linear(random(4, 6), weight, static_weights=True)
        return promises.pop()

    monkeypatch.setattr(gt._products, "options", recording)
    assert promise(random(5, 6))
    assert not promise(random(5, 6, grad=True))
    assert not promise(random(5, 12)[:, ::2])
    with torch.autocast("cpu"):
        assert not promise(random(5, 6))


X, Q = torch.zeros(4, 6), torch.zeros(4, 6).to(E4M3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gt.linear(X, X.T), "The input is [4, 6], and the weight, with K last, is [6, 4]"),
        (lambda: gt.linear(X, X.half()), "a is f32 but b is f16"),
        (lambda: gt.linear(X.double(), X.double()), "a is torch.float64"),
        (lambda: gt.linear(X, X, X[0]), "bias is f32 [6]"),
        (lambda: gt.linear(X, X, epilogue="acc + s[m,n]", operands={"s": X}), "s is f32 [4, 6]"),
        (lambda: gt.linear(X, X, epilogue="acc + s", operands={"s t": X}), "'s t'"),
        (lambda: gt.linear(X, X, epilogue="acc +"), "epilogue"),
        (lambda: gt.bmm(X, X), "[batch, m, k]"),
        (lambda: gt.scaled_mm(Q, Q.T, X[:, :2], X[:1, :4]), "scale_a is [4, 2] and scale_b is [1,"),
        (lambda: gt.scaled_mm(Q, Q.T, X[0, 0].half(), X[0, 0]), "scale_a is f16"),
        (lambda: gt.grouped_mm(X, X.T[None], torch.tensor([4])), "ends is int64"),
        (
            lambda: gt.grouped_mm(X, X.T[None], torch.tensor([2, 4]).int()),
            "b is [1, 6, 4] and ends is [2]",
        ),
        (lambda: gt.grouped_mm(X, X.T, torch.tensor([4]).int(), epilogue="acc"), "[experts, k, n]"),
        (lambda: gt.quantize(X, "column"), "granularity is 'column'"),
        (lambda: gt.quantize(X, scale=X[0, 0]), 'Use "tensor"'),
        (lambda: torch.func.jvp(gt.linear, (X, X), (X, X)), "forward-mode"),
        (
            lambda: gt.linear(X.clone().requires_grad_(), X, epilogue="relu(acc)").sum().backward(),
            "no gradient",
        ),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(gs.Error, match=re.escape(message)):
        call()
