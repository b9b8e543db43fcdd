"""Which schedules of each problem are timed. Choosing and compiling them needs no GPU."""

import math
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from sweeps import Case

import gemmsmith as gs

# Of the planner's favourites: those whose tile is no higher than it needs to be, and the others.
SNUG, OTHERS = 25, 3
# Its favourites for experts, and those of them that may share a low tile's sides.
VARIED, OF_A_TILE = 36, 5
# A dense problem's own favourites, and all of its schedules. Those that are expected to take this
# many times as long as the best are not worth compiling, or not even worth timing.
OWN, DENSE = 6, 32
FAR, HOPELESS = 1.12, 1.3


def options(problem: gs.Problem, schedule: gs.Schedule) -> gs.Options:
    return gs.Options(static_weights=problem.form != "strided", schedule=schedule)


def label(s: gs.Schedule) -> str:
    """As `label` of timings.cpp writes it."""
    flags = "t" * s.tma + "p" * s.persistent + "s" * s.swap + "d" * s.device_maps
    tile = "x".join(map(str, s.tile))
    return f"{tile}/{s.stages}/{s.cluster}{s.cluster_axis}/{s.split_k}{flags}"


def _limited(
    ranked: Iterable[gs.Schedule], kind: Callable[[gs.Schedule], tuple[Hashable, int]]
) -> Iterator[gs.Schedule]:
    """`kind` gives a schedule's kind, and how many of that kind to keep."""
    seen: Counter[Hashable] = Counter()
    for s in ranked:
        key, most = kind(s)
        seen[key] += 1
        if seen[key] <= most:
            yield s


def _by_tile(s: gs.Schedule) -> tuple[Hashable, int]:
    return s.tile[:2], OF_A_TILE if s.tile.m <= 16 else 2


def _by_sides(s: gs.Schedule) -> tuple[Hashable, int]:
    return s.tile[:2], 2


def _by_design(s: gs.Schedule) -> tuple[Hashable, int]:
    slabs = math.ceil((s.tile.n if s.swap else s.tile.m) / 64)
    return (slabs, s.swap, s.cluster, s.cluster_axis, min(s.split_k, 3)), 1


def _is_snug(tile: int, m: int) -> bool:
    return tile - 8 < m / math.ceil(m / tile)


def _wishes(case: Case) -> tuple[list[gs.Schedule], list[gs.Schedule]]:
    """Those to compile for it, and those to time too if they are compiled for another."""
    problem = gs.Problem(**case.fields)
    kernels = gs.Context("sm_90a").candidates(problem, options(problem, gs.Schedule()))

    def within(factor: float) -> list[gs.Schedule]:
        return [x.schedule for x in kernels if x.estimated_us <= factor * kernels[0].estimated_us]

    ranked = within(math.inf)
    if problem.form == "experts":
        low = [s for s in ranked if s.tile.m <= max(8, 4 * problem.m / problem.batch)]
        return list(islice(_limited(low, _by_tile), VARIED)), []
    if problem.form == "strided":
        even = [s for s in ranked if problem.m % s.tile.m == problem.n % s.tile.n == 0]
        return even[:SNUG] + ranked[:OWN], []
    if problem.packing is None and problem.scaling != "weight_row":
        return ranked[:OWN] + list(_limited(within(FAR), _by_design)), within(HOPELESS)
    snug = [s for s in ranked if _is_snug(s.tile.m, problem.m)]
    return snug[:SNUG] + [s for s in ranked if s not in snug][:OTHERS], []


def _precompile(case: Case, schedules: list[gs.Schedule]) -> None:
    context, problem = gs.Context("sm_90a"), gs.Problem(**case.fields)
    for schedule in schedules:
        context.precompile(problem, options(problem, schedule))


def choose(cases: list[Case]) -> list[list[gs.Schedule]]:
    """Compiling takes a hundred times as long as timing, so dense layers share their kernels."""
    with multiprocessing.Pool() as pool:
        wishes = pool.map(_wishes, cases, chunksize=1)
    compiled: dict[str, set[gs.Schedule]] = defaultdict(set)
    for case, (own, _) in zip(cases, wishes, strict=True):
        compiled[case.format].update(own)
    chosen = []
    for case, (own, others) in zip(cases, wishes, strict=True):
        shared = _limited((s for s in others if s in compiled[case.format]), _by_sides)
        chosen.append(list(dict.fromkeys([*own, *shared]))[: max(DENSE, len(own))])
    return chosen


def precompile(cases: list[Case], chosen: list[list[gs.Schedule]]) -> None:
    # NVRTC's lock keeps one process to a few cores.
    with multiprocessing.Pool() as pool:
        pool.starmap(_precompile, zip(cases, chosen, strict=True), chunksize=1)
