"""Knows which recordings, `gs.skip` blocks and Intercepts this thread and this task are inside."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from graphscope.capture.hooks.hook import HookedCall, Pass, Role
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.hooks.skipping import Skip, role_of, show_result, stand_in_for
from graphscope.capture.steps.cpu_clock import CPU_CLOCK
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
        self.skips: ContextVar[tuple[Skip, ...]] = ContextVar("skips", default=())
        """Likewise, the `gs.skip` blocks."""
        self.intercepts: ContextVar[tuple[Intercept, ...]] = ContextVar("intercepts", default=())
        """Likewise, the Intercepts, but for those that are running."""
        self.roles: tuple[Role, ...] = ()
        """Of the calls that are running inside `gs.skip` blocks, outermost first."""
        self.is_suspended = False


THREAD = _Thread()


class Process:
    listeners: tuple[Listener, ...] = ()
    """Of every thread and task."""
    skips: tuple[Skip, ...] = ()
    intercepting_blocks = 0


@untraced
def open_skips() -> tuple[Skip, ...]:
    return tuple(skip for skip in THREAD.skips.get() if not skip.has_ended)


def run_suspended(work: Callable[..., None], *arguments: Any) -> None:
    """What graphscope itself copies, runs or exports is no part of the lowering."""
    was_suspended = THREAD.is_suspended
    listeners = THREAD.listeners.get()
    skips = THREAD.skips.get()
    intercepts = THREAD.intercepts.get()
    try:
        if not was_suspended:
            CPU_CLOCK.stop()
        THREAD.is_suspended = True
        THREAD.listeners.set(())
        THREAD.skips.set(())
        THREAD.intercepts.set(())
        work(*arguments)
    finally:
        THREAD.is_suspended = was_suspended
        THREAD.listeners.set(listeners)
        THREAD.skips.set(skips)
        THREAD.intercepts.set(intercepts)
        if not was_suspended:
            CPU_CLOCK.start()


class in_autograd_thread:
    """Autograd runs a device's backward in a native thread, while the thread that asked waits.

    If the process has only one recording, the backward must belong to it. The same holds for the
    `gs.skip` blocks, if they are all in one thread.
    """

    @untraced
    def __enter__(self) -> None:
        listeners = THREAD.listeners.get()
        skips = THREAD.skips.get()
        is_native = isinstance(threading.current_thread(), threading._DummyThread)
        if is_native and not THREAD.is_suspended:
            if len(Process.listeners) == 1:
                listeners = Process.listeners
            if len({skip.thread for skip in Process.skips}) == 1:
                skips = Process.skips
        self._listeners_token = THREAD.listeners.set(listeners)
        self._skips_token = THREAD.skips.set(skips)

    @untraced
    def __exit__(self, *_: object) -> None:
        THREAD.listeners.reset(self._listeners_token)
        THREAD.skips.reset(self._skips_token)


class Listening:
    """Tells the recordings of a call, and then of its `result` or its exception.

    If a `gs.skip` block leaves the call out, its result is to be that of `stand_in`.
    """

    @untraced
    def __init__(self, call: HookedCall) -> None:
        self.result: Any = None
        self._call = call
        self._listeners = THREAD.listeners.get()
        self._outer_roles = THREAD.roles
        skips = open_skips()
        self._role = role_of(call, self._outer_roles) if skips else None
        self._earlier_runs = {skip: skip.runs for skip in skips}
        self._unchanged = stand_in_for(self._role, skips)
        call.is_skipped = self._unchanged is not None

    @untraced
    def stand_in(self) -> Any:
        assert self._unchanged is not None
        return self._unchanged()

    @untraced
    def __enter__(self) -> "Listening":
        try:
            for listener in self._listeners:
                listener.begin(self._call)
        except BaseException as interrupt:
            self._abandon(interrupt)
            raise
        if self._role is not None:
            THREAD.roles = (*self._outer_roles, self._role)
        return self

    @untraced
    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._role is not None:
            THREAD.roles = self._outer_roles
        try:
            if not isinstance(self._role, Pass):
                for skip, runs in self._earlier_runs.items():
                    skip.note_other(self._call, runs)
            if error is None:
                show_result(self._role, self.result)
            for listener in reversed(self._listeners):
                listener.end(self._call, self.result, error)
        except BaseException as interrupt:
            self._abandon(interrupt)
            raise

    def _abandon(self, interrupt: BaseException) -> None:
        """The user may catch the interrupt and go on, so the call must not stay open."""
        for listener in reversed(self._listeners):
            listener.abandon(self._call, interrupt)
