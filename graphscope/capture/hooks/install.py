"""Keeps the hooks in place while there is a recording, a `gs.skip` block or an Intercept."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from graphscope.capture.hooks.hook import (
    AnyHook,
    Begin,
    FindRole,
    Hook,
    HookedCall,
    HookedFunction,
    NodeHook,
    Parameter,
    import_path,
)
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.hooks.listeners import (
    THREAD,
    Listener,
    Listening,
    Process,
    in_autograd_thread,
)
from graphscope.capture.hooks.patching import Function, Patches, definer_of, function_of, hidden
from graphscope.capture.hooks.resolve import HookMovedError, module_has_moved, not_there, resolve
from graphscope.capture.hooks.skipping import Skip
from graphscope.capture.steps.untraced import untraced

T = TypeVar("T")

_lock = threading.RLock()
_patches = Patches()
_moved: dict[str, None] = {}
"""A sentence for each hook that could not be placed."""


def _renew_lock() -> None:
    """A thread that held the lock at a fork does not exist in the child."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_renew_lock)


def attach(listener: Listener, hooks: Sequence[AnyHook]) -> None:
    with _lock:
        was_needed = _are_hooks_needed()
        Process.listeners += (listener,)
        for text in _moved:
            listener.hook_has_moved(text)
        if not was_needed:
            _place_all(hooks)
    THREAD.listeners.set((*THREAD.listeners.get(), listener))


def detach(listener: Listener) -> None:
    THREAD.listeners.set(_without(THREAD.listeners.get(), listener))
    with _lock:
        Process.listeners = _without(Process.listeners, listener)
        _undo_if_unneeded()


def attach_skip(skip: Skip, hooks: Sequence[AnyHook]) -> None:
    with _lock:
        was_needed = _are_hooks_needed()
        Process.skips += (skip,)
        if not was_needed:
            _place_all(hooks)
    THREAD.skips.set((*THREAD.skips.get(), skip))


def detach_skip(skip: Skip) -> None:
    skip.has_ended = True
    THREAD.skips.set(_without(THREAD.skips.get(), skip))
    with _lock:
        Process.skips = _without(Process.skips, skip)
        _undo_if_unneeded()


@contextmanager
def intercepting(intercepts: Sequence[Intercept], hooks: Sequence[AnyHook]) -> Iterator[None]:
    """A call comes first to the Intercepts of the outermost block, and to a block's in order."""
    outer = THREAD.intercepts.get()
    with _lock:
        was_needed = _are_hooks_needed()
        Process.intercepting_blocks += 1
    try:
        if not was_needed:
            with _lock:
                _place_all(hooks)
        THREAD.intercepts.set((*outer, *intercepts))
        yield
    finally:
        THREAD.intercepts.set(outer)
        with _lock:
            Process.intercepting_blocks -= 1
            _undo_if_unneeded()


def _are_hooks_needed() -> bool:
    return bool(Process.listeners or Process.skips or Process.intercepting_blocks)


def _place_all(hooks: Sequence[AnyHook]) -> None:
    modules = list(dict.fromkeys(hook.module for hook in hooks))
    _patches.each_module(modules, partial(_hook_module, hooks=hooks))


def _undo_if_unneeded() -> None:
    if not _are_hooks_needed():
        _moved.clear()
        _patches.undo()


def report_moved_modules(listener: Listener, hooks: Sequence[AnyHook]) -> None:
    for hook in {hook.module: hook for hook in hooks}.values():
        if module_has_moved(hook):
            listener.hook_has_moved(f"the module {hook.module} is not there to be hooked")


def follow(
    callee: Any, begin: Begin, name: str, traits: tuple[str, ...] = (), role: FindRole | None = None
) -> None:
    """Hooks a function that was found at run time, such as a user's pass."""
    _redirect(callee, Hook("", name, begin, traits, role=role), None, {})


def follow_method(cls: type, name: str, begin: Begin, role: FindRole | None = None) -> None:
    """Hooks the method through which an object that was found at run time is called."""
    _redirect_method(cls, name, Hook("", name, begin, whole_object=True, role=role), {})


@untraced
def _without(blocks: tuple[T, ...], block: T) -> tuple[T, ...]:
    return tuple(other for other in blocks if other is not block)


def _hook_module(module: ModuleType, hooks: Sequence[AnyHook]) -> None:
    with _lock:
        for hook in hooks:
            if hook.module == module.__name__ and _are_hooks_needed():
                try:
                    _place(hook, module)
                except HookMovedError as error:
                    _report_moved(str(error))
                except Exception:  # noqa: BLE001 - it must not break the user's import
                    _report_moved(not_there(hook))


def _report_moved(text: str) -> None:
    _moved[text] = None
    for listener in Process.listeners:
        listener.hook_has_moved(text)


def _place(hook: AnyHook, module: ModuleType) -> None:
    function, cls, parameters = resolve(hook, module)
    name = hook.path.rpartition(".")[2]
    if isinstance(hook, NodeHook):
        if not hook.hot or cls is None:
            _patches.redirect(function, hook.wrap)
        elif not _patches.replace(cls, name, hook.wrap):
            raise HookMovedError(
                f"{hook.module}.{hook.path} has other parameters now, so it is not hooked"
            )
    elif cls is None:
        _redirect(function, hook, None, parameters)
    else:
        _patches.each_subclass(cls, lambda sub: _redirect_method(sub, name, hook, parameters))


def _redirect_method(cls: type, name: str, hook: Hook, parameters: Mapping[str, Parameter]) -> None:
    # The class that defines it may be a mixin from outside the family.
    definer = definer_of(cls, name)
    if definer is not None:
        _redirect(vars(definer)[name], hook, definer, parameters)


def _redirect(
    callee: Any, hook: Hook, definer: type | None, parameters: Mapping[str, Parameter]
) -> None:
    def wrap(original: Function) -> Function:
        name = hook.name or hook.path
        path = import_path(original)
        is_method = False
        if definer is not None and hook.of_class:
            name = definer.__name__
            path = import_path(definer)
        elif definer is not None:
            name = name.rpartition(".")[2]
            is_method = True
        function = HookedFunction(hook, name, path, is_method, parameters, original)
        return _recorded(original, function)

    with _lock:
        if _are_hooks_needed():
            _patches.redirect(function_of(callee), wrap)


def _recorded(original: Function, function: HookedFunction) -> Function:
    """The function to call in place of `original`."""

    @hidden
    def hooked(*args: Any, **kwargs: Any) -> Any:
        intercepts = THREAD.intercepts.get()
        for intercept in intercepts:
            if (intercept.module, intercept.path) == (function.hook.module, function.hook.path):
                THREAD.intercepts.set(_without(intercepts, intercept))
                try:
                    return intercept.around(hooked, *args, **kwargs)
                finally:
                    THREAD.intercepts.set(intercepts)
        if not THREAD.listeners.get():
            if not THREAD.is_suspended:
                for listener in Process.listeners:
                    listener.ran_elsewhere()
            if not THREAD.skips.get():
                return original(*args, **kwargs)
        call = HookedCall(function, args, kwargs)
        with Listening(call) as listening:
            if call.is_skipped:
                listening.result = listening.stand_in()
            else:
                listening.result = original(*args, **kwargs)
        return listening.result

    compiles_backward = function.hook.compiles_backward
    if compiles_backward is None:
        return hooked

    @hidden
    def hooked_in_backward(*args: Any, **kwargs: Any) -> Any:
        if not compiles_backward(*args):
            return original(*args, **kwargs)
        with in_autograd_thread():
            return hooked(*args, **kwargs)

    return hooked_in_backward
