"""Puts another pass in the place of a kept one, and calls it as that was called."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase

from graphscope.capture.frontends.passes import name_of, pass_behind
from graphscope.capture.hooks.hook import import_path
from graphscope.experiments.holders import attributes
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.rerun.pass_class import PROGRAM, pass_of_class
from graphscope.model import GraphscopeError

_PLAIN_CALLS = ("__call__", "forward")


def with_new_pass(call: PassCall, new_pass: Any) -> PassCall:
    """`call` is a fresh copy, which `new_pass` is about to work on."""
    if isinstance(new_pass, type):
        new_pass = pass_of_class(new_pass, call)
    elif isinstance(new_pass, fx.Transformer):
        new_pass = _on_the_copy(new_pass, call)
    else:
        new_pass = _with_program(new_pass, call.program)
    args = call.args if call.owner is None else call.args[1:]
    method = "" if call.owner is None else call.require_function().__name__
    name = name_of(new_pass)
    if isinstance(new_pass, fx.Transformer):
        call = replace(call, function=type(new_pass).transform, args=(new_pass,), kwargs={})
    elif method not in _PLAIN_CALLS and hasattr(type(new_pass), method):
        call = replace(call, function=getattr(type(new_pass), method), args=(new_pass, *args))
        if call.name.endswith(f".{method}"):
            name = f"{name}.{method}"
    elif callable(new_pass):
        call = _as_plain_call(replace(call, args=args), new_pass)
    else:
        raise GraphscopeError(
            f"rerun() takes a pass, its class or a function, not a {type(new_pass).__name__}"
        )
    return replace(call, name=name, callee=import_path(pass_behind(new_pass)))


def _as_plain_call(call: PassCall, new_pass: Callable[..., Any]) -> PassCall:
    """It gets the arguments of the kept pass if it takes them, and else the graph alone."""
    args, kwargs = call.args, call.kwargs
    if isinstance(new_pass, PassBase):
        args, kwargs = (call.module,), {}
    elif not args or not _takes(new_pass, call):
        args, kwargs = (call.target,), {}
    if inspect.isroutine(new_pass) or isinstance(new_pass, functools.partial):
        return replace(call, function=new_pass, args=args, kwargs=kwargs)
    return replace(call, function=type(new_pass).__call__, args=(new_pass, *args), kwargs=kwargs)


def _takes(new_pass: Callable[..., Any], call: PassCall) -> bool:
    try:
        inspect.signature(new_pass).bind(*call.args, **call.kwargs)
    except (TypeError, ValueError):
        return False
    return True


def _with_program(new_pass: Any, program: ExportedProgram | None) -> Any:
    """A pass reads and adds weights through the program that it holds. That must be the copy."""
    if program is None:
        return new_pass

    def pointed(value: Any) -> Any:
        return program if isinstance(value, ExportedProgram) else value

    if isinstance(new_pass, functools.partial):
        keywords = {name: pointed(value) for name, value in new_pass.keywords.items()}
        return functools.partial(new_pass.func, *map(pointed, new_pass.args), **keywords)
    names = [
        name
        for name, value in (attributes(new_pass) or {}).items()
        if isinstance(value, ExportedProgram) or (name.lstrip("_") == PROGRAM and value is None)
    ]
    if not names:
        return new_pass
    twin = copy.copy(new_pass)
    vars(twin).update(dict.fromkeys(names, program))
    return twin


def _on_the_copy(transformer: fx.Transformer, call: PassCall) -> fx.Transformer:
    twin = copy.copy(transformer)
    fx.Transformer.__init__(twin, call.module)
    return twin
