"""Shows whether two builds plan and compile a seeded set of problems alike. It needs no GPU.

A change that only moves code about should leave both the same. Each build's kernels are kept in
the work folder, so a second comparison compiles only what has changed.
"""

import argparse
import json
import random
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Problem = dict[str, Any]
# Targets, and how many of the products each compiles. All of them are planned for every target.
TARGETS = {"sm_90a": 48, "cpu": 16, "sm_80": 8, "sm_90": 8, "gfx942": 8}
TARGETS |= dict.fromkeys(("sm_86", "sm_87", "sm_89", "sm_100", "sm_120", "gfx90a", "gfx950"), 2)
SCALINGS = ("none", "tensor", "row", "block", "block", "row_tensor", "block_1x128")
CONVOLUTION = {"kind": "conv", "batch": 4, "in_channels": 16, "out_channels": 48, "bias": True}
OTHERS: list[Problem] = [
    {**CONVOLUTION, "size": [32, 32], "kernel": [2, 2], "gradients": True},
    {"kind": "quantizer", "m": 64, "k": 1024, "granularity": "block_1x128"},
    {"kind": "quantizer", "m": 64, "k": 1000, "granularity": "tensor", "q": "int8"},
]


def draw(r: random.Random) -> Problem:
    p: Problem = {
        "m": r.choice((1, 16, 100, 600, 4096)),
        "n": r.choice((72, 256, 1280, 4096)),
        "k": r.choice((64, 200, 1024, 7168)),
        "a": r.choice(("bf16", "bf16", "f16", "e4m3", "e4m3", "e4m3", "int8", "tf32", "f32")),
        "form": r.choice(("dense", "dense", "dense", "strided", "pointers", "experts", "masked")),
    }
    if p["a"] in ("e4m3", "int8"):
        p["scaling"] = r.choice(SCALINGS)
    if p["form"] != "dense":
        p["batch"] = 4
    if p["form"] == "experts":
        p["gather"] = p["scatter"] = r.random() < 0.4
    if r.random() < 0.15:
        p["b_layout"] = {"transposed": True}
    if (kind := r.random()) < 0.2:
        p |= {"d": "bf16", "beta": 1, "bias": "f32"}
    elif kind < 0.35 and p["n"] % 256 == 0:
        p |= {"epilogue": "silu(gate) * up", "d_scaling": r.choice(("none", "block_1x128"))}
    return p


def flags(p: Problem) -> list[str]:
    names = {"a": "dtype", "d": "out-dtype", "bias": "bias-dtype", "d_scaling": "out-scaling"}
    words = []
    for field, value in p.items():
        if field == "b_layout":
            words += ["--transpose", "b"]
        elif field == "batch" and p["form"] in ("experts", "masked"):
            words += ["--group-sizes", ",".join([str(p["m"])] + ["0"] * (value - 1))]
        elif value is not False:
            words += [f"--{names.get(field, field)}", *([] if value is True else [str(value)])]
    return words


def plan(program: Path, target: str, p: Problem, as_range: bool) -> Any:
    """The kernels, or else the exit status of a refusal."""
    more = ["--max-m", "8192"] if as_range else []
    command = [str(program), "explain", "--json", "--no-tuning", f"--target={target}"]
    done = subprocess.run(command + flags(p) + more, capture_output=True, text=True, check=False)
    return json.loads(done.stdout)["kernels"] if done.returncode == 0 else done.returncode


def fields(entry: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Those of a cache's entry, as docs/cache.md lays them out."""
    at = 28
    while at < len(entry):
        tag, size = struct.unpack_from("<4sQ", entry, at)
        yield tag, entry[at + 12 : at + 12 + size]
        at += 12 + size


def instructions(elf: bytes) -> bytes:
    """The executable sections, which leave out the names of symbols."""
    (table,), (size, count) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<HH", elf, 58)
    sections = (struct.unpack_from("<8xQ8xQQ", elf, table + i * size) for i in range(count))
    return b"".join(elf[at : at + length] for kind, at, length in sections if kind & 4)


def kernels(program: Path, target: str, manifest: Path, work: Path) -> Counter[tuple[str, bytes]]:
    # A directory that is named gets its own copy of what a layer holds, and nothing else.
    kept, used = work / "kept", work / "used"
    command = [str(program), "precompile", "--no-tuning", f"--target={target}"]
    command.append(f"--manifest={manifest}")
    subprocess.run([*command, "--cache-dir", kept], capture_output=True, check=True)
    subprocess.run([*command, "--cache-dir", used, "--cache-layer", kept], capture_output=True)
    found: Counter[tuple[str, bytes]] = Counter()
    for path in used.glob("v1/*.kernel"):
        entry = dict(fields(path.read_bytes()))
        found[entry[b"name"].decode(), instructions(entry[b"code"])] += 1
        path.unlink()
    return found


def compare(old: Path, new: Path, target: str, problems: list[Problem], work: Path) -> bool:
    cases = [(p, i % 4 == 0) for i, p in enumerate(problems)]
    with ThreadPoolExecutor() as pool:
        plans = list(pool.map(lambda x: [plan(each, target, *x) for each in (old, new)], cases))
    replanned = [p for p, (before, after) in zip(problems, plans, strict=True) if before != after]
    planned = [p for p, (x, _) in zip(problems, plans, strict=True) if not isinstance(x, int)]

    manifest = work / "manifest.json"
    listed = planned[: TARGETS[target]] + (OTHERS if TARGETS[target] > 2 else [])
    manifest.write_text(json.dumps({"version": 1, "problems": listed}))
    before, after = (kernels(program, target, manifest, work) for program in (old, new))
    changed = sorted({name for name, _ in (before - after) + (after - before)})
    print(
        f"{target}: {len(replanned)} of {len(planned)} plans differ, "
        f"and {(before - after).total()} of {before.total()} kernels",
        *(f"\n  plan of {' '.join(flags(p))}" for p in replanned),
        *(f"\n  code of {name}" for name in changed),
        flush=True,
    )
    return bool(before) and not replanned and not changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="one build's gemmsmith program")
    parser.add_argument("new", type=Path, help="the other's")
    parser.add_argument("--work", type=Path, default=Path("build/compared"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    r = random.Random(args.seed)
    problems = [draw(r) for _ in range(100)]
    same = [compare(args.old, args.new, target, problems, args.work) for target in args.targets]
    sys.exit(0 if all(same) else 1)


if __name__ == "__main__":
    main()
