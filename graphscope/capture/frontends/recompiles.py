"""Notes on a frame why no earlier version would do: the guard that failed, and its line."""

import linecache
import re
from dataclasses import dataclass, field
from typing import Any

from graphscope.capture.frontends.frames import Frame
from graphscope.capture.hooks.hook import Hook, HookedCall
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark
from graphscope.model.provenance import Call, calls_in
from graphscope.model.step import RECOMPILE
from graphscope.model.text import shortened

# Dynamo keeps a guard only as text: `0/1: CHECK  # CODE  # FILE:LINE in NAME (HINT: WORDS)`.
_COMPILE_ID = re.compile(r"^\S+: ")
_PLACE = re.compile(r"  # ([^#]+?):(\d+) in (\S+)")
_HINT = re.compile(r" \(HINT: (.*)\)$")


@dataclass(eq=False)
class _Recompile(Handler):
    frame: Frame
    guards_passed: dict[str, int] = field(default_factory=dict)
    """By what Dynamo says of each version, how far the call got among its guards."""

    def returned(self, result: list[str]) -> None:
        """The version that the call came nearest to is the one that it was meant for."""
        if not result:
            self.frame.add_remark(Remark(RECOMPILE, "Dynamo gave no reason", self.frame.source))
            return
        nearest = max(result, key=lambda failure: self.guards_passed.get(failure, 0))
        guard = _guard_in(nearest)
        check, _, _comment = _HINT.sub("", guard).partition("  # ")
        remark = Remark(
            RECOMPILE,
            shortened(check.strip()),
            self.frame.line_for(calls_in(nearest) or _place_of(guard)),
            detail=shortened("\n".join(map(_guard_in, result))),
            hints=tuple(map(shortened, _HINT.findall(guard))),
            dump=shortened("\n\n".join(result)),
        )
        self.frame.add_remark(remark)


def _guard_in(failure: str) -> str:
    guard, _, _stack = _COMPILE_ID.sub("", failure).partition("\n")
    return guard


def _place_of(guard: str) -> list[Call]:
    """A guard on a size has no stack, and its comment has only the end of the file's path.

    A range names a line for each bound. The lower is mostly Dynamo's own, against sizes below 2.
    """
    for ending, line, function in reversed(_PLACE.findall(guard)):
        for file in [file for file in linecache.cache if file.endswith(ending)]:
            code = linecache.getline(file, int(line)).strip()
            if code and code in guard:
                return [Call(file, int(line), function, code)]
    return []


def begin_recompile(tree: StepTree, call: HookedCall) -> Request | None:
    frame = tree.calls.around(Frame)
    if frame is None or call["skip_logging"]:
        return None
    return CallRequest(_Recompile(frame))


@dataclass(eq=False)
class _Version(Handler):
    """Dynamo asks one earlier version why it does not fit."""

    recompile: _Recompile
    guards_passed: int = 0

    def returned(self, result: str) -> None:
        self.recompile.guards_passed[result] = self.guards_passed


def begin_version(tree: StepTree, call: HookedCall) -> Request | None:
    recompile = tree.calls.around(_Recompile)
    return None if recompile is None else CallRequest(_Version(recompile))


@dataclass(eq=False)
class _Guards(Handler):
    version: _Version

    def returned(self, result: Any) -> None:
        self.version.guards_passed = result.num_guards_executed


def begin_guards(tree: StepTree, call: HookedCall) -> Request | None:
    version = tree.calls.around(_Version)
    return None if version is None else CallRequest(_Guards(version))


def hooks() -> list[Hook]:
    guards = "torch._dynamo.guards"
    return [
        Hook(
            guards,
            "get_and_maybe_log_recompilation_reasons",
            begin_recompile,
            reads=("skip_logging",),
        ),
        Hook(guards, "get_guard_fail_reason", begin_version),
        Hook(guards, "GuardManagerWrapper.check_verbose", begin_guards),
    ]
