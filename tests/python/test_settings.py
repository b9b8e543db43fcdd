"""`configure`, and PyTorch's own settings."""

import json
import re

import pytest
import torch
from support import random

import gemmsmith as gs
import gemmsmith.torch as gt


def assert_misses():
    with pytest.raises(gs.Error) as caught:
        gt.linear(random(2, 3), random(4, 3), epilogue="acc * 0.314")
    assert caught.value.status == "cache_miss"


def test_configure_keeps_what_it_does_not_name(tmp_path):
    gt.configure(max_tokens=7, batch_invariant=True, cache_dir=tmp_path, on_miss="fail")
    gt.configure(max_threads=1)
    assert_misses()
    assert gt._settings.row_bound(1) == 7
    assert gt._devices.options(-4, False) == gs.Options(batch_invariant=True, max_threads=1)
    gt.configure(on_miss=None)
    gt.linear(random(2, 3), random(4, 3), epilogue="acc * 0.271")
    assert any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "bad",
    [
        {"max_tokens": 0},
        {"max_tokens": 2**31},
        {"max_threads": -1},
        {"max_sms": 1.5},
        {"batch_invariant": "yes"},
        {"on_miss": "never"},
    ],
    ids=str,
)
def test_a_failing_configure_changes_nothing(tmp_path, bad):
    gt.configure(cache_dir=tmp_path, on_miss="fail")
    [(name, value)] = bad.items()
    with pytest.raises(gs.Error, match=re.escape(f"{name} is {value!r}")):
        gt.configure(**{"on_miss": "compile", "max_tokens": 7} | bad)
    assert_misses()
    assert gt._settings.row_bound(1) == 64


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gt.linear(x, x),
        lambda x: gt.linear(x, x, epilogue="relu(acc)"),
        lambda x: gt.bmm(x[None], x[None]),
        gt.quantize,
        lambda x: gt.Conv1d(8, 8, 2, 2)(x),
    ],
    ids=["linear", "epilogue", "bmm", "quantize", "conv"],
)
def test_each_call_obeys_the_number_of_threads_and_compiles_nothing(
    call, threads, tmp_path, monkeypatch
):
    monkeypatch.setenv("GEMMSMITH_RECORD", str(tmp_path / "manifest.json"))
    gt.configure(max_threads=3)
    compiled = set()
    for count in (1, 2, 4, 1):
        torch.set_num_threads(count)
        call(random(8, 8))
        compiled.add(gt.counters("cpu").compiled)
    problems = json.loads((tmp_path / "manifest.json").read_text())["problems"]
    assert sorted(problem["max_threads"] for problem in problems) == [1, 2, 3]
    assert len(compiled) == 1
