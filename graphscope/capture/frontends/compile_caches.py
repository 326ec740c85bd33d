"""Keeps what is compiled inside `gs.skip` apart from the rest: no cache's key tells of a skip."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import torch

from graphscope.capture.hooks.hook import NodeHook
from graphscope.capture.hooks.listeners import open_skips
from graphscope.capture.hooks.patching import Function, hidden
from graphscope.capture.hooks.skipping import Skip
from graphscope.capture.steps.untraced import untraced


def never_cacheable(original: Function) -> Function:
    """Inductor's cache on disk and AOTAutograd's both ask this, and then neither load nor save."""

    @hidden
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if open_skips():
            raise torch._inductor.codecache.BypassFxGraphCache("gs.skip leaves passes out")
        return original(*args, **kwargs)

    return hooked


@dataclass
class _SkippingBackend:
    """Dynamo reuses the code in its memory only for a backend that equals the one that made it."""

    backend: Any
    skips: tuple[Skip, ...]
    callback: Function = field(compare=False, repr=False)

    @hidden
    def __call__(self, frame: Any, *args: Any, **kwargs: Any) -> Any:
        self.skips[-1].compiled.add(frame.f_code)
        return self.callback(frame, *args, **kwargs)


@untraced
def _under_skips(callback: Any) -> Any:
    skips = open_skips()
    if not skips or not callable(callback) or isinstance(callback, _SkippingBackend):
        return callback
    return _SkippingBackend(torch._dynamo.eval_frame.innermost_backend(callback), skips, callback)


def own_backend(original: Function) -> Function:
    """Each call of a compiled function asks this what is to compile its frames."""

    @hidden
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return _under_skips(original(*args, **kwargs))

    return hooked


def forget(frames: Iterable[CodeType]) -> None:
    """Versions that can never be used again would still count towards the limit on recompiles."""
    for code in frames:
        with torch._dynamo.convert_frame.compile_lock:
            torch._C._dynamo.eval_frame.reset_code(code)


def hooks() -> list[NodeHook]:
    return [
        NodeHook("torch._inductor.codecache", "FxGraphCache._check_can_cache", never_cacheable),
        NodeHook("torch._dynamo.eval_frame", "_callback_from_stance", own_backend),
    ]
