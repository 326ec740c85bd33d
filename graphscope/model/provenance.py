"""Where in the user's model a node came from, read from its plain meta."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from graphscope.model.node import Source
from graphscope.model.values import Plain

_INDEXED = re.compile(r"\[['\"]?([^\]'\"]*)['\"]?\]")
_ROOT = re.compile(r"^\['(self|fn|mod|__import_\w+)'\]|^\['args'\]\[0\](?=\.)")
"""What Dynamo calls the module that it was given, or a Python module that it had to import."""
_REGISTER = re.compile(r"\.(_modules|_parameters|_buffers|__dict__)\b")


@lru_cache(maxsize=4096)
def modules_in(stack: Plain) -> tuple[str, ...]:
    """The modules of an `nn_module_stack`, outermost first, without the root."""
    if not isinstance(stack, dict):
        return ()
    paths = (entry[0] for entry in stack.values() if isinstance(entry, tuple) and entry)
    names = (name_in_model(path) for path in paths if isinstance(path, str))
    return tuple(dict.fromkeys(name for name in names if name))


def name_in_model(path: str) -> str:
    """Dynamo writes `L['self'].layers[0]` for `layers.0`, and export has a name for no module."""
    if path.startswith("_empty_nn_module_stack"):
        return ""
    if path.startswith(("L['", "G['")):
        path = _ROOT.sub("", path[1:])
        path = _INDEXED.sub(r".\1", path)
        path = _REGISTER.sub("", path).lstrip(".")
    return sys.intern(path)


class Call(NamedTuple):
    """One frame of a stack trace."""

    file: str
    line: int
    function: str
    code: str


HOOK_FILE = "<graphscope hook"
"""How the file's name begins in the frame of a hook."""
_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)(?:\n +(?!File ")(\S.*))?')
_TORCH = re.compile(r"-packages[/\\]torch[/\\]|[/\\]torch[/\\]nn[/\\]|^<eval_with_key>")
_INSTALLED = re.compile(r"(site|dist)-packages[/\\]")
_FORWARD = re.compile(r"forward|torch_dynamo_resume_in_forward_at_\d+")
_HANDS_ON = re.compile(r"[(,] *\*\w+, *\*\*\w+\)")


def calls_in(stack_trace: str) -> list[Call]:
    """Outermost first. A hook's frame, which a pass may note as its caller, is left out."""
    return [
        Call(sys.intern(file), int(line), function, code.strip())
        for file, line, function, code in _FRAME.findall(stack_trace)
        if not file.startswith(HOOK_FILE)
    ]


def is_installed(call: Call) -> bool:
    return _INSTALLED.search(call.file) is not None


def hands_on(call: Call) -> bool:
    """Whether the line gives `*args` and `**kwargs` to another function, as a wrapper does."""
    return _HANDS_ON.search(call.code) is not None


def models_call(calls: Sequence[Call], is_wrapper: Callable[[Call], bool]) -> Call | None:
    """The innermost call in the model's own code; if there is none, the next best.

    That code is the user's, and any installed file whose `forward` is running. An installed file
    without one only holds functions that the model uses. A wrapper is never the model.
    """
    outside_torch = [call for call in calls if not _TORCH.search(call.file)]
    unwrapped = [call for call in outside_torch if not is_wrapper(call)]
    model_files = {call.file for call in unwrapped if _FORWARD.fullmatch(call.function)}
    in_model = [call for call in unwrapped if call.file in model_files or not is_installed(call)]
    best = in_model or unwrapped or outside_torch or calls
    return best[-1] if best else None


@lru_cache(maxsize=4096)
def source_in(stack_trace: str) -> Source | None:
    """The model's line, as far as the text alone tells it."""
    call = models_call(calls_in(stack_trace), hands_on)
    return None if call is None else Source(call.file, call.line, call.code)
