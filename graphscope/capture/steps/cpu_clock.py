"""The CPU time of the running thread, without the garbage collector's and any recording's own."""

import threading
import time

from graphscope.capture.steps.garbage import Collections


class _CpuClock(threading.local):
    def __init__(self) -> None:
        self.collections = Collections()
        self._own_seconds = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        thread_time = self._thread_time() if self._stopped_at is None else self._stopped_at
        return thread_time - self._own_seconds

    def stop(self) -> None:
        self._stopped_at = self._thread_time()

    def start(self) -> None:
        if self._stopped_at is not None:
            self._own_seconds += self._thread_time() - self._stopped_at
            self._stopped_at = None

    def _thread_time(self) -> float:
        """A collection falls on whichever pass is running, but is due to all that came before."""
        thread_time = time.thread_time()
        return thread_time - self.collections.seconds_until(thread_time)


CPU_CLOCK = _CpuClock()
