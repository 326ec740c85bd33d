"""Adds up the CPU time that one thread spends in the garbage collector.

A callback written in Python would swallow a Ctrl-C that came during a collection, and Dynamo would
try to compile it. So this one is made of built-in functions alone, and only takes notes.
"""

import gc
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import repeat


class Collections:
    """Those of the thread that makes it, while it is watching."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._seconds = 0.0
        self._began_at: float | None = None
        self._notes: deque[tuple[str, int, float]] = deque()
        """The phase, the thread and that thread's time."""
        # The collector calls `callback(phase, info)`, which reads the property of that name.
        phases = {phase: self._noting_property(phase) for phase in ("start", "stop")}
        self._callback = partial(getattr, type("Phases", (), phases)())

    def _noting_property(self, phase: str) -> property:
        threads, times = iter(threading.get_ident, None), iter(time.thread_time, None)
        notes = zip(repeat(phase), threads, times)
        return property(partial(next, map(self._notes.append, notes)))

    def watch(self) -> None:
        """Calls may be nested, each with its `unwatch`."""
        gc.callbacks.append(self._callback)

    def unwatch(self) -> None:
        with suppress(ValueError):  # The user may have cleared the list.
            gc.callbacks.remove(self._callback)

    def seconds_until(self, thread_time: float) -> float:
        """A collection may have run since `thread_time` was read. That one counts next time."""
        while self._notes:
            phase, thread, noted_time = self._notes[0]
            if thread == self._thread:
                if noted_time > thread_time:
                    break
                self._count(phase, noted_time)
            self._notes.popleft()
        return self._seconds

    def _count(self, phase: str, thread_time: float) -> None:
        if phase == "start":
            self._began_at = thread_time
        elif self._began_at is not None:
            self._seconds += thread_time - self._began_at
            self._began_at = None
