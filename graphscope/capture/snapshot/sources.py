"""Finds the model's line in a stack, with what only this process knows: its files and its cells."""

import ast
import linecache
import traceback
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache

from graphscope.model import Source
from graphscope.model.notebook import cell_or_file
from graphscope.model.provenance import HOOK_FILE, Call, hands_on, is_installed, models_call


def call_among(calls: Sequence[Call]) -> Call | None:
    return models_call(calls, _is_wrapper)


def source_among(calls: Sequence[Call]) -> Source | None:
    call = call_among(calls)
    return None if call is None else source_at(call)


def source_at(call: Call) -> Source:
    return Source(cell_or_file(call.file), call.line, call.code)


def calls_of(frames: Iterable[traceback.FrameSummary]) -> list[Call]:
    """Without the frames of hooks."""
    return [
        Call(frame.filename, frame.lineno or 0, frame.name, frame.line or "")
        for frame in frames
        if not frame.filename.startswith(HOOK_FILE)
    ]


def printed_stack(calls: Iterable[Call]) -> str:
    """As Python prints it, with a cell under the name that the notebook shows."""
    frames = [(cell_or_file(call.file), call.line, call.function, call.code) for call in calls]
    return "".join(traceback.format_list(frames))


def _is_wrapper(call: Call) -> bool:
    """Every line of a library's wrapper is one, such as the sum that an adapter adds to a layer."""
    if hands_on(call):
        return True
    return is_installed(call) and call.line in _lines_of_wrappers(call.file)


@lru_cache(maxsize=256)
def _lines_of_wrappers(file: str) -> frozenset[int]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has warned of this code when it was imported.
            module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
    lines: set[int] = set()
    for function in ast.walk(module):
        if not isinstance(function, ast.FunctionDef):
            continue
        if _hands_on_any_arguments(function) or _is_one_call(function):
            first = min((part.lineno for part in function.decorator_list), default=function.lineno)
            lines.update(range(first, (function.end_lineno or first) + 1))
    return frozenset(lines)


def _hands_on_any_arguments(function: ast.FunctionDef) -> bool:
    """Whether it takes `*args` and `**kwargs`, and calls something with both."""
    args, kwargs = function.args.vararg, function.args.kwarg
    if args is None or kwargs is None:
        return False
    for call in ast.walk(function):
        if isinstance(call, ast.Call):
            given = {ast.unparse(argument) for argument in (*call.args, *call.keywords)}
            if {f"*{args.arg}", f"**{kwargs.arg}"} <= given:
                return True
    return False


def _is_one_call(function: ast.FunctionDef) -> bool:
    """Whether all that it does is to return what another gives, as an activation's module does."""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    match body:
        case [ast.Return(value=ast.Call() as call)]:
            work = [part for part in ast.walk(call) if isinstance(part, ast.Call | ast.BinOp)]
            return work == [call]
    return False
