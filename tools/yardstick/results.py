"""The times of a run, and the figures that follow from them. Needs no PyTorch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

OURS = "gemmsmith"
SERIAL = "gemmsmith-serial"  # Without dependent launch.
LEVEL = 1.03  # A suite moves by up to this from one run to the next.

TITLES = {
    "decode-bf16": "bf16, M = 1 to 64",
    "decode-fp8-row": "FP8 with row scales, M = 1 to 64",
    "decode-fp8-block": "FP8 with block scales, M = 1 to 128",
    "mid-bf16": "bf16, M = 200 to 1100",
    "prefill-bf16": "bf16, M = 2048 to 8192",
    "any-shape": "random layers in bf16 and FP8, M = 64 to 2048",
    "persistent": "f16 and `fast_accum` FP8, M = N = 8192",
    "prefill-fp8-row": "FP8 with row scales, M = 600 and 4096",
    "prefill-fp8-block": "FP8 with block scales, M = 600 and 4096",
    "moe-decode": "experts, 64 to 512 rows",
    "moe-prefill": "experts, 8192 to 32768 rows",
    "small-batched": "batches of 32³ to 256³",
    "patch-conv": "patch convolutions",
    "decode-int4": "int4 weights, M = 1 to 64",
    "prefill-int4": "int4 weights, M = 256 and 4096",
    "other-int4": "int4 with zero points, or in groups of 32, M = 1 to 512",
    "int8-weights": "int8 in groups of 128, M = 1 to 512",
    "decode-fp4": "MXFP4 and NVFP4 weights, M = 1 and 32",
    "fp8-by-4bit": "4-bit weights by FP8 tokens, M = 32 to 4096",
    "layer-decode": "layers of experts, 1 to 128 tokens",
    "layer-prefill": "layers of experts, 1024 and 8192 tokens",
    "few-tokens": "a few tokens' experts, against the sort",
    "layer-4bit": "layers of 4-bit experts, 1 to 4096 tokens",
    "pointers": "arrays of pointers, against strided batches",
    "masked": "masked experts, against packed rows",
    "gather": "experts that gather, likewise",
    "scatter": "experts that scatter, likewise",
    "mixed": "FP8 weights by bf16 tokens, against FP8 with row scales",
    "groups": "groups, against cuBLAS's grouped call",
    "epilogue": "bias, gelu and a residual, against the plain product",
    "quantizers": "quantisers, against a copy of as many bytes",
    "norms": "RMSNorm with a residual, against torch.compile",
    "mlp": "an MLP in FP8, against PyTorch",
    "chains": "a block of layers as the plugin launches it, against the other ways",
    "stem": "training a Conv3d stem, against PyTorch",
    "host": "the host's time for an eager call, against PyTorch",
}


@dataclass
class Row:
    case: str
    floor: float
    us: dict[str, float]

    def best_peer(self) -> float | None:
        return min((us for name, us in self.us.items() if name not in (OURS, SERIAL)), default=None)


@dataclass
class Run:
    device: str
    versions: dict[str, str]
    suites: dict[str, list[Row]]

    def setup(self) -> str:
        return "; ".join([self.device, *(f"{name} {v}" for name, v in self.versions.items())])

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))


def read(path: Path) -> Run:
    try:
        data = json.loads(path.read_text())
        suites = {name: [Row(**row) for row in rows] for name, rows in data["suites"].items()}
        if not all(us > 0 for rows in suites.values() for row in rows for us in row.us.values()):
            raise ValueError("a time is not positive")
        if unknown := suites.keys() - TITLES:
            raise ValueError(f"there is no suite {min(unknown)}")
        return Run(str(data["device"]), dict(data["versions"]), suites)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not what --json writes: {error!r}") from None


def speeds(rows: list[Row], name: str) -> list[float]:
    """The fastest peer's time over that of `name`, in the cases that both ran."""
    return [peer / row.us[name] for row in rows if name in row.us and (peer := row.best_peer())]


def summary(suite: str, rows: list[Row]) -> str:
    shares = [row.floor / peer for row in rows if (peer := row.best_peer())]
    if not shares:
        return f"{suite:18} no peer ran"
    parts = [f"best peer at {geometric_mean(shares):.0%} of the limit"] if all(shares) else []
    for name in (OURS, SERIAL):
        if ratios := speeds(rows, name):
            speed = f"{name} {geometric_mean(ratios):.3f}x, worst {min(ratios):.3f}x"
            parts.append(f"{speed}, {len(ratios)} of {len(rows)} cases")
    return f"{suite:18} {'; '.join(parts)}"


def cells(rows: list[Row], name: str) -> list[str]:
    """The speed and the worst case."""
    if not (ratios := speeds(rows, name)):
        return ["", ""]
    speed = round(geometric_mean(ratios), 2)
    text = f"**{speed:.2f}x**" if name == OURS and speed > LEVEL else f"{speed:.2f}x"
    return [text + f" in {len(ratios)} cases" * (len(ratios) < len(rows)), f"{min(ratios):.2f}x"]


def table(runs: list[Run]) -> str:
    """Markdown. Of runs that have the same suite, the last counts."""
    suites = {name: rows for run in runs for name, rows in run.suites.items()}
    lines = [
        *dict.fromkeys(run.setup() for run in runs),
        "",
        "| Suite | Cases | Speed | Worst case | Without dependent launch | Its worst case |",
        "|---|---|---|---|---|---|",
    ]
    for name, title in TITLES.items():
        if rows := suites.get(name):
            columns = title, str(len(rows)), *cells(rows, OURS), *cells(rows, SERIAL)
            lines.append(f"| {' | '.join(columns)} |")
    return "\n".join(lines)
