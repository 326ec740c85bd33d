"""Keeps the garbage collector out of work that builds much data and leaves no cycles behind."""

import gc


class collector_paused:
    """Scanning many small objects that all live on, with torch's heap, doubles the time."""

    def __enter__(self) -> None:
        self._enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._enabled:
            gc.enable()
