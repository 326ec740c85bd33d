"""Who is told of the hooked calls in this thread."""

import threading
from typing import Protocol

from graphscope.capture.hooks.calls import Begin, Hooked
from graphscope.capture.steps.lineage import Genealogy
from graphscope.capture.steps.tree import Frame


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
    roomy = False
    """Whether it is inside `with_room`."""


THREAD = _Thread()


class Process:
    listeners: tuple[Listener, ...] = ()
    """Of every thread."""


class suspended:
    """What graphscope itself copies, runs or exports is no part of the lowering."""

    def __enter__(self) -> None:
        self._before = THREAD.listeners, THREAD.suspended
        THREAD.listeners, THREAD.suspended = (), True

    def __exit__(self, *_: object) -> None:
        THREAD.listeners, THREAD.suspended = self._before
