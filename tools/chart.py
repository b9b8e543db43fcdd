"""Draws the first table of speeds in docs/vllm.md as docs/vllm-steps.svg. It needs Matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
STEPS = ("Batch 1", "Batch 16", "Batch 128", "Prefill of 4096")


def speeds() -> dict[str, list[float]]:
    """Of the models that have a figure for each step."""
    table = (DOCS / "vllm.md").read_text().partition("| Time on the GPU")[2].partition("\n\n")[0]
    rows = {
        row.split("`")[1].split()[0]: [float(x) for x in re.findall(r"(\d\.\d+)x", row)]
        for row in table.splitlines()[2:]
    }
    return {model: row for model, row in rows.items() if len(row) == len(STEPS)}


def main() -> None:
    models, width = speeds(), 0.8 / len(STEPS)
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "gemmsmith"}
    figure, axes = pyplot.subplots(figsize=(14, 4), layout="constrained")
    for i, step in enumerate(STEPS):
        places = [model + (i - (len(STEPS) - 1) / 2) * width for model in range(len(models))]
        bars = axes.bar(places, [row[i] for row in models.values()], width, label=step)
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(models)), list(models))
    axes.set_ylabel("Speed on the GPU, over stock vLLM's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STEPS), frameon=False)
    figure.savefig(DOCS / "vllm-steps.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
