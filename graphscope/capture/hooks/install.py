"""Puts the table's hooks in place for the first recording, and removes them after the last."""

import inspect
import threading
from types import ModuleType
from typing import Any, Self

from graphscope.capture.frontends import table as hooks
from graphscope.capture.frontends.passes import begin_pass
from graphscope.capture.frontends.rounds import begin_batch, begin_partition, begin_preprocess
from graphscope.capture.frontends.table import Hook
from graphscope.capture.hooks.calls import Begin, Hooked
from graphscope.capture.hooks.listeners import THREAD, Listener, Process
from graphscope.capture.hooks.patching import Function, Patches, definer_of
from graphscope.capture.hooks.room import with_room
from graphscope.capture.steps.tree import Frame

OTHER_THREAD = "steps ran in another thread, and were not recorded: use gs.record() in that thread"

_lock = threading.RLock()
_patches = Patches()
_missing: list[str] = []


def attach(listener: Listener) -> None:
    with _lock:
        Process.listeners += (listener,)
        for text in _missing:
            listener.gap(text)
        if len(Process.listeners) == 1:
            _patches.each_module(list(dict.fromkeys(h.module for h in hooks.HOOKS)), _hook_module)
    THREAD.listeners += (listener,)


def detach(listener: Listener) -> None:
    THREAD.listeners = tuple(other for other in THREAD.listeners if other is not listener)
    with _lock:
        Process.listeners = tuple(other for other in Process.listeners if other is not listener)
        if not Process.listeners:
            _missing.clear()
            try:
                _patches.undo()
            except BaseException:  # An interrupt must not leave half of the hooks behind.
                _patches.undo()
                raise


def _hook_module(module: ModuleType) -> None:
    with _lock:
        for hook in hooks.HOOKS:
            if hook.module == module.__name__ and Process.listeners:
                try:
                    found = _place(hook, module)
                except Exception:  # noqa: BLE001
                    found = False
                if not (found or hook.optional):
                    _missing.append(f"{hook.module}.{hook.path} is not there to be hooked")
                    for listener in Process.listeners:
                        listener.gap(_missing[-1])


def _place(hook: Hook, module: ModuleType) -> bool:
    holder, _, name = hook.path.rpartition(".")
    if not holder:
        return _redirect(getattr(module, name), hook, name, None)
    base = getattr(module, holder)
    if hook.nodes and hook.hot:
        return _patches.replace(base, name, hook.nodes)
    if hook.nodes:
        return _redirect(vars(base)[name], hook, name, base)

    def visit(cls: type) -> None:
        # The class that defines it may be a mixin from outside the family.
        definer = definer_of(cls, name)
        with _lock:
            if definer is not None and Process.listeners:
                _redirect(vars(definer)[name], hook, name, definer)

    _patches.each_subclass(base, visit)
    return inspect.getattr_static(base, name, None) is not None


def _redirect(function: Any, hook: Hook, name: str, cls: type | None) -> bool:
    function = getattr(function, "__func__", function)
    if hook.nodes:
        return _patches.redirect(function, hook.nodes)
    begin = hook.begin
    assert begin is not None
    if cls is not None and begin in (begin_preprocess, begin_batch):
        return _follow(function, cls.__name__, begin)
    return _patches.redirect(function, lambda f: _recorded(f, name, begin, cls is not None))


def _follow(function: Any, name: str, begin: Begin) -> bool:
    with _lock:
        return _patches.redirect(function, lambda f: _recorded(f, name, begin, begin is begin_pass))


def _recorded(original: Function, name: str, begin: Begin, is_method: bool) -> Function:
    # `__call__`, `call` and `run` of one object are one step; a quantizer's phases are several.
    part = None if begin in (begin_pass, begin_partition) else name

    def _hooked(*args: Any, **kwargs: Any) -> Any:
        if not THREAD.listeners:
            _note_other_thread()
            return original(*args, **kwargs)
        owner = (id(args[0] if is_method and args else original), part)
        with Listening(begin, Hooked(name, owner, args, kwargs, _follow)) as call:
            if THREAD.roomy:
                call.result = original(*args, **kwargs)
            else:
                call.result = with_room(original, args, kwargs)
        return call.result

    return _hooked


class Listening:
    """Tells this thread's recordings of a call, and then of its `result` or its exception."""

    def __init__(self, begin: Begin, call: Hooked) -> None:
        self.result: Any = None
        self._begin, self._call = begin, call
        self._frames: list[tuple[Listener, Frame | None]] = []

    def __enter__(self) -> Self:
        self._frames = [(each, each.begin(self._begin, self._call)) for each in THREAD.listeners]
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        for listener, frame in reversed(self._frames):
            if frame is not None:
                listener.end(frame, self.result, error)


def _note_other_thread() -> None:
    if not THREAD.suspended:
        for listener in Process.listeners:
            listener.gap(OTHER_THREAD, warn=False)
