"""Whatever PyTorch can hand to a layer, a swapped one does with it what the stock one does."""

import contextlib
import copy
import io
import itertools
import pickle

import pytest
import torch
import torch.nn.functional as F
from support import asks_gemmsmith, random
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, prune
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import gemmsmith as gs
import gemmsmith.torch as gt

# Square weights and inputs, so that no shape betrays a missing transposition.
LAYERS = {
    "linear": (lambda: nn.Linear(8, 8), (2, 4, 8)),
    "linear_without_bias": (lambda: nn.Linear(8, 8, bias=False), (8, 8)),
    "conv": (lambda: nn.Conv2d(8, 8, 2, 2), (2, 8, 4, 4)),
    "transposed": (lambda: nn.ConvTranspose2d(8, 8, 2, 2), (2, 8, 4, 4)),
}


@pytest.fixture(params=LAYERS)
def case(request, device):
    make, shape = LAYERS[request.param]
    return make().to(device), random(*shape, device=device)


def swapped(stock):
    ours = copy.deepcopy(stock)
    assert gt.swap(ours).swapped
    return ours


def assert_same(ours, stock):
    assert type(ours) is type(stock)
    if isinstance(stock, list | tuple):
        for pair in zip(ours, stock, strict=True):
            assert_same(*pair)
    elif isinstance(stock, TwoTensor):
        assert_same([ours.a, ours.b], [stock.a, stock.b])
    elif not isinstance(stock, torch.Tensor):
        assert ours == stock
    elif stock.is_nested:
        assert_same(ours.unbind(), stock.unbind())
    elif stock.layout != torch.strided:
        assert ours.layout == stock.layout
        assert_same(ours.to_dense(), stock.to_dense())
    else:
        assert facts(ours) == facts(stock)
        bound = 3e-2 if stock.itemsize == 2 else 1e-4
        torch.testing.assert_close(ours, stock, rtol=bound, atol=bound)


def facts(x):
    steps = [step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]
    return x.shape, steps, x.requires_grad


def outcome(use, layer, x):
    torch.manual_seed(1)
    try:
        return use(layer, x.clone())
    except Exception as error:
        return error


def assert_as_stock(use, stock, x, may_raise=False):
    """`use` is given a layer and an input."""
    ours, theirs = (outcome(use, layer, x) for layer in (swapped(stock), copy.deepcopy(stock)))
    if may_raise and isinstance(theirs, Exception):
        assert (type(ours), str(ours)[:60]) == (type(theirs), str(theirs)[:60])
        return
    for result in (theirs, ours):
        if isinstance(result, Exception):
            raise result
    assert_same(ours, theirs)


def train(layer, x, change_dy=lambda dy: dy, run=None):
    y = (layer if run is None else run)(x.requires_grad_())
    inputs = [x, *(p for p in layer.parameters() if p.requires_grad)]
    dy = change_dy(torch.randn(y.shape, dtype=y.dtype, device=y.device))
    return y, torch.autograd.grad(y, inputs, dy, allow_unused=True)


def infer(layer, x):
    with torch.no_grad():
        return layer(x)


def reversed_in_memory(x):
    order = tuple(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


TENSORS = {
    "plain": lambda x: x,
    "negated": torch._neg_view,
    "conjugate": lambda x: torch.complex(x, x).conj(),
    "imaginary_of_conjugate": lambda x: torch.complex(x, x).conj().imag,
    "lazy_zeros": lambda x: torch._efficientzerotensor((2, *x.shape), device=x.device)[1],
    "expanded": lambda x: x[:1].expand(x.shape),
    "overlapping": lambda x: x.as_strided(x.shape, (1,) * x.dim()),
    "with_gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "reversed_in_memory": reversed_in_memory,
    "last_dimension_outermost": lambda x: x.movedim(-1, 0).contiguous().movedim(0, -1),
    "second_dimension_innermost": lambda x: x.transpose(0, 1).movedim(0, -1).contiguous()
    .movedim(-1, 0).transpose(0, 1),
    "sparse": lambda x: x.to_sparse(),
    "mkldnn": lambda x: x.cpu().to_mkldnn(),
    "subclass": lambda x: TwoTensor(x, x * 2),
    "f64": lambda x: x.double(),
    "bf16": lambda x: x.bfloat16(),
    "int8": lambda x: x.to(torch.int8),
    "on_the_cpu": lambda x: x.cpu(),
    "one_dimension_less": lambda x: x[0],
    "one_dimension_more": lambda x: x[None],
    "one_element": lambda x: x.flatten()[:1],
    "scalar": lambda x: x.flatten()[0],
    "empty": lambda x: x[:0],
    "narrow": lambda x: x[..., :1],
}  # fmt: skip
INPUTS = TENSORS | {
    "meta": lambda x: x.to("meta"),
    "nested": lambda x: torch.nested.nested_tensor([x[0], x[1]]),
    "jagged": lambda x: torch.nested.nested_tensor([x[0], x[1, :2]], layout=torch.jagged),
    "quantized": lambda x: torch.quantize_per_tensor(x.cpu(), 0.1, 0, torch.quint8),
    "list": list,
    "none": lambda x: None,
}


@pytest.mark.parametrize("run", [infer, train])
@pytest.mark.parametrize("kind", INPUTS)
def test_any_input(case, kind, run):
    assert_as_stock(lambda layer, x: run(layer, INPUTS[kind](x)), *case, may_raise=True)


@pytest.mark.parametrize("run", [infer, train])
@pytest.mark.parametrize("name", ["weight", "bias"])
@pytest.mark.parametrize("kind", TENSORS)
def test_any_parameter(case, kind, name, run):
    def use(layer, x):
        old = getattr(layer, name)
        new = TENSORS[kind](x.new_ones(8) if old is None else old.detach())
        setattr(layer, name, nn.Parameter(new, new.is_floating_point()))
        return run(layer, x)

    assert_as_stock(use, *case, may_raise=True)


@pytest.mark.parametrize("kind", TENSORS)
def test_any_incoming_gradient(case, kind):
    def use(layer, x):
        return train(layer, x, TENSORS[kind])

    stock, x = case
    assert_as_stock(use, stock, x, may_raise=True)
    # Which of two operators rejects a sparse gradient first is no matter.
    if kind != "sparse":
        assert_as_stock(use, stock, reversed_in_memory(x), may_raise=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64, torch.int8, torch.float8_e5m2])
def test_a_whole_layer_of_another_type(case, dtype):
    def use(layer, x):
        for name, old in list(layer.named_parameters()):
            setattr(layer, name, nn.Parameter((old * 9).to(dtype), False))
        return layer((x * 3).to(dtype)).to(torch.complex128)

    assert_as_stock(use, *case, may_raise=True)


@pytest.mark.skipif(not hasattr(torch.Tensor, "names"), reason="PyTorch has no named tensors")
def test_names_are_passed_on():
    def use(layer, x):
        return layer(x.refine_names("tokens", None)).names

    assert_as_stock(use, nn.Linear(8, 8), random(8, 8))


@pytest.mark.parametrize("kind", ["conv", "transposed"])
@pytest.mark.parametrize(
    "changes",
    [
        {"stride": (1, 1)},
        {"stride": 2},
        {"stride": [2, 2]},
        {"padding": (1, 1)},
        {"padding": "same"},
        {"padding": "valid"},
        {"dilation": (2, 2)},
        {"groups": 2},
        {"padding_mode": "reflect", "_reversed_padding_repeated_twice": [1, 1, 1, 1]},
        {"output_padding": (1, 1)},
        {"kernel_size": (3, 3)},
        {"weight": (8, 8, 3, 3)},
        {"weight": (8, 8, 2), "stride": (2,)},
        {"weight": None},
        {"_conv_forward": lambda x, weight, bias: F.conv2d(x, weight, bias, 2).relu()},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_attributes_that_change_after_the_swap(device, kind, changes):
    def use(layer, x):
        for name, value in changes.items():
            if name == "weight" and value:
                value = nn.Parameter(random(*value, device=device))
            setattr(layer, name, value)
        return train(layer, x)

    make, shape = LAYERS[kind]
    assert_as_stock(use, make().to(device), random(*shape, device=device), may_raise=True)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("rank", "channels"), [(1, 8), (1, 1), (2, 8), (2, 1), (3, 8)])
def test_memory_formats(device, rank, channels, transposed):
    def laid_out(x, last):
        order = {2: torch.channels_last, 3: torch.channels_last_3d}.get(rank)
        return (
            x
            if not last
            else x.to(memory_format=order)
            if order
            else x.mT.flatten(1).view(x.mT.shape).mT
        )

    kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
    for of_x, of_weight in itertools.product([False, True], repeat=2):
        layer = kind(channels, 8, 2, 2, device=device)
        layer.weight.data = laid_out(layer.weight.data, of_weight)
        x = laid_out(random(2, channels, *(4,) * rank, device=device), of_x)
        assert_as_stock(train, layer, x)
        torch.library.opcheck(
            torch.ops.gemmsmith.conv,
            (x, layer.weight, layer.bias, transposed, False),
            test_utils="test_faketensor",
        )


class Doubling(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return 2 * result if function in (F.linear, F.conv2d, F.conv_transpose2d) else result


class Watching(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


class Listing(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append(operator)
        return operator(*args, **(kwargs or {}))


USES = {}


def use(function):
    USES[function.__name__] = function
    return function


@use
def function_mode(layer, x):
    with Doubling():
        return train(layer, x)


@use
def dispatch_mode(layer, x):
    with Listing() as mode:
        return train(layer, x), mode.seen


@use
def flops_of_the_backward_pass_alone(layer, x):
    loss = layer(x.requires_grad_()).sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    return counter.get_total_flops()


@use
def default_device(layer, x):
    with torch.device("meta"):
        return train(layer, x)


@use
def fake_tensors(layer, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return facts(layer(mode.from_tensor(x)))


@use
def gradients_of_each_sample(layer, x):
    def loss(parameters, sample):
        return torch.func.functional_call(layer, parameters, sample).square().sum()

    each = torch.func.vmap(torch.func.grad(loss), (None, 0))
    return list(each(dict(layer.named_parameters()), x).values())


@use
def jvp(layer, x):
    return torch.func.jvp(layer, (x,), (x + 1,))


@use
def functionalize(layer, x):
    return torch.func.functionalize(layer)(x)


@use
def forward_mode(layer, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x + 1))))


@use
def forward_mode_over_the_backward_pass(layer, x):
    y = layer(x.requires_grad_())
    with forward_ad.dual_level():
        dy = forward_ad.make_dual(y.detach(), y.detach() + 1)
        return tuple(forward_ad.unpack_dual(torch.autograd.grad(y, layer.weight, dy)[0]))


@use
def second_derivatives(layer, x):
    inputs = [x.requires_grad_(), *layer.parameters()]
    first = torch.autograd.grad(layer(x).sin().mean(), inputs, create_graph=True)
    return torch.autograd.grad(sum(g.square().sum() for g in first), inputs)


@use
def batched_gradients(layer, x):
    y = layer(x.requires_grad_())
    dy = torch.randn(3, *y.shape, device=x.device)
    return torch.autograd.grad(y, [x, *layer.parameters()], dy, is_grads_batched=True)


@use
def vmap_over_the_backward_pass(layer, x):
    y = layer(x.requires_grad_())
    dy = torch.randn(3, *y.shape, device=x.device)
    return torch.func.vmap(lambda v: torch.autograd.grad(y, [x, layer.weight], v))(dy)


@use
def no_gradient_arrives(layer, x):
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, y: y.clone())
        backward = staticmethod(lambda ctx, dy: None)

    return [train(layer, x, run=lambda x: Stop.apply(layer(x))) for x in (reversed_in_memory(x), x)]


@use
def frozen(layer, x):
    return train(layer.requires_grad_(False), x), train(layer, reversed_in_memory(x.detach()))


@use
def reentrant_checkpoint(layer, x):
    checkpoint(layer, x.requires_grad_(), use_reentrant=True).sin().sum().backward()
    return x.grad, layer.weight.grad


@use
def result_changed_in_place(layer, x):
    return train(layer, x, run=lambda x: layer(x).relu_()), train(layer, x[0].detach())


@use
def inference_mode(layer, x):
    with torch.inference_mode():
        return layer(x * 2).add_(1)


@use
def autocast(layer, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        y = layer(x)
    return y, torch.autograd.grad(y.sum(), layer.weight)[0].bfloat16()


@use
def symbolic_trace(layer, x):
    return train(torch.fx.symbolic_trace(nn.Sequential(layer)), x)


@use
def graph_of_make_fx(layer, x):
    return make_fx(layer)(x).code


def through_a_file(scripted):
    assert "gemmsmith::" not in str(scripted.inlined_graph)
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


if hasattr(torch.jit, "trace"):
    USES["trace"] = lambda layer, x: through_a_file(torch.jit.trace(layer, x))(x)
    USES["script"] = lambda layer, x: through_a_file(torch.jit.script(layer))(x)


@use
def pickled(layer, x):
    return train(pickle.loads(pickle.dumps(layer)), x)


@use
def parametrization_with_a_state(layer, x):
    parametrizations.spectral_norm(layer)
    return layer(x), layer(torch._neg_view(x)), layer(x)


@use
def weight_norm(layer, x):
    return train(parametrizations.weight_norm(layer), x)


@use
def pruned(layer, x):
    return train(prune.l1_unstructured(layer, "weight", 0.5), x)


@pytest.mark.parametrize("name", USES)
def test_any_use(case, name):
    assert_as_stock(USES[name], *case)


@pytest.mark.parametrize("view", [TENSORS["plain"], reversed_in_memory], ids=["plain", "reversed"])
@pytest.mark.parametrize("watched", ["neither", "first", "second"])
def test_a_checkpoint_whose_runs_differ_in_who_computes(case, view, watched):
    def use(layer, x):
        x = view(x).requires_grad_()
        with Watching() if watched == "first" else contextlib.nullcontext():
            loss = checkpoint(layer, x, use_reentrant=False).sin().sum()
        with Listing() if watched == "second" else contextlib.nullcontext():
            return torch.autograd.grad(loss, [x, *layer.parameters()])

    assert_as_stock(use, *case)


@pytest.mark.parametrize(
    "use",
    [infer, train, default_device, inference_mode, autocast, pickled, weight_norm, pruned],
    ids=lambda use: use.__name__,
)
def test_ordinary_uses_are_gemmsmiths(case, use):
    stock, x = case
    assert asks_gemmsmith(lambda: use(swapped(stock), x))


def compiled_with_graphs(function, **how):
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    def keep(graph, inputs):
        graphs.append(graph.code)
        return make_boxed_func(graph)

    graphs = []
    torch.compiler.reset()
    return torch.compile(function, backend=aot_autograd(fw_compiler=keep), **how), graphs


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_keeps_our_operators_in_one_graph(case, dynamic):
    stock, x = case
    ours = swapped(stock)
    run, graphs = compiled_with_graphs(ours, fullgraph=True, dynamic=dynamic)
    with torch.device("meta") if dynamic else contextlib.nullcontext():
        results = outcome(lambda layer, x: train(layer, x, run=run), ours, x)
    assert_same(results, outcome(train, stock, x))
    assert ["gemmsmith" in code for code in graphs] == [True, True]


@pytest.mark.parametrize("name", ["subclass", "f64", "negated", "grad", "jvp", "mode"])
def test_compile_takes_what_eager_does(case, name):
    def use(layer, x):
        function = {
            "grad": torch.func.grad(lambda x: layer(x).sin().sum()),
            "jvp": lambda x: torch.func.jvp(layer, (x,), (x,)),
        }.get(name, lambda x: layer(x))
        if name == "f64":
            layer.double()
        x = TENSORS.get(name, torch.clone)(x)
        with Doubling() if name == "mode" else contextlib.nullcontext():
            return compiled_with_graphs(function, fullgraph=True)[0](x)

    assert_as_stock(use, *case)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_our_operators(case, strict):
    stock, x = case
    sizes = [{0: torch.export.Dim("batch", min=2, max=64)}]
    program = torch.export.export(swapped(stock), (x,), dynamic_shapes=sizes, strict=strict)
    assert "gemmsmith" in program.graph_module.code
    assert_same(outcome(train, program.module(), x), outcome(train, stock, x))
    with FlopCounterMode(display=False) as ours:
        program.module()(x)
    with FlopCounterMode(display=False) as theirs:
        stock(x)
    assert ours.get_total_flops() == theirs.get_total_flops()


def test_an_export_to_onnx_has_none_of_our_operators(monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    program = torch.export.export(swapped(nn.Linear(8, 8)), (random(2, 8),))
    assert "aten.linear" in program.graph_module.code


def test_tensor_parallelism(device):
    from torch.distributed.tensor import init_device_mesh, parallel
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def use(layer, x):
        y = parallel.parallelize_module(
            layer, mesh, parallel.ColwiseParallel(), src_data_rank=None
        )(x)
        y.sum().backward()
        return y + 0, layer.weight.grad.to_local()

    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    try:
        mesh = init_device_mesh(device, (1,))
        assert_as_stock(use, nn.Linear(8, 8, device=device), random(8, 8, device=device))
    finally:
        torch.distributed.destroy_process_group()


def test_torchao():
    ao = pytest.importorskip("torchao.quantization")

    def use(model, x):
        ao.quantize_(model, ao.Int8WeightOnlyConfig())
        return model(x)

    assert_as_stock(use, nn.Sequential(nn.Linear(8, 8)), random(8, 8))


@pytest.mark.parametrize("flow", ["static", "aware_training", "dynamic"])
def test_quantization_that_matches_on_class(flow):
    ao = pytest.importorskip("torch.ao.quantization")

    def use(model, x):
        if flow == "dynamic":
            gt.unswap(model)
            return ao.quantize_dynamic(model, {nn.Linear})(x)
        model.qconfig = ao.default_qconfig if flow == "static" else ao.default_qat_qconfig
        model = (ao.prepare if flow == "static" else ao.prepare_qat)(model)
        model(x)
        return ao.convert(model.eval())(x)

    layers = ao.QuantStub(), nn.Conv2d(8, 8, 2, 2), nn.Linear(2, 8), ao.DeQuantStub()
    assert_as_stock(use, nn.Sequential(*layers), random(2, 8, 4, 4))


@pytest.mark.parametrize("status", ["unavailable", "unsupported", "invalid_argument"])
def test_pytorch_computes_what_the_library_refuses(case, monkeypatch, status):
    def refuse(device):
        asked.append(device)
        raise gs.Error("The reason.", status)

    stock, x = case
    ours, asked = swapped(stock), []
    monkeypatch.setattr(gt._handles, "context", refuse)
    for run in (ours, compiled_with_graphs(ours, fullgraph=True)[0]):
        with pytest.warns(RuntimeWarning, match="in gemmsmith's place. The reason."):
            results = outcome(lambda layer, x, run=run: train(layer, x, run=run), ours, x)
        assert_same(results, outcome(train, stock, x))
    # Once for each of a step's problems.
    assert 0 < len(asked) <= 3


def test_more_rows_than_the_library_takes():
    with pytest.warns(RuntimeWarning, match="m is"):
        assert gt.linear(torch.ones(2**30 + 1, 0), torch.ones(0, 0)).shape == (2**30 + 1, 0)


@pytest.mark.parametrize("run", [infer, train])
def test_a_miss_that_must_fail_is_not_left_to_pytorch(device, tmp_path, run):
    gt.configure(cache_dir=tmp_path, on_miss="fail")
    # No other test loads these kernels.
    where = {"device": device, "dtype": torch.float16}
    for layer in (gt.Linear(7, 3, **where), gt.Conv1d(5, 3, 7, 7, **where)):
        with pytest.raises(gs.Error) as caught:
            run(layer, random(2, 5, 7, **where))
        assert caught.value.status == "cache_miss"
