"""These tests take gemmsmith from where pip installed it."""

import os

import pytest
import torch
import torch._inductor.config

import gemmsmith.torch as gt


def pytest_configure(config):
    # Otherwise PyTorch could pass a test in gemmsmith's place.
    config.addinivalue_line("filterwarnings", "error:PyTorch computes in gemmsmith's place")


@pytest.fixture(scope="session", autouse=True)
def process_settings(tmp_path_factory):
    # Inductor would otherwise spend a minute on finding out which vectors the C++ compiler has.
    torch._inductor.config.cpp.vec_isa_ok = False
    os.environ.setdefault("GEMMSMITH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def fresh_settings():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    # A short range of M needs few kernels.
    gt.configure(max_tokens=64, batch_invariant=False, dependent_launch=True)
    gt.configure(max_sms=0, max_threads=0, cache_dir=None, cache_layers=(), on_miss=None)


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
