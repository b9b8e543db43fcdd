"""Times `pack` beside a copy of the same tensors into new memory, on the CPU or on a GPU."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import gemmsmith.torch as gt

# The gate and up of Llama 3.1 70B.
N, K, ROUNDS = 57344, 8192, 9
INT4 = {"bits": 4, "group_size": 128}


def layers() -> dict[str, tuple[dict[str, torch.Tensor], dict[str, Any]]]:
    def words(*shape: int) -> torch.Tensor:
        return torch.randint(1 << 31, shape, dtype=torch.int32)

    def ones(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
        return torch.ones(shape).to(dtype)

    fp4 = words(N, K // 8).view(torch.uint8)
    grouped = {"qzeros": words(K // 128, N // 8), "scales": ones(K // 128, N)}
    return {
        "compressed-tensors int4": (
            {"weight_packed": words(N, K // 8), "weight_scale": ones(N, K // 128)},
            {"config_groups": {"all": {"weights": {"num_bits": 4, "group_size": 128}}}},
        ),
        "GPTQ": ({"qweight": words(K // 8, N), **grouped}, INT4 | {"quant_method": "gptq"}),
        "AWQ": ({"qweight": words(K, N // 8), **grouped}, INT4 | {"quant_method": "awq"}),
        "MXFP4": ({"weight": fp4, "weight_scale": ones(N, K // 32, dtype=torch.uint8)}, {}),
        "NVFP4": (
            {
                "weight": fp4,
                "weight_scale": ones(N, K // 16, dtype=torch.float8_e4m3fn),
                "weight_scale_2": torch.ones(()),
            },
            {},
        ),
    }


def seconds(work: Callable[[], object], device: str) -> tuple[float, float]:
    """Until it is done, and until the host is. A GPU gets several layers, as when a model loads."""
    count, start = 1 if device == "cpu" else 16, time.perf_counter()
    for _ in range(count):
        work()
    queued = time.perf_counter()
    torch.get_device_module(device).synchronize()
    return (time.perf_counter() - start) / count, (queued - start) / count


def race(name: str, tensors: dict[str, torch.Tensor], config: Any, device: str) -> None:
    steps = lambda: gt.pack(tensors, config), lambda: [x.clone() for x in tensors.values()]
    rounds = [[x for step in steps for x in seconds(step, device)] for _ in range(1 + ROUNDS)]
    ours, host, copy, _ = map(statistics.median, zip(*rounds[1:], strict=True))
    rate = sum(x.nbytes for x in tensors.values()) / ours / 1e9
    times = f"{ours * 1e6:.0f} us, and {host * 1e6:.0f} on the host"
    print(f"{name}: {rate:.1f} GB/s, {copy / ours:.2f}x of a copy. {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    with torch.device(device):
        made = layers()
    for name, (tensors, config) in made.items():
        race(name, tensors, config, device)


if __name__ == "__main__":
    main()
