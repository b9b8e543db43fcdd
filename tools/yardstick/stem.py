"""Trains a three-stage Conv3d stem and its transposed head to reproduce smooth fields.

Each contender starts from the same weights and sees the same batches. A step is the whole of
forward, loss, backward and Adam, run eagerly. The steps are shared out among the rounds.
"""

import copy
from collections.abc import Iterator

import torch
from race import device_us, leave_out, race
from results import OURS, Row
from torch import Tensor, nn

import gemmsmith.torch as gt

FIELDS, WIDTHS = 4, (48, 48, 192)
BATCH, SIDE = 4, 128
STEPS, STEPS_IN_TURN = 200, 10
LOSS_TOLERANCE = 0.05


def autoencoder() -> nn.Module:
    stages = list(zip((FIELDS, *WIDTHS), WIDTHS, strict=False))
    layers: list[nn.Module] = [nn.Conv3d(fine, coarse, 2, 2) for fine, coarse in stages]
    layers += [nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in reversed(stages)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.GELU())))[:-1]


class Training:
    def __init__(self, model: nn.Module, batches: list[Tensor], bf16: bool) -> None:
        self.model, self.batches, self.bf16 = model, batches, bf16
        self.optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, STEPS)
        self.losses: list[Tensor] = []

    def train(self, steps: int) -> None:
        for _ in range(steps):
            self.step()

    def step(self) -> None:
        x = self.batches[len(self.losses) % len(self.batches)]
        with torch.autocast("cuda", torch.bfloat16, enabled=self.bf16):
            loss = nn.functional.mse_loss(self.model(x), x)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        self.losses.append(loss.detach())

    def time(self) -> float:
        # What runs first hides the host's part of what is timed.
        self.step()
        timed = STEPS_IN_TURN - 1
        return device_us(lambda: self.train(timed)) / timed


def train_both(label: str, stock: nn.Module, batches: list[Tensor], bf16: bool) -> Row:
    models = {"cudnn": copy.deepcopy(stock), OURS: copy.deepcopy(stock)}
    gt.swap(models[OURS])
    field = {name: Training(model, batches, bf16) for name, model in models.items()}
    times = race({name: each.time for name, each in field.items()}, STEPS // STEPS_IN_TURN)
    theirs, ours = (torch.stack(each.losses) for each in field.values())
    apart = (ours / theirs - 1).abs().max().item()
    print(f"  {label}: loss {ours[0]:.5f} to {ours[-1]:.5f}, within {apart:.2%} of stock's")
    if not apart < LOSS_TOLERANCE:
        leave_out(label, OURS, "the loss curves differ")
        del times[OURS]
    return Row(label, 0, times)


def stem() -> Iterator[Row]:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = True  # PyTorch's default.
    gt.configure(cache_dir=None, on_miss=None)  # Another comparison may have set them.
    coarse = torch.randn(8, BATCH, FIELDS, *[SIDE // 16 + 1] * 3, device="cuda")
    batches = [nn.functional.interpolate(x, [SIDE] * 3, mode="trilinear") for x in coarse]
    stock = autoencoder().cuda()
    orders = {"": torch.contiguous_format, ", channels last": torch.channels_last_3d}
    for suffix, order in orders.items():
        stock.to(memory_format=order)
        data = [x.contiguous(memory_format=order) for x in batches]
        for precision in ("tf32", "bf16"):
            yield train_both(precision + suffix, stock, data, precision == "bf16")
