"""The plugin that runs vLLM's linear layers and experts, and what lies between them.

vLLM finds `register` through the package's entry point, and calls it in each of its processes.
"""

import importlib.metadata

#: The releases whose hooks the tests check.
KNOWN_VERSIONS = ("0.26", "0.36")


def register() -> None:
    from vllm.platforms import current_platform

    from gemmsmith.vllm import _switch

    if _switch.read() == "off" or not current_platform.is_cuda():
        return
    version = importlib.metadata.version("vllm")
    if ".".join(version.split(".")[:2]) not in KNOWN_VERSIONS and _switch.read() != "force":
        _switch.turn_off(f"this is vLLM {version}, and it knows {' and '.join(KNOWN_VERSIONS)}")
        return

    from gemmsmith.vllm import _layers, _server

    _server.register()
    _layers.register()
