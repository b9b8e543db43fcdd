"""The settings of the process, and the tables that hold only while they do."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from gemmsmith import Context, Error, Options
from gemmsmith._records import OnMiss

_P = ParamSpec("_P")
_Result = TypeVar("_Result")
_Path = str | os.PathLike[str]

_KEEP: Any = ...


@dataclasses.dataclass(frozen=True)
class _Settings:
    max_tokens: int = 16384
    options: Options = dataclasses.field(default_factory=Options)
    #: The keywords of a `Context`.
    cache: dict[str, Any] = dataclasses.field(default_factory=dict)
    contexts: dict[int, Context] = dataclasses.field(default_factory=dict)


current = _Settings()
_tables: list[Any] = []


def _named(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not _KEEP}


def _check(max_tokens: int, options: Options) -> None:
    for name, value, least, most in (
        ("max_tokens", max_tokens, 1, 1 << 30),
        ("max_sms", options.max_sms, 0, 1 << 30),
        ("max_threads", options.max_threads, 0, 1 << 30),
    ):
        if type(value) is not int or not least <= value <= most:
            raise Error(f"{name} is {value!r}. Use an integer from {least} to {most}.")
    for name in ("batch_invariant", "dependent_launch"):
        if type(value := getattr(options, name)) is not bool:
            raise Error(f"{name} is {value!r}. Use True or False.")


def configure(
    *,
    max_tokens: int = _KEEP,
    batch_invariant: bool = _KEEP,
    dependent_launch: bool = _KEEP,
    max_sms: int = _KEEP,
    max_threads: int = _KEEP,
    cache_dir: _Path | None = _KEEP,
    cache_layers: list[_Path] | tuple[_Path, ...] = _KEEP,
    on_miss: OnMiss | None = _KEEP,
) -> None:
    """Changes the settings that it names, or none if it fails. Captured graphs stay valid.

    A layer's first call compiles for every row count up to `max_tokens`. The others are the
    fields of `Options` and `Context`.
    """
    global current
    if max_tokens is _KEEP:
        max_tokens = current.max_tokens
    limits = _named(
        batch_invariant=batch_invariant,
        dependent_launch=dependent_launch,
        max_sms=max_sms,
        max_threads=max_threads,
    )
    options = dataclasses.replace(current.options, **limits)
    _check(max_tokens, options)
    if isinstance(cache_layers, list):
        cache_layers = tuple(cache_layers)
    cache = current.cache | _named(cache_dir=cache_dir, cache_layers=cache_layers, on_miss=on_miss)
    current = _Settings(max_tokens, options, cache, {-1: Context("cpu", **cache)})
    for table in _tables:
        table.cache_clear()


def remembered(size: int) -> Callable[[Callable[_P, _Result]], Callable[_P, _Result]]:
    """Keeps the `size` results of a function that were last used, until the settings change."""

    def decorate(function: Callable[_P, _Result]) -> Callable[_P, _Result]:
        table = functools.lru_cache(size)(function)
        _tables.append(table)
        return table  # type: ignore[return-value]

    return decorate


def row_bound(rows: int) -> int:
    """The top of the range that serves `rows`. Few ranges mean few compilations."""
    most = current.max_tokens
    if rows <= most:
        return most
    # Experts are precompiled for a small multiple, which a power of two could overshoot.
    return -(-rows // most) * most if rows <= 16 * most else 1 << (rows - 1).bit_length()
