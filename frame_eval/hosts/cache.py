"""The cache of compiled calls, keyed by method, arguments and dtypes.

Which columns a call reads is known only once its arguments are parsed. So an entry also holds the
questions that parsing asked of the frame, and their answers, which are names and dtypes. It is used
only if this frame gives the same answers. The checks of the data are part of the program, and run
every time.
"""

import copy
import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from frame_eval.formula.term import Term
from frame_eval.hosts.host import Host
from frame_eval.metrics.registry import REGISTRY, Metric
from frame_eval.queries.query import Query
from frame_eval.request.source import Column

AnyHost = TypeVar("AnyHost", bound=Host)

MAX_PROGRAMS = 256
# A longer list, or an Enum of more categories, is probably the user's data, and is not kept.
_MOST_ITEMS = 1000


class _Entry(NamedTuple):
    # Each question: the host's method, its argument, and its answer.
    transcript: list[tuple[str, Any, Any]]
    program: Any


_entries: OrderedDict[Hashable, _Entry] = OrderedDict()
_lock = threading.Lock()


def compiled(
    new_host: Callable[[], AnyHost], build: Callable[..., Query], *arguments: Any
) -> tuple[AnyHost, Any]:
    """A host that has selected the call's columns, and the program of `build(host, *arguments)`."""
    host = new_host()
    try:
        key: Hashable = build, type(host), host.streams, _frozen(arguments)
    except _HoldsDataError:
        return host, host.compile(build(host, *arguments))
    while entry := _look_up(key):
        if (difference := _replay(entry, host)) is None:
            return host, entry.program
        # Other dtypes have an entry of their own.
        key, host = (key, difference), new_host()
    recorder = _Recorder(host)
    program = host.compile(build(recorder, *arguments))
    dtypes = (column.dtype for _, _, answer in recorder.transcript for column in _columns(answer))
    if not any(map(_has_many_categories, dtypes)):
        with _lock:
            _entries[key] = _Entry(recorder.transcript, program)
            if len(_entries) > MAX_PROGRAMS:
                _entries.popitem(last=False)
    return host, program


def _look_up(key: Hashable) -> _Entry | None:
    with _lock:
        if key in _entries:
            _entries.move_to_end(key)
        return _entries.get(key)


def _replay(entry: _Entry, host: Host) -> Hashable | None:
    """Ask the entry's questions, which selects its columns. Returns the first different answer."""
    for number, (name, argument, expected) in enumerate(entry.transcript):
        if (answer := getattr(host, name)(argument)) != expected:
            return number, *_columns(answer)
    return None


class _Recorder:
    """A `Source` that notes what it is asked."""

    def __init__(self, host: Host) -> None:
        self._host, self.transcript = host, list[tuple[str, Any, Any]]()

    def __getattr__(self, name: str) -> Callable[[Any], Any]:
        def ask(argument: Any) -> Any:
            answer = getattr(self._host, name)(argument)
            self.transcript.append(
                (
                    name,
                    copy.deepcopy(argument) if isinstance(argument, list) else argument,
                    copy.copy(answer),
                )
            )
            return answer

        return ask


def _columns(answer: list[Column] | dict[str, Column] | bool) -> list[Column]:
    if isinstance(answer, bool):
        return []
    return list(answer.values()) if isinstance(answer, dict) else answer


def _has_many_categories(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_has_many_categories(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _has_many_categories(dtype.inner)
    return isinstance(dtype, pl.Enum) and len(dtype.categories) > _MOST_ITEMS


class _HoldsDataError(Exception):
    """An argument that cannot be part of a key, such as a Series, a table or a function."""


def _frozen(value: Any) -> Any:
    """A key that is equal only for arguments that mean the same: 1 is not True, nor 1.0."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if kind in (int, bool, float) or isinstance(value, np.number):
        return kind, repr(value)
    if kind in (list, tuple, dict) and len(value) <= _MOST_ITEMS:
        return kind, *map(_frozen, value.items() if kind is dict else value)
    if kind is Metric:
        return _frozen_metric(value)
    if kind is Term or isinstance(value, Enum):
        return kind, value
    if dataclasses.is_dataclass(value) and kind.__module__.startswith("frame_eval."):
        return kind, *map(_frozen, vars(value).values())
    raise _HoldsDataError


def _frozen_metric(metric: Metric) -> Any:
    if REGISTRY.get(metric.name) is metric:
        return metric
    # A user's own formula may read variables that change between calls.
    if (name := metric.registered_as) is None:
        raise _HoldsDataError
    built_in = REGISTRY[name]
    changed = {
        f.name: getattr(metric, f.name)
        for f in dataclasses.fields(metric)
        if getattr(metric, f.name) is not getattr(built_in, f.name)
    }
    return built_in, _frozen(changed)
