"""The problems that are compiled, and those that the library has refused.

Tables keep only the latest. Dropping a handle is safe even if a CUDA graph holds its launch, since
a GPU's kernels stay loaded.
"""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gemmsmith import Context, Error, Options, Problem
from gemmsmith.torch._devices import context, entered, new_context
from gemmsmith.torch._settings import remembered

_Description = TypeVar("_Description")
_Handle = TypeVar("_Handle")

#: The size of a table of handles.
MOST_HANDLES = 1024


@dataclasses.dataclass
class _Outcome:
    handle: Any = None
    refusal: Error | None = None


@remembered(MOST_HANDLES)
def _outcome(device: int, problem: Any, options: Options) -> _Outcome:
    return _Outcome()


def compiled(
    compile: Callable[[Context, _Description, Options], _Handle],
    device: int,
    problem: _Description,
    options: Options,
) -> _Handle:
    """A refusal is repeated without asking again, which may have taken a compilation."""
    outcome = _outcome(device, problem, options)
    if outcome.refusal:
        raise Error(str(outcome.refusal), outcome.refusal.status)
    if outcome.handle is None:
        try:
            with entered(device):
                outcome.handle = compile(context(device), problem, options)
        except Error as error:
            # A cache may yet be filled, and memory freed. A traceback would keep tensors alive.
            if error.status not in ("cache_miss", "runtime_failed"):
                outcome.refusal = Error(str(error), error.status)
            raise
    handle: _Handle = outcome.handle
    return handle


@dataclasses.dataclass
class Ration:
    """The kernels that may still be compiled for problems which the input's sizes decide."""

    kernels: int

    def compiled(
        self,
        compile: Callable[[Context, _Description, Options], _Handle],
        device: int,
        problem: _Description,
        options: Options,
    ) -> _Handle | None:
        """None for a new problem once the ration is spent."""

        def counted(within: Context, problem: _Description, options: Options) -> _Handle:
            before = within.counters().compiled
            handle = compile(within, problem, options)
            self.kernels -= within.counters().compiled - before
            return handle

        if self.kernels <= 0 and not _outcome(device, problem, options).handle:
            return None
        return compiled(counted, device, problem, options)


@remembered(64)
def _context_that_never_compiles(device: int) -> Context:
    return new_context(device, on_miss="fail")


def _is_cached(device: int, problem: Problem, options: Options) -> bool:
    try:
        _context_that_never_compiles(device).precompile(problem, options)
    except Error:
        return False
    return True


def readiest(device: int, problems: Sequence[Problem], options: Options) -> Problem:
    """Of problems that give the same result: one in use, else one in the cache, else the first."""
    if len(problems) == 1:
        return problems[0]
    for problem in problems:
        if _outcome(device, problem, options).handle:
            return problem
    return next((x for x in problems if _is_cached(device, x, options)), problems[0])


def give_way(error: Error) -> None:
    """Lets PyTorch compute a valid call that the library refused, unless the user forbade it."""
    if error.status == "cache_miss":
        raise error
    warnings.warn(f"PyTorch computes in gemmsmith's place. {error}", RuntimeWarning, stacklevel=1)
