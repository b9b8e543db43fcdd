"""Trains a three-stage Conv3d stem and its transposed head to reproduce smooth fields.

Each contender starts from the same weights and sees the same batches. A step is the whole of
forward, loss, backward and Adam, run eagerly.
"""

import argparse
import copy
import time

import torch
from torch import Tensor, nn

import gemmsmith.torch as gt

FIELDS, WIDTHS = 4, (48, 48, 192)


def autoencoder() -> nn.Module:
    stages = list(zip((FIELDS, *WIDTHS), WIDTHS, strict=False))
    layers: list[nn.Module] = [nn.Conv3d(fine, coarse, 2, 2) for fine, coarse in stages]
    layers += [nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in reversed(stages)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.GELU())))[:-1]


def train(model: nn.Module, batches: list[Tensor], steps: int, bf16: bool) -> tuple[Tensor, float]:
    """Returns each step's loss, and the seconds of a step."""
    device = batches[0].device
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    losses, start = [], 0.0
    # The first steps compile, or search for cuDNN's best algorithm.
    untimed = min(5, steps - 1)
    for step in range(steps):
        if step == untimed:
            torch.get_device_module(device).synchronize()
            start = time.perf_counter()
        x = batches[step % len(batches)]
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = nn.functional.mse_loss(model(x), x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu(), (time.perf_counter() - start) / (steps - untimed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--side", type=int, default=128, help="of a sample's cube")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    coarse = torch.randn(8, args.batch, FIELDS, *[args.side // 16 + 1] * 3, device=args.device)
    batches = [nn.functional.interpolate(x, [args.side] * 3, mode="trilinear") for x in coarse]
    stock = autoencoder().to(args.device)
    ours = copy.deepcopy(stock)
    gt.swap(ours)

    agree = True
    for precision in ("tf32", "bf16"):
        reference = None
        for order in (torch.contiguous_format, torch.channels_last_3d):
            data = [x.contiguous(memory_format=order) for x in batches]
            for name, initial in (("stock", stock), ("gemmsmith", ours)):
                model = copy.deepcopy(initial)
                model.to(memory_format=order)  # type: ignore[call-overload]
                losses, seconds = train(model, data, args.steps, precision == "bf16")
                reference = losses if reference is None else reference
                apart = (losses / reference - 1).abs()
                print(
                    f"{precision} {order!s:23} {name:9} {seconds * 1e3:6.2f} ms a step, loss "
                    f"{losses[0]:.5f} to {losses[-1]:.5f}, off the first curve by "
                    f"{apart.median():.2%} in the median and {apart.max():.2%} at most",
                    flush=True,
                )
                agree &= bool(apart.max() < 0.05)
    raise SystemExit(0 if agree else "The loss curves differ.")


if __name__ == "__main__":
    main()
