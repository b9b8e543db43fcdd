"""Runs suites on the GPU, with gemmsmith entered beside the peers."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
import torch
from cases import SUITES, Case, label
from problems import Inputs, visible
from race import floor_us, measure
from results import OURS, SERIAL, Row, Run, summary, table

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
import adapter
import gemmsmith_ctypes as gs


def start() -> Run:
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch finds no GPU")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.benchmark_limit = True, 4
    torch.cuda.set_stream(torch.cuda.Stream())
    ours = f"{gs.library().gs_version().decode()} for {adapter.context().target}"
    return Run(torch.cuda.get_device_name(), {OURS: ours, **peers.versions()}, {})


def compile_ahead(cases: list[Case], entries: dict[str, bool]) -> None:
    """Ends before anything is timed. A failure comes again, and is reported, in its case."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for dependent_launch in entries.values():
            for c in cases:
                pool.submit(adapter.compile_ahead, c, dependent_launch)


def time_case(c: Case, entries: dict[str, bool]) -> Row:
    def prepare(dependent_launch: bool, t: Inputs) -> peers.Call:
        return adapter.prepare(c, visible(t), dependent_launch)

    times = measure(
        c,
        dict(peers.contenders(c)),
        {name: functools.partial(prepare, dependent) for name, dependent in entries.items()},
    )
    torch.cuda.empty_cache()
    return Row(label(c), round(floor_us(c), 2), {name: round(us, 2) for name, us in times.items()})


def run_suites(run: Run, names: list[str], serial: bool, json: Path | None) -> None:
    # Our contenders, and whether each has dependent launch.
    entries = {OURS: True, SERIAL: False} if serial else {OURS: True}
    print(run.setup(), flush=True)
    compile_ahead([c for name in names for c in SUITES[name]], entries)
    missing = 0
    for name in names:
        rows = run.suites[name] = []
        for c in SUITES[name]:
            rows.append(row := time_case(c, entries))
            missing += not entries.keys() <= row.us.keys()
            times = (f"{contender}={us}" for contender, us in row.us.items())
            print(name, row.case, f"floor={row.floor}", *times, flush=True)
        print(summary(name, rows), flush=True)
        if json:
            run.write(json)
    print(table([run]), flush=True)
    if missing:
        sys.exit(f"{OURS} was wrong or refused in {missing} cases")
