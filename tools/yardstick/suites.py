"""Runs suites on the GPU, with gemmsmith entered beside the peers."""

import functools
import importlib
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from cases import COMPARISONS, SUITES, Case
from problems import trial_of, visible
from race import Call, Inputs, measure
from results import OURS, SERIAL, Row, Run, summary, table

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
import adapter
import peers

import gemmsmith as gs


def start(names: list[str]) -> Run:
    for name in COMPARISONS.keys() & names:
        importlib.import_module(COMPARISONS[name])
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch finds no GPU")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.benchmark_limit = True, 4
    torch.cuda.set_stream(torch.cuda.Stream())
    ours = f"{gs.__version__} for {adapter.context().target}"
    return Run(torch.cuda.get_device_name(), {OURS: ours, **peers.versions()}, {})


def compile_ahead(cases: list[Case], entries: dict[str, bool]) -> None:
    """Ends before anything is timed. A failure comes again, and is reported, in its case."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for dependent_launch in entries.values():
            for c in cases:
                pool.submit(adapter.compile_ahead, c, dependent_launch)


def time_case(c: Case, entries: dict[str, bool]) -> Row:
    def prepare(dependent_launch: bool, t: Inputs) -> Call:
        return adapter.prepare(c, visible(t), dependent_launch)

    ours = {name: functools.partial(prepare, dependent) for name, dependent in entries.items()}
    return measure(trial_of(c), dict(peers.contenders(c)), {**ours})


def time_suite(name: str, entries: dict[str, bool]) -> Iterable[Row]:
    if name in SUITES:
        return (time_case(c, entries) for c in SUITES[name])
    module = importlib.import_module(COMPARISONS[name])
    rows: Iterable[Row] = getattr(module, name.replace("-", "_"))()
    return rows


def run_suites(run: Run, names: list[str], serial: bool, json: Path | None) -> None:
    # Our contenders, and whether each has dependent launch.
    entries = {OURS: True, SERIAL: False} if serial else {OURS: True}
    print(run.setup(), flush=True)
    compile_ahead([c for name in names for c in SUITES.get(name, [])], entries)
    missing = 0
    for name in names:
        rows = run.suites[name] = []
        for row in time_suite(name, entries):
            rows.append(row)
            missing += not (entries.keys() if name in SUITES else {OURS}) <= row.us.keys()
            times = (f"{contender}={us:.2f}" for contender, us in row.us.items())
            print(name, row.case, f"floor={row.floor:.2f}", *times, flush=True)
        print(summary(name, rows), flush=True)
        if json:
            run.write(json)
    print(table([run]), flush=True)
    if missing:
        sys.exit(f"{OURS} was wrong or refused in {missing} cases")
