"""Norms in PyTorch, and the options that quantisers share with them."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, dequantized, poisoned, random, spread

import gemmsmith as gs
import gemmsmith.torch as gt

K = 200
FP8 = torch.float8_e4m3fn
BF16 = torch.bfloat16


def exact_rms(x, weight, eps=1e-6):
    return F.rms_norm(x.double(), (K,), weight.double(), eps)


def same(x, y):
    return x.dtype == y.dtype and torch.equal(x.float(), y.float())


def is_power_of_two(x):
    return bool((torch.frexp(x).mantissa == 0.5).all())


@pytest.mark.parametrize("dtype", [torch.float32, BF16, torch.float16])
def test_norms_take_the_arguments_of_pytorchs(device, dtype):
    x = random(2, 3, K, device=device, dtype=dtype)
    weight, bias = random(2, K, device=device, dtype=dtype)
    assert_close(gt.rms_norm(x, (K,), weight, 1e-6), exact_rms(x, weight))
    exact = F.layer_norm(x.double(), (K,), weight.double(), bias.double())
    assert_close(gt.layer_norm(x, [K], weight, bias), exact)
    # Here the default eps decides the result.
    assert_close(gt.rms_norm(x / 4096, (K,)), F.rms_norm(x / 4096, (K,)).double(), 1e-2)


def test_two_residuals_are_rounded_once(device):
    x, residual, second = random(3, 5, K, device=device, dtype=BF16)
    weight = random(K, device=device, dtype=BF16)
    y, total = gt.rms_norm(x, (K,), weight, 1e-6, residual=residual, second_residual=second)
    assert same(total, (x.float() + residual + second).to(BF16))
    assert not same(total, x + residual + second)
    assert_close(y, exact_rms(x.double() + residual + second, weight))
    with pytest.raises(gs.Error, match="second_residual is set, but residual is not"):
        gt.rms_norm(x, (K,), second_residual=second)


def test_the_result_does_not_see_the_rounding_of_the_sum(device):
    x, residual = random(2, 5, K, device=device, dtype=BF16)
    y, _ = gt.rms_norm(x, (K,), eps=1e-6, residual=residual, dtype=torch.float32)
    assert_close(y, F.rms_norm(x.double() + residual, (K,), eps=1e-6))


@pytest.mark.parametrize("m", [1, 5])
def test_a_chain_is_a_norm_and_then_its_product(device, m):
    x, residual = random(2, m, K, device=device, dtype=BF16)
    weight, b = random(K, device=device, dtype=BF16), random(48, K, device=device, dtype=BF16)
    a, total, d = (poisoned(m, width, device=device, dtype=BF16) for width in (K, K, 48))
    norm = gs.NormProblem(m=m, k=K, eps=1e-6, weight="bf16", residual=True)
    problem = gs.ChainProblem(norm=norm, product=gs.Problem(m=m, n=48, k=K))
    assert [name for name, x in gs.tensors(problem).items() if x.written] == ["a", "d", "sum"]
    chain = gs.Context("cpu" if x.is_cpu else None).compile_chain(problem)
    chain.launch(x, a, b, d, norm_weight=weight, residual=residual, sum=total)
    assert same(total, x + residual)
    assert_close(a, exact_rms(x.double() + residual, weight))
    assert_close(d, a.double() @ b.double().T)


def test_a_residual_is_added_and_written_back(device):
    x, residual = random(2, 5, K, device=device, dtype=BF16)
    weight, total = random(K, device=device), x + residual
    y, h = gt.rms_norm(x, (K,), weight, 1e-6, residual=residual, weight_offset=1)
    assert same(h, total)
    assert_close(y, exact_rms(x.double() + residual, 1 + weight))

    options = {"residual": residual, "weight_offset": 1, "out": x, "sum_out": residual}
    results = gt.rms_norm(x, (K,), weight, 1e-6, **options)
    assert results[0] is x and results[1] is residual
    assert same(x, y) and same(residual, total)


@pytest.mark.parametrize("granularity", ["tensor", "row", "block_1x128"])
@pytest.mark.parametrize("power_of_two", [False, True])
def test_a_norm_quantises_as_quantize_does(device, granularity, power_of_two):
    x, weight = random(2, 3, K, device=device, dtype=BF16), random(K, device=device)
    options = {"granularity": granularity, "power_of_two": power_of_two}
    q, scales = gt.rms_norm(x, (K,), weight, 1e-6, **options)
    exact = exact_rms(x, weight)
    _, wanted = gt.quantize(exact.float(), **options)
    torch.testing.assert_close(scales, wanted, rtol=1e-5, atol=0)
    assert q.dtype == FP8 and is_power_of_two(scales) == power_of_two
    bound = exact.abs() / 15.99 + spread(scales, x.shape) / 1024
    assert ((dequantized(q, scales) - exact).abs() <= bound).all()


def test_a_given_scale_is_used_and_returned(device):
    x, weight = random(3, K, device=device), random(K, device=device)
    scale = torch.tensor([0.02], device=device)
    options = {"granularity": "tensor", "dtype": torch.int8, "scale": scale}
    q, returned = gt.rms_norm(x, (K,), weight, 1e-6, **options)
    assert returned is scale
    assert (q - (exact_rms(x, weight) / 0.02).clamp(-128, 127)).abs().max() < 0.501


def test_a_scale_is_rounded_up_to_a_power_of_two(device):
    x = torch.tensor([[448.0], [449.0], [3.0], [0.0]], device=device)
    q, scales = gt.quantize(x, power_of_two=True)
    assert scales.flatten().tolist() == [1, 2, 2**-7, 2**-126]
    assert q.float().flatten().tolist() == [448, 224, 384, 0]


def copies(call):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True
    ) as profile:
        call()
    return sum(event.name == "aten::copy_" for event in profile.events())


def test_slices_of_wider_tensors_are_read_and_written_where_they_lie(device):
    wide, weight = random(2, 3, 3 * K, device=device), random(K, device=device)
    x, residual, _ = wide.split(K, -1)
    results = poisoned(2, 3, 3 * K + 8, device=device)
    out, sum_out = results[..., 8 : K + 8], results[..., 2 * K : 3 * K]
    options = {"residual": residual, "out": out, "sum_out": sum_out}
    assert copies(lambda: gt.rms_norm(x, (K,), weight, 1e-6, **options)) == 0
    assert_close(out, exact_rms(x.double() + residual, weight))
    assert same(sum_out, x + residual) and results.isnan().sum() == 6 * (K + 8)

    bytes_ = poisoned(2, 3, 2 * K, device=device, dtype=FP8)
    assert copies(lambda: gt.quantize(x, out=bytes_[..., K:])) == 0
    assert same(bytes_[..., K:], gt.quantize(x.contiguous())[0])
    scale = torch.tensor(0.5, device=device)
    assert bytes_[..., :K].float().isnan().all()
    gt.quantize(x, "tensor", scale=scale, out=bytes_[..., :K])
    assert same(bytes_[..., :K], (2 * x).to(FP8))


def test_any_other_layout_is_copied(device):
    x, weight = random(K, 3, device=device).T, random(K, 2, device=device)[:, 0]
    exact = exact_rms(x, weight)
    assert copies(lambda: gt.rms_norm(x, (K,), weight, 1e-6, out=x, static_weights=True)) > 0
    assert_close(x, exact)


def test_no_rows_give_empty_results(device):
    x = random(0, K, device=device)
    y, total, scales = gt.rms_norm(x, (K,), residual=x, granularity="row")
    assert (y.shape, total.shape, scales.shape) == ((0, K), (0, K), (0, 1))


def test_the_operators_pass_pytorchs_checks():
    x, residual = random(2, 3, K, dtype=BF16)
    weight, scale, ops = random(K), torch.tensor(0.5), torch.ops.gemmsmith
    plain = (x, weight, None, None, None, False, 1e-6, 0.0, None, "none", None, False, False)
    full = (x, weight, weight, residual, x, True, 1e-6, 1.0, FP8, "block_1x128", None, True, True)
    given = (x, None, None, None, None, False, 1e-6, 0.0, FP8, "tensor", scale, False, False)
    assert [y.numel() for y in ops.norm(*plain)] == [3 * K, 0, 0]
    assert [y.numel() for y in ops.norm(*given)] == [3 * K, 0, 0]
    q = torch.zeros(3, K, dtype=torch.int8)
    for operator, args in [
        (ops.norm, plain),
        (ops.norm, (*full[:8], torch.int8, *full[9:])),
        (ops.norm_out, (*plain, torch.zeros_like(x), None)),
        (ops.quantize, (x, "row", torch.int8, True)),
        (ops.quantize_out, (x, "row", torch.int8, True, q)),
        (ops.quantize_with_out, (x, scale, torch.int8, q)),
    ]:
        torch.library.opcheck(operator, args, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("in_place", [False, True])
def test_one_compiled_graph_serves_every_number_of_rows(device, in_place):
    weight = random(K, device=device)

    def layer(x, residual):
        options = {"residual": residual, "sum_out": residual if in_place else None}
        q, total, scales = gt.rms_norm(x, (K,), weight, 1e-6, granularity="block_1x128", **options)
        y = gt.layer_norm(total, (K,), weight)
        return q, total, scales, y, *gt.quantize(y, power_of_two=True, out=torch.empty_like(q))

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for rows in (5, 70, 300):
        x, residual = (random(rows, K, device=device) for _ in range(2))
        eager_residual = residual.clone()
        torch._dynamo.mark_dynamic(x, 0)
        torch._dynamo.mark_dynamic(residual, 0)
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            results = compiled(x, residual)
        assert all(map(same, results, layer(x, eager_residual)))
        assert same(residual, eager_residual)


def test_wrong_calls_are_refused():
    x = random(3, K)
    for match, options in [
        ("weight is f32 .199.", {"weight": random(K - 1)}),
        ("a residual must have its shape", {"residual": random(K)}),
        ("residual is bf16", {"residual": x.bfloat16()}),
        ("there is no residual", {"sum_out": x}),
        ("out is torch.float32 .2, 200.", {"out": x[:2]}),
        ("y overlaps sum", {"residual": x, "out": x, "sum_out": x}),
        ("granularity is none", {"dtype": FP8}),
        ("granularity is row", {"granularity": "row", "scale": torch.ones(1)}),
        ("no weight", {"weight_offset": 1}),
        ("eps is -1", {"eps": -1}),
    ]:
        with pytest.raises(gs.Error, match=match):
            gt.rms_norm(x, (K,), **options)
    with pytest.raises(gs.Error, match="last size alone"):
        gt.layer_norm(x, (3, K))
    with pytest.raises(gs.Error, match="the scale is given"):
        gt.quantize(x, "tensor", scale=torch.ones(1), power_of_two=True)
    with pytest.raises(gs.Error, match="has no gradient"):
        gt.rms_norm(x.requires_grad_(), (K,)).sum().backward()


def test_the_extension_launches_a_norm():
    problem = gs.NormProblem(m=gs.up_to(8), k=K, x="f32", eps=1e-6, weight="bf16", residual=True)
    assert [name for name, x in gs.tensors(problem).items() if x.written] == ["y", "sum"]
    context = gs.Context("cpu")
    context.precompile_norm(problem)
    x, residual = random(2, 3, K)
    weight, y, total = random(K, dtype=BF16), poisoned(3, K), x + residual
    context.compile_norm(problem).launch(x, y, weight, residual=residual, sum=residual)
    assert same(residual, total)
    assert_close(y, exact_rms(total, weight))
