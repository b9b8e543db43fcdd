"""What a server asks of the functions: stated scales, FP8 results, and results into its views."""

import re

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, dequantized, poisoned, random, spread
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils.flop_counter import FlopCounterMode

import gemmsmith as gs
import gemmsmith.torch as gt

BF16, F32, E4M3 = torch.bfloat16, torch.float32, torch.float8_e4m3fn
# Hopper's tensor cores keep about 14 bits of an FP8 sum.
FP8_SUMS = 1e-3

# The shapes of the scales of x [5, 384] and of a weight [256, 384].
SCALES = [
    ("tensor", (), (1,)),
    ("row", (5, 1), (256, 1)),
    ("row", (5,), (256,)),
    ("row_tensor", (5, 1), ()),
    ("tensor_row", (1,), (256, 1)),
    ("block", (5, 3), (2, 3)),
    ("block_1x128", (5, 3), (256, 3)),
    ("weight_row", None, (256,)),
]

# Each gives a [2, 3, 16] view of a [4, 5, 48] tensor.
VIEWS = {
    "packed": lambda x: x.view(-1)[48:144].view(2, 3, 16),
    "columns": lambda x: x.view(20, 48)[1:7, 16:32].view(2, 3, 16),
    "unaligned": lambda x: x.view(-1)[1:127].view(2, 3, 21)[..., 2:18],
    "first_rows": lambda x: x[1:3, :3, :16],
    "batch_inside": lambda x: x[:3, 1:3, 8:24].transpose(0, 1),
    "by_columns": lambda x: x.view(-1)[48:144].view(2, 16, 3).mT,
    "every_other": lambda x: x[:2, :3, :32:2],
}


def by_experts(x, weights, ends):
    runs = x[: ends[-1]].tensor_split(ends[:-1])
    return torch.cat([run @ weight.T for run, weight in zip(runs, weights, strict=True)])


def int32(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def assert_only_written(whole, view):
    """The guard bands are all of `whole` but `view(whole)`."""
    rest = whole.to(F32, copy=True)
    view(rest).fill_(torch.nan)
    assert rest.isnan().all()


@pytest.mark.parametrize("experts", [(), (3,)], ids=["dense", "experts"])
@pytest.mark.parametrize(("scaling", "of_x", "of_weight"), SCALES)
def test_scales_as_a_checkpoint_holds_them(device, scaling, of_x, of_weight, experts):
    x = random(5, 384, device=device, dtype=BF16 if of_x is None else E4M3)
    weight = random(*experts, 256, 384, device=device, dtype=E4M3)
    scale_x = None if of_x is None else torch.rand(of_x, device=device) + 0.5
    scale_weight = torch.rand((*experts, *of_weight), device=device) + 0.5
    ends = int32([2, 2, 5], device) if experts else None
    scales = {"scaling": scaling, "scale_x": scale_x, "scale_weight": scale_weight}
    y = gt.linear(x, weight, **scales, ends=ends, out_dtype=F32)
    x = x.double() if of_x is None else dequantized(x, scale_x)
    weight = dequantized(weight, scale_weight)
    assert_close(y, by_experts(x, weight, [2, 2, 5]) if experts else x @ weight.T, FP8_SUMS)


def test_square_block_scales_are_never_read_the_other_way(device):
    x, scale_x = gt.quantize(random(2, 3, 256, device=device), "block_1x128")
    weight = random(256, 256, device=device, dtype=E4M3)
    scale = torch.tensor([[1.0, 2.0], [8.0, 4.0]], device=device)
    for held in (scale, scale.T):
        y = gt.linear(x, weight, scaling="block", scale_x=scale_x, scale_weight=held)
        assert_close(y, dequantized(x, scale_x) @ dequantized(weight, held).T)


def test_a_router_gets_f32_out_of_bf16(device):
    x, weight = (random(rows, 64, device=device, dtype=BF16) for rows in (5, 8))
    y = gt.linear(x, weight, out_dtype=F32)
    assert y.dtype == F32
    assert_close(y, x.double() @ weight.double().T)


@pytest.mark.parametrize("ends", [None, [2, 4]], ids=["dense", "experts"])
@pytest.mark.parametrize("epilogue", ["", "silu(gate) * up"], ids=["plain", "gated"])
@pytest.mark.parametrize("out_scaling", ["tensor", "block_1x128"])
def test_scaled_fp8_results(device, out_scaling, epilogue, ends):
    x, weights = (random(*s, 64, device=device, dtype=BF16) for s in [(5,), (2, 320)])
    exact = by_experts(x.double(), weights.double(), ends or [5, 5])
    if epilogue:
        exact = F.silu(exact[:, :160]) * exact[:, 160:]
    used, width = exact.shape
    given = (exact.abs().max() / 400).float() if out_scaling == "tensor" else None
    how = {"epilogue": epilogue, "out_dtype": E4M3, "out_scaling": out_scaling, "scale_out": given}
    weight = weights if ends else weights[0]
    whole = poisoned(7, width + 32, device=device, dtype=E4M3)

    for out in (None, whole[1:6, 16:-16]):
        result = gt.linear(x, weight, ends=ends and int32(ends, device), out=out, **how)
        q, scales = result if given is None else (result, given)
        assert (q.dtype, q.shape) == (E4M3, (5, width))
        if given is None:
            assert scales.shape == gt.quantize(q.float(), out_scaling)[1].shape
            assert not scales[used:].any()
            tops = torch.stack([block.amax(1) for block in exact.abs().split(128, 1)], 1)
            assert_close(scales[:used], tops / 448, 1e-4)
        step = spread(scales, q.shape).expand(q.shape)[:used]
        error = (q[:used].double() * step - exact).abs()
        assert (error <= exact.abs() * 2**-4 + step * 2**-6).all()
    assert_only_written(whole, lambda x: x[1 : 1 + used, 16:-16])


def functions(device):
    """Each as a call that takes `out`, and its exact result, of shape [2, 3, 16]."""
    x, weights = (random(*s, 32, device=device, dtype=BF16) for s in [(2, 3), (2, 16)])
    (q, scale), (w, scale_w) = gt.quantize(x), gt.quantize(weights[0])
    ends, batched = int32([3, 6], device), x.double() @ weights.double().mT
    return {
        "linear": (
            lambda out: gt.linear(x, weights[0], out=out),
            x.double() @ weights[0].double().T,
        ),
        "scaled_mm": (
            lambda out: gt.scaled_mm(q, w.T, scale, scale_w.T, out=out),
            dequantized(q, scale) @ dequantized(w, scale_w).T,
        ),
        "grouped_mm": (lambda out: gt.grouped_mm(x, weights.mT, ends, out=out), batched),
        "bmm": (lambda out: gt.bmm(x, weights.mT, out=out), batched),
    }


each_function = pytest.mark.parametrize("name", ["linear", "scaled_mm", "grouped_mm", "bmm"])


@each_function
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_out_may_be_any_view(device, name, view):
    call, exact = functions(device)[name]
    whole = poisoned(4, 5, 48, device=device, dtype=BF16)
    out, version = view(whole), whole._version
    assert call(out) is out
    assert whole._version > version
    assert_close(out, exact)
    assert_only_written(whole, view)


@each_function
def test_a_wrong_out_is_refused_and_left_alone(device, name):
    call, _ = functions(device)[name]
    good = poisoned(2, 3, 16, device=device, dtype=BF16)
    wrong = [good[:, :2], good.view(6, 16), good.view(3, 2, 16), good[0, 0, 0], good.float()]
    for out in wrong + [good.cpu()] * (device != "cpu"):
        with pytest.raises(gs.Error, match=r"out is .* the result is torch.bfloat16 \[2, 3, 16\]"):
            call(out)
    with pytest.raises(gs.Error, match="elements lie apart"):
        call(good[:1].expand(good.shape))
    with pytest.raises(gs.Error, match="no gradient"):
        call(good.clone().requires_grad_())
    assert good.isnan().all()


@pytest.mark.parametrize("function", [gt.linear, gt.bmm])
def test_out_is_no_input_and_gives_no_gradient(device, function):
    x, other = random(1, 16, 16, device=device), random(1, 16, 16, device=device, grad=True)
    other = other[0] if function is gt.linear else other
    with pytest.raises(gs.Error, match="no gradient"):
        function(x, other, out=torch.empty_like(x))
    with torch.no_grad():
        for out, name in (x, "a"), (other.view(x.shape), "b"):
            with pytest.raises(gs.Error, match=f"overlaps {name}"):
                function(x, other, out=out)


@pytest.mark.parametrize("compiled", [False, True])
def test_out_may_be_the_residual(device, compiled):
    linear = torch.compile(gt.linear, fullgraph=True) if compiled else gt.linear
    x, weights, skip = (random(*s, device=device) for s in [(5, 32), (2, 16, 32), (5, 16)])
    exact = skip.double()
    exact[:4] += by_experts(x.double(), weights.double(), [1, 4])
    fused = {"epilogue": "acc + skip[m,n]", "operands": {"skip": skip}}
    linear(x, weights, ends=int32([1, 4], device), **fused, out=skip)
    assert_close(skip, exact)


def latent_attention(q, weights, y):
    gt.bmm(q.transpose(0, 1), weights, out=y.transpose(0, 1))


def test_one_problem_serves_bmm_at_every_m_with_no_copy(device, monkeypatch):
    def launch(function, *args, original=gt._batches.launch):
        problems.add(function.__self__)
        assert [x.data_ptr() for x in args[2:]] == [x.data_ptr() for x in (q, weights, y)]
        original(function, *args)

    problems, weights = set(), random(4, 32, 16, device=device, dtype=BF16)
    monkeypatch.setattr(gt._batches, "launch", launch)
    for m in (1, 2, 17, 64):
        q = random(m, 4, 48, device=device, dtype=BF16)[..., :32]
        whole = poisoned(m + 2, 4, 32, device=device, dtype=BF16)
        y = whole[1:-1, :, 8:24]
        latent_attention(q, weights, y)
        assert_close(y, torch.einsum("mhk,hkn->mhn", q.double(), weights.double()))
        assert_only_written(whole, lambda x: x[1:-1, :, 8:24])
    assert len(problems) == 1


@pytest.mark.parametrize("m", [0, 1, 6, 70])
def test_bmm_takes_the_first_rows_of_larger_tensors(device, m):
    a, b = random(2, 8, 72, device=device).mT[:, :m], random(2, 8, 4, device=device)
    whole = poisoned(2, 71, 4, device=device)
    gt.bmm(a, b, out=whole[:, :m])
    torch.testing.assert_close(whole[:, :m].double(), a.double() @ b.double(), rtol=0, atol=1e-5)
    assert whole[:, m:].isnan().all()


def step(x, weight, scale_weight, heads, wide):
    """Writes the second half of `wide`, and returns the rest."""
    how = {"epilogue": "silu(gate) * up", "out_scaling": "block_1x128"}
    scales = {"scaling": "block", "scale_weight": scale_weight}
    q, scale = gt.quantize(x, "block_1x128")
    q, scale = gt.linear(q, weight, scale_x=scale, **scales, **how)
    gt.linear(q, weight, scale_x=scale, **scales, out=wide[:, 256:])
    y = x.new_empty(x.shape[0], 2, 16)
    latent_attention(x.view(-1, 2, 64), heads, y)
    return y, scale


def inputs_of_step(m, device):
    x, heads = (random(*s, device=device, dtype=BF16) for s in [(m, 128), (2, 64, 16)])
    weight = gt.quantize(random(256, 128, device=device), "block_128x128")
    return x, *weight, heads, poisoned(m, 512, device=device, dtype=BF16)


def assert_as_eager(results, inputs):
    wide = poisoned(*inputs[-1].shape, device=inputs[-1].device, dtype=BF16)
    expected = step(*inputs[:-1], wide), wide
    torch.testing.assert_close((results, inputs[-1]), expected, rtol=0, atol=0, equal_nan=True)


def test_out_compiles_with_no_graph_break_and_no_guard_on_rows(device):
    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for m, stance in ((5, "default"), (9, "fail_on_recompile")):
        inputs = inputs_of_step(m, device)
        version = inputs[-1]._version
        with torch.compiler.set_stance(stance):
            assert_as_eager(compiled(*inputs), inputs)
        assert inputs[-1]._version > version


def test_out_is_captured(gpu):
    inputs, graph = inputs_of_step(5, gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step(*inputs)
    inputs[0].normal_()
    graph.replay()
    assert_as_eager(results, inputs)


def test_flops_are_counted_with_out():
    with FlopCounterMode(display=False) as counter:
        step(*inputs_of_step(5, "cpu"))
    assert counter.get_total_flops() == 2 * 5 * 128 * (256 + 256 + 16)


@pytest.mark.parametrize("d_scaling", ["none", "block_1x128"])
def test_the_operator_keeps_the_rules_and_adds_no_guard(d_scaling):
    x, weight = random(5, 32, dtype=BF16), random(16, 32, dtype=BF16)
    rest = None, False, "", "", [], False, None, None, "none", None, False, None, d_scaling
    product = torch.ops.gemmsmith.product
    d, scales = product(x, weight, *rest)
    assert scales.numel() == (0 if d_scaling == "none" else 5)
    if d_scaling == "none":
        torch.library.opcheck(product, (x, weight, *rest))
        torch.library.opcheck(torch.ops.gemmsmith.product_out, (x, weight, *rest, None, d))
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        rows = mode.shape_env.create_unbacked_symint()
        fakes = product(torch.empty(rows, 32, dtype=BF16), torch.empty(16, 32, dtype=BF16), *rest)
    assert [(x.dtype, x.shape[1:]) for x in fakes] == [(x.dtype, x.shape[1:]) for x in (d, scales)]
    assert not mode.shape_env.guards


Q, W, ONE = torch.zeros(4, 256).to(E4M3), torch.zeros(128, 256).to(E4M3), torch.ones(())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scale_x": ONE, "scale_weight": ONE}, 'scale is [], but scaling is "none"'),
        ({"scaling": "column"}, "scaling is 'column'. Use one of none, tensor, row"),
        ({"scaling": "tensor", "scale_x": ONE}, "The weight's scale is None"),
        (
            {"scaling": "tensor_row", "scale_x": ONE, "scale_weight": torch.ones(1, 128)},
            'scale is [1, 128], but scaling is "tensor_row". Pass [128, 1]',
        ),
        (
            {"scaling": "block", "scale_x": torch.ones(4, 2), "scale_weight": torch.ones(2, 1)},
            "Pass [1, 2]",
        ),
        ({"out_scaling": "tensor"}, "The result's scale is missing"),
        ({"scale_out": ONE}, 'Pass a scale with "tensor"'),
        ({"out_scaling": "row"}, "d_scaling is row"),
        ({"out_scaling": "block_1x128", "out_dtype": BF16}, "d is bf16"),
    ],
)
def test_bad_scales_are_explained(keywords, message):
    with pytest.raises(gs.Error, match=re.escape(message)):
        gt.linear(Q, W, **keywords)
