"""Knows which recordings listen to the hooked calls of this thread and this asyncio task."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.untraced import untraced


class Listener(Protocol):
    """A recording, as the hooks see it. Only an interrupt comes out of its methods."""

    lineage: LiveLineage

    def begin(self, call: HookedCall) -> None: ...

    def end(self, call: HookedCall, result: object, error: BaseException | None) -> None: ...

    def abandon(self, call: HookedCall, interrupt: BaseException) -> None:
        """An interrupt came out of some listener's `begin` or `end` for this call."""

    def report_gap(self, what: str, error: Exception) -> None: ...

    def hook_has_moved(self, text: str) -> None: ...

    def ran_elsewhere(self) -> None:
        """A hooked function was called in a thread or a task that is in no recording."""


class _Thread(threading.local):
    def __init__(self) -> None:
        # A variable for each thread, as a task's context is copied into the threads that it uses.
        self.listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())
        """The recordings that the running code is inside, outermost first."""
        self.is_suspended = False


THREAD = _Thread()


class Process:
    listeners: tuple[Listener, ...] = ()
    """Of every thread and task."""


def run_suspended(work: Callable[..., None], *arguments: Any) -> None:
    """What graphscope itself copies, runs or exports is no part of the lowering."""
    was_suspended = THREAD.is_suspended
    listeners = THREAD.listeners.get()
    try:
        THREAD.is_suspended = True
        THREAD.listeners.set(())
        work(*arguments)
    finally:
        THREAD.is_suspended = was_suspended
        THREAD.listeners.set(listeners)


class in_autograd_thread:
    """Autograd runs a device's backward in a native thread, while the thread that asked waits.

    If the process has only one recording, the backward must belong to it.
    """

    @untraced
    def __enter__(self) -> None:
        listeners = THREAD.listeners.get()
        is_native = isinstance(threading.current_thread(), threading._DummyThread)
        if is_native and not THREAD.is_suspended and len(Process.listeners) == 1:
            listeners = Process.listeners
        self._token = THREAD.listeners.set(listeners)

    @untraced
    def __exit__(self, *_: object) -> None:
        THREAD.listeners.reset(self._token)


class Listening:
    """Tells the recordings of a call, and then of its `result` or its exception."""

    @untraced
    def __init__(self, call: HookedCall) -> None:
        self.result: Any = None
        self._call = call
        self._listeners = THREAD.listeners.get()

    @untraced
    def __enter__(self) -> "Listening":
        try:
            for listener in self._listeners:
                listener.begin(self._call)
        except BaseException as interrupt:
            self._abandon(interrupt)
            raise
        return self

    @untraced
    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            for listener in reversed(self._listeners):
                listener.end(self._call, self.result, error)
        except BaseException as interrupt:
            self._abandon(interrupt)
            raise

    def _abandon(self, interrupt: BaseException) -> None:
        """The user may catch the interrupt and go on, so the call must not stay open."""
        for listener in reversed(self._listeners):
            listener.abandon(self._call, interrupt)
