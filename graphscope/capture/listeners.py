"""Who is told of the hooked calls in this thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from graphscope.capture.calls import Begin, Hooked
from graphscope.capture.journal import Frame
from graphscope.capture.lineage import Genealogy


class Listener(Protocol):
    genealogy: Genealogy

    def begin(self, begin: Begin, call: Hooked) -> Frame | None: ...

    def end(self, frame: Frame, result: object, error: BaseException | None) -> None: ...

    def fault(self, what: str, error: Exception) -> None: ...

    def gap(self, text: str, *, warn: bool = True) -> None: ...


class _Thread(threading.local):
    listeners: tuple[Listener, ...] = ()
    """The recordings that this thread is inside, outermost first."""
    suspended = False


THREAD = _Thread()


@contextmanager
def suspended() -> Iterator[None]:
    """What graphscope itself copies, runs or exports is no part of the lowering."""
    before = THREAD.listeners, THREAD.suspended
    try:
        THREAD.listeners, THREAD.suspended = (), True
        yield
    finally:
        THREAD.listeners, THREAD.suspended = before
