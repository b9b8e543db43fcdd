"""`moe`, against the blocks of Transformers and against FP64."""

import copy

import makers
import pytest
import torch
from families import small
from support import assert_close, dequantized, poisoned, random
from torch.utils.flop_counter import FlopCounterMode

import gemmsmith.torch as gt
from gemmsmith import Error

GPT_OSS = "min(gate, 7) * sigmoid(1.702 * min(gate, 7)) * (clamp(up, -7, 7) + 1)"


def layer(device="cpu", dtype=torch.bfloat16, experts=4, hidden=256, width=128):
    """x, gate_up, down, and the routing of 2 x 5 tokens."""
    x = random(2, 5, hidden, device=device, dtype=dtype)
    gate_up = random(experts, 2 * width, hidden, device=device, dtype=dtype) / 16
    down = random(experts, hidden, width, device=device, dtype=dtype) / 16
    weights, ids = torch.rand(2, 5, experts, device=device).topk(2)
    return x, gate_up, down, ids, weights


def exactly(x, gate_up, down, ids, weights):
    gate, up = torch.einsum("...h,...pnh->...pn", x.double(), gate_up.double()[ids]).chunk(2, -1)
    h = gate * gate.sigmoid() * up
    return torch.einsum("...pi,...phi,...p->...h", h, down.double()[ids], weights.double())


@pytest.mark.parametrize("sizes", [(56_000, 16, 7168, 128), (300, 512, 4096, 2048)], ids=str)
def test_the_last_row_and_the_last_expert_lie_past_32_bits(gpu, sizes):
    tokens, experts, hidden, width = sizes
    if torch.cuda.mem_get_info()[0] < 32 << 30:
        pytest.skip("the GPU has less than 32 GiB free")
    x, gate_up, down = (
        torch.empty(shape, device=gpu, dtype=torch.bfloat16).normal_(std=std)
        for shape, std in [
            ((tokens, hidden), 1),
            ((experts, 2 * width, hidden), hidden**-0.5),
            ((experts, hidden, width), width**-0.5),
        ]
    )
    weights, ids = torch.rand(tokens, experts, device=gpu).topk(8)
    ids[-1, 0] = experts - 1
    own = gate_up[ids[-1]], down[ids[-1]], torch.arange(8, device=gpu)
    exact = exactly(x[-1], *own, weights[-1])
    # In pieces, all at once, and alone.
    whole = torch.empty(7 << 30, device=gpu, dtype=torch.uint8)
    for first, workspace in (0, None), (0, whole), (-1, None):
        y = poisoned(*x[first:].shape, device=gpu, dtype=x.dtype)
        gt.moe(x[first:], gate_up, down, ids[first:], weights[first:], out=y, workspace=workspace)
        assert_close(y[-1], exact, 1e-2)
        assert y.isfinite().all()


def arguments_of(block, family, x):
    """A block of Transformers: its weights with K last, what else experts have, and the rest."""
    experts = block.experts
    if family == "gpt_oss":
        router = gt.Router(
            gt.linear(x, block.router.weight, block.router.bias), 2, renormalize=True
        )
        own = {"bias_gate_up": experts.gate_up_proj_bias, "bias_down": experts.down_proj_bias}
        rest = {"router": router, "activation": GPT_OSS, "interleaved": True}
        return (experts.gate_up_proj.mT, experts.down_proj.mT), own, rest
    config, logits = experts.config, gt.linear(x, block.gate.weight)
    router = gt.Router(logits, 2, renormalize=getattr(config, "norm_topk_prob", True))
    if family == "deepseek_v3":
        router = router._replace(
            scoring="sigmoid",
            groups=config.n_group,
            kept_groups=config.topk_group,
            scale=config.routed_scaling_factor,
            bias=block.gate.e_score_correction_bias,
        )
    return (experts.gate_up_proj, experts.down_proj), {}, {"router": router}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("family", ["qwen3_moe", "deepseek_v3", "mixtral", "gpt_oss"])
@torch.no_grad()
def test_it_agrees_with_the_blocks_of_transformers(device, family, ranks):
    block = small(family).model.layers[-1].mlp
    for x in (*block.parameters(), *block.buffers()):
        x.normal_(std=0.2)
    block.experts.config._experts_implementation_internal = "eager"
    x = random(1, 9, 128)
    exact = copy.deepcopy(block).double()(x.double())
    block, x = block.to(device), x.to(device)

    weights, own, rest = arguments_of(block, family, x)
    y = block.shared_experts(x) if family == "deepseek_v3" else torch.zeros_like(x)
    for rank in range(ranks):
        ids = torch.arange(len(weights[0]), device=device)
        expert_map = torch.where(ids % ranks == rank, ids // ranks, -1) if ranks > 1 else None
        local = {name: bias[rank::ranks] for name, bias in own.items()}
        kept = (w[rank::ranks] for w in weights)
        gt.moe(x, *kept, **local, **rest, expert_map=expert_map, shared=y, out=y)
    assert_close(y.cpu(), exact[0] if family == "gpt_oss" else exact, 1e-4)


@pytest.mark.parametrize("ids_type", [torch.int32, torch.int64])
def test_given_ids(device, ids_type):
    x, gate_up, down, ids, weights = layer(device)
    y = gt.moe(x, gate_up, down, ids.to(ids_type), weights.bfloat16())
    assert_close(y, exactly(x, gate_up, down, ids, weights.bfloat16()), 1e-2)
    assert gt.moe(x[:0], gate_up, down, ids[:0], weights[:0]).shape == (0, 5, 256)


def test_fp8_weights(device):
    x, gate_up, down, ids, weights = layer(device)
    (q_up, s_up), (q_down, s_down) = (
        map(torch.stack, zip(*(gt.quantize(e, "block_128x128") for e in w), strict=True))
        for w in (gate_up, down)
    )
    y = gt.moe(
        x, q_up, q_down, ids, weights, scaling="block", scale_gate_up=s_up, scale_down=s_down
    )
    exact = exactly(x, dequantized(q_up, s_up), dequantized(q_down, s_down), ids, weights)
    assert_close(y, exact, 6e-2)


@pytest.mark.parametrize("kind", ["awq", "mxfp4"])
def test_packed_weights(device, kind):
    x, gate_up, down, ids, weights = layer(device)
    made = [[makers.FORMATS[kind](e.cpu()).to(device) for e in w] for w in (gate_up, down)]
    packed = [gt.Packed.stack([gt.pack(e.tensors, e.config) for e in w]) for w in made]
    values = (torch.stack([e.values for e in w]).to(device) for w in made)
    y = gt.moe(x, *packed, ids, weights)
    assert_close(y, exactly(x, *values, ids, weights), 1e-2)
    compiled = torch.compile(gt.moe, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x, *packed, ids, weights), y)


def test_a_weight_on_the_input_applies_once(device):
    x, gate_up, down, ids, _ = layer(device, torch.float32)
    half = torch.full((2, 5, 1), 0.5, device=device)
    y = gt.moe(x, gate_up, down, ids[..., :1], half, weighs_input=True)
    assert_close(y, exactly(x / 2, gate_up, down, ids[..., :1], 2 * half))


def test_it_keeps_to_the_callers_output_and_workspace(device):
    given = layer(device)
    whole = poisoned(2, 5, 264, device=device, dtype=torch.bfloat16)
    memory = torch.zeros(6000, dtype=torch.uint8, device=device)
    y = gt.moe(*given, out=whole[..., :256], workspace=memory[:5120])
    assert_close(y, exactly(*given), 1e-2)
    assert whole[..., 256:].isnan().all()
    assert memory[:5120].any()
    assert not memory[5120:].any()
    with pytest.raises(Error, match=r"workspace is uint8 \[64\].* Pass at least \d+ bytes"):
        gt.moe(*given, workspace=memory[:64])


def test_it_is_one_operator():
    x, gate_up, down, *_ = layer()

    def run(x, logits, out):
        router = gt.Router(logits, 2, "sigmoid", scale=2.0)
        return gt.moe(x, gate_up, down, router=router), gt.moe(
            x, gate_up, down, router=router, out=out
        )

    given = x, random(2, 5, 4), torch.empty_like(x)
    first, second = torch.compile(run, fullgraph=True, backend="aot_eager", dynamic=True)(*given)
    assert torch.equal(first, second)
    with FlopCounterMode(display=False) as counter:
        assert torch.equal(run(*given)[0], first)
    assert counter.get_total_flops() == 2 * 2 * 10 * 2 * 3 * 256 * 128


def test_a_graph_follows_new_routing(gpu):
    x, gate_up, down, ids, weights = layer(gpu)
    gt.moe(x, gate_up, down, ids, weights)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = gt.moe(x, gate_up, down, ids, weights)
    ids.copy_(3 - ids)
    graph.replay()
    assert_close(y, exactly(x, gate_up, down, ids, weights), 1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gate_up": torch.ones(4, 128, 256).bfloat16()}, r"must be \[4, 256, 256\]"),
        ({"down": torch.ones(4, 128, 256).bfloat16()}, r"\[experts, hidden, width\]"),
        ({"topk_ids": torch.ones(2, 5, 2)}, "ids is f32"),
        ({"topk_ids": torch.ones(3, 2).int()}, r"ids is int32 \[3, 2\]"),
        ({"topk_weights": None}, "Pass both topk_ids and topk_weights"),
        ({"activation": "silu(gate) * x"}, "reads only gate and up"),
        ({"x": random(2, 5, 256, dtype=torch.bfloat16, grad=True)}, "has no gradient"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    given = dict(zip(("x", "gate_up", "down", "topk_ids", "topk_weights"), layer(), strict=True))
    with pytest.raises(Error, match=message):
        gt.moe(**given | change).sum().backward()
