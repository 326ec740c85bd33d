"""Who is told of the hooked calls in this thread and this asyncio task."""

import threading
from contextvars import ContextVar
from typing import Any, Protocol

from graphscope.capture.hooks.hook import Begin, Hooked
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.untraced import untraced


class Listener(Protocol):
    lineage: LiveLineage

    def begin(self, begin: Begin, call: Hooked) -> OpenCall | None: ...

    def end(self, opened: OpenCall, result: object, error: BaseException | None) -> None: ...

    def report_gap(self, what: str, error: Exception) -> None: ...

    def gap(self, text: str) -> None: ...


class _Thread(threading.local):
    def __init__(self) -> None:
        # A variable for each thread, as a task's context is copied into the threads that it uses.
        self.listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())
        """The recordings that the running code is inside, outermost first."""
        self.suspended = False


THREAD = _Thread()


class Process:
    listeners: tuple[Listener, ...] = ()
    """Of every thread and task."""


class suspended:
    """What graphscope itself copies, runs or exports is no part of the lowering."""

    def __enter__(self) -> None:
        self._before = THREAD.listeners.set(()), THREAD.suspended
        THREAD.suspended = True

    def __exit__(self, *_: object) -> None:
        token, THREAD.suspended = self._before
        THREAD.listeners.reset(token)


class on_behalf:
    """Autograd runs a device's backward in a native thread, while the thread that asked waits."""

    @untraced
    def __enter__(self) -> None:
        native = isinstance(threading.current_thread(), threading._DummyThread)
        lent = native and not THREAD.suspended and len(Process.listeners) == 1
        self._token = THREAD.listeners.set(Process.listeners if lent else THREAD.listeners.get())

    @untraced
    def __exit__(self, *_: object) -> None:
        THREAD.listeners.reset(self._token)


class Listening:
    """Tells the recordings of a call, and then of its `result` or its exception."""

    @untraced
    def __init__(self, begin: Begin, call: Hooked) -> None:
        self.result: Any = None
        self._begin, self._call = begin, call

    @untraced
    def __enter__(self) -> "Listening":
        listeners = THREAD.listeners.get()
        self._opened = [(each, each.begin(self._begin, self._call)) for each in listeners]
        return self

    @untraced
    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        for listener, opened in reversed(self._opened):
            if opened is not None:
                listener.end(opened, self.result, error)
