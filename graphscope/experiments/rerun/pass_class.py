"""Makes a pass of a class that `rerun` is given, set up as the recorded pass was."""

import inspect
from typing import Any

import torch
from torch import fx

from graphscope.experiments.holders import NEVER_EDITED, attributes
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.model import GraphscopeError

PROGRAM = "exported_program"
"""ExecuTorch's pass managers give a pass its program as the parameter or attribute of this name."""
_DEEPEST = 4


def pass_of_class(pass_class: type, call: PassCall) -> Any:
    new_pass = _constructed(pass_class, call)
    fields = attributes(new_pass) or {}
    for name, value in _settings(call).items():
        if name in fields:
            fields[name] = value
    return new_pass


def _constructed(pass_class: type, call: PassCall) -> Any:
    """Its arguments are the attributes of the recorded pass that have their names."""
    known = {name.lstrip("_"): value for name, value in (attributes(call.owner) or {}).items()}
    if call.program is not None:
        known[PROGRAM] = call.program
    parameters = inspect.signature(pass_class).parameters
    if issubclass(pass_class, fx.Transformer):
        known[next(iter(parameters))] = call.module
    arguments = {}
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in known:
            arguments[name] = known[name]
        elif parameter.default is parameter.empty:
            raise GraphscopeError(
                f"{pass_class.__name__} needs the argument {name!r}; give rerun() an instance"
            )
    return pass_class(**arguments)


def _settings(call: PassCall) -> dict[str, Any]:
    """The attributes that the recorded pass would not have if it were made in the same way.

    They came from an argument of another name, or from a call such as a quantizer's `set_global`.
    """
    recorded = attributes(call.owner)
    if not recorded:
        return {}
    try:
        plain = attributes(_constructed(type(call.owner), call)) or {}
    except GraphscopeError:
        return recorded
    return {
        name: value for name, value in recorded.items() if not _alike(value, plain.get(name), 0)
    }


def _alike(first: Any, second: Any, depth: int) -> bool:
    if first is second or depth == _DEEPEST:
        return True
    if type(first) is not type(second) or isinstance(first, NEVER_EDITED):
        return False
    if isinstance(first, str | bytes | int | float | set | frozenset):
        return bool(first == second)
    if isinstance(first, torch.Tensor):
        return first.shape == second.shape and torch.equal(first, second)
    if isinstance(first, dict):
        return _alike(list(first.items()), list(second.items()), depth)
    if isinstance(first, list | tuple):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(_alike(*pair, depth + 1) for pair in pairs)
    if inspect.isfunction(first):
        return first.__code__ is second.__code__
    if inspect.isroutine(first):
        return bool(first.__name__ == second.__name__)
    fields = attributes(first)
    return fields is not None and _alike(fields, attributes(second), depth)
