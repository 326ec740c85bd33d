"""Keeps Dynamo from compiling graphscope, whose hooks may run inside a compiled function."""

from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])
_frames: Any = torch._C._dynamo.eval_frame


def skip(code: CodeType, *, callees: bool) -> CodeType:
    if hasattr(_frames, "set_code_exec_strategy"):  # Since torch 2.7.
        own = _frames._FrameAction.SKIP
        inner = own if callees else _frames._FrameAction.DEFAULT
        _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(own, inner))
    return code


def untraced(function: F) -> F:
    """For each function that a hook calls. It covers all that the function calls in turn."""
    skip(function.__code__, callees=True)
    return function
