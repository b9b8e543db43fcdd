"""Plots time against M from the JSON of `gemmsmith bench --json --m LIST`. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    bench = json.loads(args.results.read_text())

    curves: dict[str, dict[int, float]] = {}
    for result in bench["results"]:
        for timing in result["timings"]:
            if timing.get("us") is not None:
                curves.setdefault(timing["name"], {})[result["m"]] = timing["us"]

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker=".", label=name)
    title = "{dtype}, N = {n}, K = {k}".format(**bench["problem"])
    axes.set(title=f"{title}, on {bench['device']}", xlabel="M", ylabel="microseconds")
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0f}")
    axes.grid(alpha=0.3)
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(args.svg, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
