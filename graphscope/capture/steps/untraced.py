"""Keeps Dynamo from compiling graphscope, whose hooks may run inside a compiled function."""

from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])
_eval_frame: Any = torch._C._dynamo.eval_frame


def skip(code: CodeType, *, callees: bool) -> None:
    """Has Dynamo pass over this code and, with `callees`, over all that it calls."""
    actions = _eval_frame._FrameAction
    for_callees = actions.SKIP if callees else actions.DEFAULT
    strategy = _eval_frame._FrameExecStrategy(actions.SKIP, for_callees)
    _eval_frame.set_code_exec_strategy(code, strategy)


def untraced(function: F) -> F:
    """For each function that a hook calls. It covers all that the function calls in turn."""
    skip(function.__code__, callees=True)
    return function
