"""What gemmsmith took of a model, and what it left."""

from collections import Counter, defaultdict
from typing import Any

from gemmsmith.vllm._switch import logger


class Report:
    def __init__(self) -> None:
        #: For each layer, in the order of loading: its kind, and a sentence with a gap for that.
        self.outcomes: dict[int, tuple[str, str]] = {}
        self._logged = 0

    def taken(self, layer: Any, scheme: object) -> None:
        self._add(layer, f"takes {{}}: {scheme}.")

    def left(self, layer: Any, reason: str) -> None:
        self._add(layer, f"leaves {{}} to vLLM: {reason}")

    def _add(self, layer: Any, outcome: str) -> None:
        name = getattr(layer, "prefix", "") or getattr(layer, "layer_name", "")
        kind = name.rpartition(".")[2] or type(layer).__name__
        self.outcomes[id(layer)] = kind, outcome

    def log(self) -> None:
        """One line for each outcome, of the layers that were not logged before."""
        news: dict[str, Counter[str]] = defaultdict(Counter)
        for kind, outcome in list(self.outcomes.values())[self._logged :]:
            news[outcome][kind] += 1
        self._logged = len(self.outcomes)
        for outcome, kinds in news.items():
            layers = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
            logger.info_once("gemmsmith %s", outcome.replace("{}", layers, 1))
