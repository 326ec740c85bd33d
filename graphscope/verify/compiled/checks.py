"""Follows a recording, and has each compiled frame and each joint graph checked."""

from collections import ChainMap
from typing import Any

from graphscope.capture.steps.instrument import Call, Live, Result
from graphscope.execute.isolation import isolated
from graphscope.model import Check, Recording
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, GENERATES_KERNELS, SPLITS, TRACES
from graphscope.verify.calls.given import Given
from graphscope.verify.compiled.final import KERNELS
from graphscope.verify.compiled.frame import FrameChecks
from graphscope.verify.compiled.tracing import TracingChecks

_NOT_CALLED = "they are checked only where torch.compile calls them from Python code"
_GRAVEST_FIRST = ("differs", "same", "not checked")
"""Inputs on which kernels could not be checked take nothing from those on which they were."""


class CompiledChecks:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._frames: dict[int, FrameChecks] = {}
        """By each step that is part of the frame."""
        self._examples: dict[int, dict[int, Any]] = {}
        """For each running step, the values that it or Dynamo has for placeholders."""
        self._tracing: TracingChecks | None = None
        self._generating_steps: set[int] = set()
        self._checks: list[Check] = []

    def opened(self, call: Call, before: Live | None) -> None:
        self._examples[call.index] = dict(call.examples)
        if COMPILES_FRAME in call.traits:
            self._frames[call.index] = FrameChecks(call, self._given)
        elif call.parent in self._frames:
            self._frames[call.index] = self._frames[call.parent]
        if CHANGES_IO not in call.traits:
            return
        if before is None and call.parent in self._examples:
            # Dynamo's step is over before the backend, which gets the same examples, begins.
            self._examples[call.parent] = dict(call.examples)
        elif before is not None and TRACES in call.traits:
            self._tracing = TracingChecks(before, ChainMap(*self._examples.values()))
        elif before is not None and SPLITS in call.traits and self._tracing is not None:
            self._tracing.splits(before)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        if self._examples.pop(call.index, None):
            self._tracing = None
        frame = self._frames.get(call.index)
        if raised:
            if frame is not None and frame.step == call.index:
                frame.let_go()
            return
        if GENERATES_KERNELS in call.traits:
            self._generating_steps.add(call.index)
        if self._tracing is not None and after is not None and CHANGES_IO in call.traits:
            with isolated():
                self._checks += self._tracing.closed(call, after, result)
        if frame is not None:
            with isolated():
                self._checks += frame.closed(call, after, result)
                # Of all the steps of a frame, only a backward graph's come after their parent.
                if call.index != frame.step and call.parent not in self._examples:
                    self._checks += frame.check_gradients(last_chance=False)

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        frames = dict.fromkeys(self._frames.values())
        self._frames.clear()
        self._examples.clear()
        self._tracing = None
        if not interrupted:
            with isolated():
                for frame in frames:
                    self._checks += frame.check_gradients(last_chance=True)
            for step in self._generating_steps:
                self._checks.append(Check(step, "final", "not checked", _NOT_CALLED, part=KERNELS))
            if ends := [check.step for check in self._checks if check.kind == "eager"]:
                self._checks += self._given.unused_check(min(ends))
        others = [check for check in self._checks if check.step not in self._generating_steps]
        return [*others, *self._one_for_each_generating_step()]

    def _one_for_each_generating_step(self) -> list[Check]:
        kept: dict[int, Check] = {}
        for check in sorted(self._checks, key=lambda check: _GRAVEST_FIRST.index(check.outcome)):
            if check.step in self._generating_steps:
                kept.setdefault(check.step, check)
        return list(kept.values())
