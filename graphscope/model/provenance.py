"""Where in the user's model a node came from, read from its plain meta."""

import re
import sys
from functools import lru_cache

from graphscope.model.node import Source
from graphscope.model.values import Plain

_INDEXED = re.compile(r"\[['\"]?([^\]'\"]*)['\"]?\]")
_ROOT = re.compile(r"^\['(self|fn|mod)'\]|^\['args'\]\[0\](?=\.)")
"""What Dynamo calls the module that it was given."""
_REGISTER = re.compile(r"\._(modules|parameters|buffers)\b")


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


_FRAME = re.compile(r'File "(.*)", line (\d+), in .*(?:\n +(?!File ")(\S.*))?')
_HOOK_FILE = "<graphscope hook"
"""Some passes add their caller's frame to a node's stack trace, and that caller may be a hook."""
_NOT_THE_MODEL = re.compile(r"-packages[/\\]torch[/\\]|[/\\]torch[/\\]nn[/\\]|^<eval_with_key>")


@lru_cache(maxsize=4096)
def source_in(stack_trace: str) -> Source | None:
    """The innermost frame outside torch; for a model of torch's own modules, the innermost."""
    frames = [
        Source(sys.intern(file), int(line), code.strip())
        for file, line, code in _FRAME.findall(stack_trace)
        if not file.startswith(_HOOK_FILE)
    ]
    for frame in reversed(frames):
        if not _NOT_THE_MODEL.search(frame.file):
            return frame
    return frames[-1] if frames else None
