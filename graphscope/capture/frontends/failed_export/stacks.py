"""Finds the model's own frames, whether Python runs them or Dynamo reads them."""

import linecache
import os
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from types import FrameType
from typing import Any, TypeAlias

import torch

from graphscope.capture.snapshot.sources import call_among, printed_stack, source_at
from graphscope.model import Source
from graphscope.model.provenance import HOOK_FILE, Call, calls_in, is_installed

Stack: TypeAlias = list[Call]
"""Outermost first. The code of each line is looked up only when it is wanted."""

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules")
_EXPORT = os.path.join(_TORCH, "export", "__init__.py")
_GRAPHSCOPE = __file__.rpartition(os.path.join("capture", "frontends"))[0]
_NEVER_THE_MODEL = (_TORCH, _GRAPHSCOPE, HOOK_FILE, "<eval_with_key>", "<frozen")
_STAND_IN = "<string>", "<lambda>"
"""`make_fx` writes such a function to call the model through."""
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def frames_in_export(frame: FrameType | None) -> Iterator[FrameType]:
    """From that frame outwards, as far as the call of `export`."""
    while frame is not None and frame.f_code.co_filename != _EXPORT:
        yield frame
        frame = frame.f_back


def python_stack(frames: Iterable[tuple[FrameType, int | None]]) -> Stack:
    """Of frames and their lines, outermost first. With no line, the frame is still running."""
    stack: Stack = []
    for frame, line in frames:
        code = frame.f_code
        file, function = code.co_filename, code.co_name
        is_layer = function == "forward" and file.startswith(_LAYERS)
        if (file, function) == _STAND_IN:
            continue
        if is_layer or not file.startswith(_NEVER_THE_MODEL):
            stack.append(Call(file, line or frame.f_lineno, function, ""))
        elif function == "run_node":  # A graph is traced again, and its node has the model's line.
            stack += stack_of_node(frame.f_locals.get("n"))
    return stack


def running_stack(innermost: FrameType) -> Stack:
    frames = list(frames_in_export(innermost))
    return python_stack((frame, None) for frame in reversed(frames))


def innermost_calls(frame: FrameType | None) -> Stack:
    """From the model's innermost `forward` on. This runs for every node, so it looks no further."""
    stack: Stack = []
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_NEVER_THE_MODEL):
            stack.insert(0, Call(code.co_filename, frame.f_lineno, code.co_name, ""))
            if code.co_name == "forward":
                return stack
        elif code.co_name == "run_node" or code.co_filename == _EXPORT:
            break
        frame = frame.f_back
    return []


def dynamo_stack(summaries: Iterable[Any]) -> Stack:
    return [Call(frame.filename, frame.lineno or 0, frame.name, "") for frame in summaries]


def stack_of_node(node: Any, innermost: Sequence[Call] = ()) -> Stack:
    """`innermost` begins with a `forward` that its stack trace has too, and adds to that."""
    stack_trace = node.meta.get("stack_trace") if isinstance(node, torch.fx.Node) else None
    stack = calls_in(stack_trace) if isinstance(stack_trace, str) else []
    if len(innermost) < 2:
        return stack
    shared = innermost[0]
    outer = takewhile(lambda call: (call.file, call.line) != (shared.file, shared.line), stack)
    return [*outer, *innermost]


def with_code(stack: Stack) -> Stack:
    return [
        call._replace(code=call.code or linecache.getline(call.file, call.line).strip())
        for call in stack
        if _may_be_the_models(call)
    ]


def _may_be_the_models(call: Call) -> bool:
    if call.file.startswith(_TORCH):
        return call.file.startswith(_LAYERS)
    return is_installed(call) or not call.file.startswith(_STANDARD_LIBRARY)


def printed(stack: Stack) -> str:
    return printed_stack(with_code(stack))


def line_in(stack: Stack) -> Source | None:
    call = call_in(stack)
    return None if call is None else source_at(call)


def call_in(stack: Stack) -> Call | None:
    """None if the model was not running, and the frames are those of a library that torch uses."""
    calls = with_code(stack)
    if any(call.function == "forward" or _is_users(call) for call in calls):
        return call_among(calls)
    return None


def _is_users(call: Call) -> bool:
    return not is_installed(call) and not call.file.startswith(_NEVER_THE_MODEL)
