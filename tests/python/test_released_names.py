"""Every name of the released package: members, and the fields and parameters in their order."""

import ast
import inspect
import operator

import pytest

import gemmsmith as gs
import gemmsmith.torch

LAUNCH = (
    "a b d scale_a scale_b bias c operands scale_d ends counts gather scatter groups m expected_m "
    "workspace stream"
)
EPILOGUE = "epilogue operands interleaved static_weights"
PARAMETERS = {
    "Component": "name found detail",
    "ConvProblem": "batch in_channels out_channels size kernel transposed channels_last type bias "
    "gradients",
    "Counters": "compiled cached compile_seconds load_seconds from_layers missed unusable evicted "
    "unstored",
    "Error": "message status",
    "Kernel": "schedule serves threads registers shared_bytes estimated_us reason",
    "Layout": "transposed stride batch_stride inner_stride",
    "NamedOperand": "name type layout extent",
    "Options": "schedule static_weights dependent_launch batch_invariant max_sms max_threads",
    "Problem": "m n k a b d scaling fast_accum alpha beta bias epilogue operands gating d_scaling "
    "form batch inner_batch gather scatter a_layout b_layout c_layout d_layout scale_a_layout "
    "scale_b_layout bias_layout scale_d_layout",
    "QuantizerProblem": "m k x q granularity given_scale x_layout q_layout scale_layout",
    "Range": "min max",
    "Schedule": "tile stages cluster cluster_axis split_k tma persistent swap device_maps",
    "Tile": "m n k",
    "up_to": "max",
    "validate": "problem",
    **{
        f"Context.{verb}{kind}": "problem options"
        for verb in ("compile", "precompile")
        for kind in ("", "_conv", "_quantizer")
    },
    **{f"Context.{name}": "problem options" for name in ("plan", "candidates", "emit")},
    "Gemm.launch": LAUNCH,
    "Gemm.check": LAUNCH,
    "Conv.forward": "x weight y bias workspace stream",
    "Conv.backward": "x weight dy dx dweight dbias workspace stream",
    "Quantizer.launch": "x q scale workspace stream",
    "torch.SwapReport": "swapped skipped",
    "torch.bmm": "a b",
    "torch.configure": "max_tokens batch_invariant dependent_launch max_sms max_threads cache_dir "
    "cache_layers on_miss",
    "torch.counters": "device",
    "torch.grouped_mm": f"a b ends scale_a scale_b bias out_dtype fast_accum {EPILOGUE}",
    "torch.linear": f"x weight bias {EPILOGUE}",
    "torch.quantize": "x granularity dtype scale",
    "torch.scaled_mm": f"a b scale_a scale_b bias out_dtype fast_accum {EPILOGUE}",
    "torch.swap": "model static_weights",
}


def parameters(function):
    if not hasattr(function, "__nb_signature__"):
        return list(inspect.signature(function).parameters)
    arguments = ast.parse(f"def {function.__doc__}: ...").body[0].args
    return [x.arg for x in arguments.args + arguments.kwonlyargs]


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters_keep_their_names_and_order(name):
    released = PARAMETERS[name].split()
    assert [x for x in parameters(operator.attrgetter(name)(gs)) if x in released] == released


def test_the_other_names_remain(tmp_path):
    names = [f"{x}.workspace_bytes" for x in ("Gemm", "Conv", "Quantizer")]
    names += [f"torch.Conv{kind}{rank}d" for kind in ("", "Transpose") for rank in (1, 2, 3)]
    assert all(operator.attrgetter("__version__", "torch.Linear", *names)(gs))
    cache = {"cache_dir": tmp_path, "cache_layers": (), "on_miss": "warn", "trust_cache": True}
    tuning = {"sms": 114, "tuning": None, "ignore_tuning": True, "record": None}
    context = gs.Context(target="sm_90a", cache_max_bytes=1 << 20, **cache, **tuning)
    assert (context.target, context.counters().compiled) == ("sm_90a", 0)
    assert "cache" in [x.name for x in context.components()]
