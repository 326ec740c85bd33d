"""Puts the hooks in place for the first recording, and removes them after the last."""

import threading
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from graphscope.capture.hooks.hook import Hook, Hooked, import_path
from graphscope.capture.hooks.listeners import THREAD, Listener, Listening, Process, on_behalf
from graphscope.capture.hooks.patching import Function, Patches, definer_of, hidden

ELSEWHERE = (
    "steps ran in another thread or asyncio task, and were not recorded: use gs.record() there"
)

_lock = threading.RLock()
_patches = Patches()
_missing: list[str] = []


def attach(listener: Listener, hooks: Sequence[Hook]) -> None:
    with _lock:
        Process.listeners += (listener,)
        for text in _missing:
            listener.gap(text)
        if len(Process.listeners) == 1:
            modules = list(dict.fromkeys(hook.module for hook in hooks))
            _patches.each_module(modules, lambda module: _hook_module(module, hooks))
    THREAD.listeners.set((*THREAD.listeners.get(), listener))


def detach(listener: Listener) -> None:
    THREAD.listeners.set(tuple(each for each in THREAD.listeners.get() if each is not listener))
    with _lock:
        Process.listeners = tuple(each for each in Process.listeners if each is not listener)
        if not Process.listeners:
            _missing.clear()
            try:
                _patches.undo()
            except BaseException:  # An interrupt must not leave half of the hooks behind.
                _patches.undo()
                raise


def follow(function: Any, hook: Hook, cls: type | None = None) -> bool:
    """Hooks one function, which may have been found at run time. `cls` defines it."""
    with _lock:
        return bool(Process.listeners) and _patches.redirect(
            getattr(function, "__func__", function),
            hook.nodes or (lambda original: _recorded(original, hook, cls)),
        )


def _hook_module(module: ModuleType, hooks: Sequence[Hook]) -> None:
    with _lock:
        for hook in hooks:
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
        return follow(getattr(module, name), hook)
    base = getattr(module, holder)
    if hook.nodes:
        return (
            _patches.replace(base, name, hook.nodes) if hook.hot else follow(vars(base)[name], hook)
        )

    def visit(cls: type) -> None:
        # The class that defines it may be a mixin from outside the family.
        if definer := definer_of(cls, name):
            follow(vars(definer)[name], hook, definer)

    _patches.each_subclass(base, visit)
    return definer_of(base, name) is not None


def _recorded(original: Function, hook: Hook, cls: type | None) -> Function:
    begin, traits = hook.begin, hook.traits
    assert begin is not None
    name = hook.path.rpartition(".")[2] if cls else hook.path
    name = cls.__name__ if cls and hook.of_class else name
    is_method, part = cls and not hook.of_class, None if hook.whole_object else name
    parameters = original.__code__.co_varnames[: original.__code__.co_argcount]

    @hidden
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if not THREAD.listeners.get():
            for listener in () if THREAD.suspended else Process.listeners:
                listener.gap(ELSEWHERE)
            return original(*args, **kwargs)
        owner = id(args[0] if is_method and args else original), part
        callee = import_path(cls if cls and hook.of_class else original)
        if is_method and args and hook.whole_object:
            callee = import_path(type(args[0]))
        hooked_call = Hooked(name, owner, args, kwargs, traits, parameters, callee)
        with Listening(begin, hooked_call) as call:
            call.result = original(*args, **kwargs)
        return call.result

    @hidden
    def in_backward(*args: Any, **kwargs: Any) -> Any:
        if hook.compiles_backward and hook.compiles_backward(*args):
            with on_behalf():
                return hooked(*args, **kwargs)
        return original(*args, **kwargs)

    return in_backward if hook.compiles_backward else hooked
