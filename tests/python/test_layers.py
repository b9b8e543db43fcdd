"""Drop-in layers, and swapping them into a model."""

import copy
import io

import pytest
import torch
from support import assert_close, random
from torch import nn

import gemmsmith as gs
import gemmsmith.torch as gt


def assert_trains_alike(ours, x, run=None):
    """Against the same parameters in PyTorch's own layers, in FP64."""
    exact = copy.deepcopy(ours).double()
    gt.unswap(exact)
    exact_x = x.detach().double().requires_grad_()
    y, exact_y = (run or ours)(x.requires_grad_()), exact(exact_x)
    dy = torch.randn_like(y)
    results = [y, *torch.autograd.grad(y, [x, *ours.parameters()], dy)]
    references = torch.autograd.grad(exact_y, [exact_x, *exact.parameters()], dy.double())
    for result, reference in zip(results, [exact_y, *references], strict=True):
        assert_close(result, reference)
    return y


@pytest.mark.parametrize(
    ("kind", "kernel", "shape", "dtype", "bias"),
    [
        (gt.Conv1d, (4,), (3, 6, 22), torch.float16, True),
        (gt.Conv2d, (2, 4), (6, 8, 16), torch.float32, False),
        (gt.Conv3d, (2, 2, 2), (3, 6, 4, 7, 8), torch.bfloat16, True),
        (gt.ConvTranspose1d, (3,), (2, 6, 5), torch.float32, False),
        (gt.ConvTranspose2d, (2, 2), (3, 6, 4, 8), torch.bfloat16, True),
        (gt.ConvTranspose3d, (1, 2, 2), (2, 6, 3, 4, 4), torch.float32, True),
    ],
)
def test_convolutions_and_their_gradients(device, kind, kernel, shape, dtype, bias):
    layer = kind(6, 8, kernel, stride=kernel, bias=bias, device=device, dtype=dtype)
    assert_trains_alike(layer, random(*shape, device=device, dtype=dtype))


def test_channels_last_stays_so_under_compile(device):
    last = torch.channels_last
    model = nn.Sequential(gt.Conv2d(4, 8, 2, 2), nn.GELU(), gt.ConvTranspose2d(8, 4, 2, 2))
    model.to(device, memory_format=last)
    x = random(2, 4, 8, 8, device=device).contiguous(memory_format=last)
    assert assert_trains_alike(model, x).is_contiguous(memory_format=last)
    assert_trains_alike(model, x, torch.compile(model, backend="aot_eager", fullgraph=True))
    arguments = (x.detach().requires_grad_(), model[0].weight, model[0].bias, False, False)
    torch.library.opcheck(torch.ops.gemmsmith.conv, arguments)


def test_a_transposed_layer_takes_an_output_size():
    layer, x = nn.ConvTranspose2d(3, 4, 3, 3), random(2, 3, 4, 4)
    exact = copy.deepcopy(layer).double()(x.double(), output_size=[14, 12])
    gt.swap(layer)
    assert_close(layer(x, output_size=[14, 12]), exact)


def test_overlapping_patches_are_refused():
    with pytest.raises(gs.Error, match=r"its stride, \(1, 1\), is not its kernel"):
        gt.Conv2d(3, 4, 3)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.patches = nn.Conv1d(8, 8, 2, 2)
        self.hidden = self.again = nn.Linear(8, 8)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.patches(self.embedding(tokens).mT).mT
        return self.head(self.again(self.hidden(x).relu()))


def test_a_swap_keeps_parameters_ties_hooks_and_state_dicts():
    model, stock, tokens, calls = Model(), Model().double(), torch.randint(11, (3, 6)), []
    model.hidden.register_forward_hook(lambda *_: calls.append(1))
    parameters = list(model.parameters())

    assert gt.swap(model) == (["patches", "hidden", "head"], {}, 1)
    assert type(model.again) is gt.Linear
    assert all(x is y for x, y in zip(model.parameters(), parameters, strict=True))
    assert model.head.weight is model.embedding.weight
    for source, destination in ((model, stock), (Model(), model), (model, stock)):
        destination.load_state_dict(source.state_dict(), strict=True)
    assert_close(model(tokens), stock(tokens))
    assert len(calls) == 2


def test_a_swapped_model_can_be_saved_and_exported():
    model, tokens, file = Model().eval(), torch.randint(11, (3, 6)), io.BytesIO()
    gt.swap(model, static_weights=True)
    torch.save(model, file)
    file.seek(0)
    with torch.no_grad():
        copies = [
            torch.load(file, weights_only=False),
            torch.export.export(model, (tokens,)).module(),
        ]
    other = torch.randint(11, (3, 6))
    with torch.inference_mode():
        for same in copies:
            assert torch.equal(same(other), model(other))


def test_layers_that_do_not_qualify_are_left_alone_and_listed():
    patched = nn.Linear(4, 4)
    patched.forward = torch.relu
    reasons = {
        "stride": nn.Conv2d(4, 4, 3, 2),
        "padding is (1, 1)": nn.Conv2d(4, 4, 2, 2, 1),
        "padding is same": nn.Conv2d(4, 4, 1, padding="same"),
        "mode is reflect": nn.Conv2d(4, 4, 2, 2, padding_mode="reflect"),
        "output padding": nn.ConvTranspose2d(4, 4, 2, 2, output_padding=1),
        "dilation": nn.Conv2d(4, 4, 2, 2, dilation=2),
        "groups": nn.Conv2d(4, 4, 2, 2, groups=2),
        "float64": nn.Linear(4, 4).double(),
        "subclass": nn.MultiheadAttention(4, 2).out_proj,
        "LazyLinear": nn.LazyLinear(4),
        "Parametrized": nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
        "replaced": patched,
    }
    model = nn.ModuleDict(reasons)
    kinds = [type(layer) for layer in model.modules()]
    report = gt.swap(model)
    assert not report.swapped
    assert [type(layer) for layer in model.modules()] == kinds
    assert list(report.skipped) == list(reasons)
    for name, reason in report.skipped.items():
        assert name in reason


def test_the_share_counts_each_matrix_once():
    class Router(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(2, 5))
            self.position_embeddings = nn.Parameter(torch.zeros(7, 5))

    model = nn.ModuleDict(
        {
            "words": nn.Embedding(6, 5),
            "unrelated": nn.Embedding(100, 5),
            "head": nn.Linear(5, 6),
            "tied": nn.Linear(5, 6),
            "router": Router(),
            "computed": nn.utils.parametrizations.weight_norm(nn.Linear(4, 5)),
            "norm": nn.LayerNorm(5),
        }
    )
    model.tied.weight = model.head.weight = model.words.weight
    report = gt.swap(model)
    assert (report.swapped, list(report.skipped)) == (["head", "tied"], ["router", "computed"])
    assert report.share == 30 / (30 + 10 + 20)


def test_unswap_gives_the_stock_layers_back():
    model = Model()
    before = [(type(layer), set(vars(layer))) for layer in model.modules()]
    gt.swap(model, static_weights=True)
    gt.unswap(model)
    assert [(type(layer), set(vars(layer))) for layer in model.modules()] == before
