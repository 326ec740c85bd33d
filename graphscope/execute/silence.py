"""Drops what graphscope's own runs print, warn or log, and lets other threads' output through."""

import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest.mock import patch

import torch

T = TypeVar("T")

# Streams, loggers and filters belong to the process, so one thread at a time may patch them.
_turn = threading.RLock()
_writing = threading.RLock()
_silent = threading.local()
_postponed: list[list[Callable[[], object]]] = []
"""Holds one list while the file descriptors lead nowhere: the writes of other threads."""


@contextmanager
def python_silenced() -> Iterator[None]:
    """Covers this thread's prints, log records and warnings."""
    handle = logging.Logger.callHandlers
    # catch_warnings would affect all threads, and show again the warnings already shown.
    ignore = ("ignore", SimpleNamespace(match=_is_silent), Warning, None, 0)
    filters: Any = warnings.filters
    with _turn, ExitStack() as undo:
        for stream in _streams():
            undo.enter_context(patch.object(stream, "write", partial(_write, stream.write)))
        undo.enter_context(
            patch.object(logging.Logger, "callHandlers", lambda *a: _is_silent() or handle(*a))
        )
        filters.insert(0, ignore)
        undo.callback(lambda: ignore in filters and filters.remove(ignore))
        undo.enter_context(patch.object(_silent, "on", True, create=True))
        yield


@contextmanager
def native_silenced() -> Iterator[None]:
    """Inside `python_silenced`, covers file descriptors 1 and 2, which all threads share."""
    with ExitStack() as undo:
        with _writing:
            _postponed.append([])
            undo.callback(_catch_up)
            _flush()
        nowhere = undo.enter_context(io.FileIO(os.devnull, "w"))
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        yield


def torch_silenced(work: Callable[[], T]) -> T:
    """Calls `work` so that warnings from torch's C++ become Python's.

    Under `torch.ops` they go straight to stderr. A tensor method installs a handler for as long as
    it runs, and `apply_` is one that calls back into Python.
    """
    results: list[T] = []

    def call(element: float) -> float:
        results.append(work())
        return element

    torch.zeros(1).apply_(call)
    return results[0]


def _is_silent(_text: str = "") -> bool:
    return getattr(_silent, "on", False)


def _streams() -> list[Any]:
    streams = {id(each): each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)}
    return [stream for stream in streams.values() if hasattr(stream, "__dict__")]


def _write(write: Callable[[str], int], text: str) -> int:
    if not _is_silent():
        with _writing:
            if not _postponed:
                return write(text)
            _postponed[0].append(partial(write, text))
    return len(text)


def _catch_up() -> None:
    with _writing, patch.object(_silent, "on", False):
        for write in _postponed.pop():
            with suppress(OSError, ValueError):
                write()
        _flush()


def _flush() -> None:
    # A notebook's streams are no files, and take a round trip to flush.
    for stream in _streams():
        if isinstance(stream, io.TextIOWrapper):
            with suppress(OSError, ValueError):
                stream.flush()
