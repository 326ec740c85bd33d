"""Gives a recorded call room on Python's stack, so that the hooks' frames do not slow it.

CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever the depth of calls crosses
a border. A few more frames can put a border inside a tracer's innermost loop. A frame that is too
large for one gets a chunk of its own, and the frames of all calls below it fit in what is left.
"""

from collections.abc import Mapping
from typing import Any

from graphscope.capture.hooks.listeners import THREAD
from graphscope.capture.hooks.patching import Function

_SLOTS = 1 << 15
"""256 KB, in a chunk of twice that. Only pages that are used take memory."""


def _hooked(function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    try:
        THREAD.roomy = True
        return function(*args, **kwargs)
    finally:
        THREAD.roomy = False


_hooked.__code__ = _hooked.__code__.replace(co_stacksize=_SLOTS)
with_room = _hooked
"""Its frame has the name by which hooks are cut from tracebacks."""
