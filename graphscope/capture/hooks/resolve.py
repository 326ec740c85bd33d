"""Finds the function that a hook names, or says how it has moved."""

import inspect
import os
import sys
from types import FunctionType, ModuleType
from typing import NamedTuple

from graphscope.capture.hooks.hook import AnyHook, Hook, Parameter
from graphscope.capture.hooks.patching import can_redirect, definer_of, function_of

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class HookMovedError(Exception):
    """Its message is the trace's gap."""


class Resolved(NamedTuple):
    function: FunctionType
    cls: type | None
    """For a method, the class that the hook names."""
    parameters: dict[str, Parameter]


def resolve(hook: AnyHook, module: ModuleType) -> Resolved:
    class_name, _, name = hook.path.rpartition(".")
    cls = None
    if class_name:
        cls = getattr(module, class_name, None)
        definer = definer_of(cls, name) if isinstance(cls, type) else None
        function = None if definer is None else function_of(vars(definer)[name])
    else:
        function = getattr(module, name, None)
    if not can_redirect(function):
        raise HookMovedError(not_there(hook))
    return Resolved(function, cls, _parameters(hook, function))


def not_there(hook: AnyHook) -> str:
    return f"{hook.module}.{hook.path} is not there to be hooked"


def _parameters(hook: AnyHook, function: FunctionType) -> dict[str, Parameter]:
    if not hook.reads:
        return {}
    declared = inspect.signature(function).parameters
    parameters = {}
    for name in hook.reads:
        if name not in declared:
            raise HookMovedError(
                f"{hook.module}.{hook.path} has no parameter named {name}, so it is not hooked"
            )
        position = list(declared).index(name) if declared[name].kind in _POSITIONAL else None
        parameters[name] = Parameter(position, declared[name].default)
    return parameters


def module_has_moved(hook: AnyHook) -> bool:
    """A module that has moved is never imported, so no hook on it would ever be tried."""
    if isinstance(hook, Hook) and hook.optional_package and _is_absent(hook.optional_package):
        return False
    return _is_absent(hook.module)


def _is_absent(module: str) -> bool:
    """Whether an imported package lacks the module. It looks at files, and imports nothing."""
    names = module.split(".")
    for depth in range(len(names), 0, -1):
        package = sys.modules.get(".".join(names[:depth]))
        if package is None:
            continue
        if depth == len(names):
            return False
        folders = vars(package).get("__path__", ())
        paths = [os.path.join(folder, *names[depth:]) for folder in folders]
        return not any(os.path.isfile(f"{path}.py") or os.path.isdir(path) for path in paths)
    return False
