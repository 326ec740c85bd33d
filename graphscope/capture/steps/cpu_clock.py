"""The CPU time of the running thread, without what any recording has spent on its own work."""

import threading
import time


class _CpuClock(threading.local):
    def __init__(self) -> None:
        self._own_seconds = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        thread_time = time.thread_time() if self._stopped_at is None else self._stopped_at
        return thread_time - self._own_seconds

    def stop(self) -> None:
        self._stopped_at = time.thread_time()

    def start(self) -> None:
        if self._stopped_at is not None:
            self._own_seconds += time.thread_time() - self._stopped_at
            self._stopped_at = None


CPU_CLOCK = _CpuClock()
