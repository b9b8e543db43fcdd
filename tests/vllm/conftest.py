"""These tests take gemmsmith from where pip installed it, beside a release of vLLM."""

import logging
import os

import no_gpu
import pytest


def pytest_configure(config):
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    # The newest release is tested even before the plugin knows it.
    os.environ["GEMMSMITH_VLLM"] = "force"


@pytest.fixture(scope="session", autouse=True)
def own_caches(tmp_path_factory):
    for variable in ("GEMMSMITH_CACHE_DIR", "VLLM_CACHE_ROOT"):
        os.environ.setdefault(variable, str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def platform():
    no_gpu.pretend()


@pytest.fixture
def log(monkeypatch):
    """The plugin's lines. vLLM would not repeat one that an earlier test has logged."""
    from gemmsmith.vllm._switch import logger

    lines = []
    monkeypatch.setattr(logger, "info_once", logger.info)
    monkeypatch.setattr(logger, "level", logging.INFO)
    monkeypatch.setattr(logger, "handle", lambda record: lines.append(record.getMessage()))
    return lines
