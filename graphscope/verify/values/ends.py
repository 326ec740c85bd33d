"""Follows each method from the eager model to the finished program, by its outermost steps."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.inputs import Batches, Inputs
from graphscope.execute.parameters import Parameters
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Check
from graphscope.model.traits import COMPILES_FRAME, CONVERTS, EMITS, EXPORTS, OBSERVES
from graphscope.verify.calls.calls import named
from graphscope.verify.calls.given import Given
from graphscope.verify.sides import Side
from graphscope.verify.start import Start, start_of
from graphscope.verify.values.calibration import Calibrations
from graphscope.verify.values.checked_step import CheckedStep
from graphscope.verify.values.other_calls import Judged, faults_on_other_calls
from graphscope.verify.values.references import References
from graphscope.verify.values.state import CheckedMethod, State
from graphscope.verify.values.undone import UndoneFaults
from graphscope.verify.values.waiting import OwedCheck

_NOT_EAGER = "the graph is not compared with the eager model"


class Ends:
    def __init__(self, given: Given) -> None:
        self.wrong_calls: dict[int, Inputs | str] = {}
        """For each step that is right on the example, the call on which it is wrong."""
        self._given = given
        self._references = References(given)
        self._calibrations = Calibrations()
        self._undone = UndoneFaults()
        self._judged: list[Judged] = []
        """Inside the outermost step that is running."""
        self._added: list[Check] = []
        self._replaced: dict[tuple[int, str | None], Check] = {}
        """By step and method, what takes the place of the check on the example."""
        self._screened: dict[tuple[int, str | None], str] = {}
        """Likewise, the calls on which an outermost step came out the same."""
        self._first_step: int | None = None
        """The first that chose calls for a method."""

    def opened(self, call: Call) -> None:
        if call.parent is None:
            self._calibrations.pause()
        if CONVERTS in call.traits and (module := _module(call)) is not None:
            self._calibrations.forget(module)

    def closed(self, call: Call) -> None:
        if call.parent is None:
            self._judged.clear()
            self._calibrations.resume()

    def given(self, call: Call, side: Side, state: State) -> None:
        if _is_link(call, state) and side.live is not None:
            self._references.given(call, state, side.live)
            self._note_first(call, state.method)

    def made(self, step: CheckedStep, side: Side, state: State, result: Any) -> None:
        """A step has left `state`, and has not been judged yet."""
        call, method = step.call, state.method
        if OBSERVES in call.traits and isinstance(result, nn.Module):
            method.calibration, method.uncalibrated = (), method.reference
            parameters = None if side.live is None else state.parameters(side.live)
            self._calibrations.watch(result, partial(_keep_batch, method, parameters))
        if not _is_link(call, state) or side.live is None:
            return
        model = _module(call)
        if step.was_given_a_graph:
            if EXPORTS in call.traits:
                self._references.exported_again(state, side.live)
        elif EXPORTS in call.traits and model is not None and side.live.program is not None:
            self._added.append(self._references.exported(call, state, side.live, model))
        else:
            self._added.append(Check(call.index, "eager", "not checked", _NOT_EAGER))
        self._note_first(call, method)

    def batches(self, method: CheckedMethod) -> Batches | str:
        """Those to measure a method's accuracy on, or why there are none."""
        if method.reference is not None:
            return method.reference.calls.for_accuracy()
        if method.uncalibrated is not None:
            return method.uncalibrated.calls.with_calibration(method.calibration).for_accuracy()
        if isinstance(method.inputs, str):
            return method.inputs
        return Batches((method.inputs,), method.inputs.name)

    def before_calibration(self, method: CheckedMethod) -> Start:
        graph = None if method.uncalibrated is None else method.uncalibrated.last
        return start_of(graph) if isinstance(graph, RunnableGraph) else {}

    def quantized(self, method: CheckedMethod, side: Side, floats: RunnableGraph | None) -> None:
        if floats is not None and side.live is not None:
            self._references.quantized(method, side.live, floats)

    def judged(self, owed: OwedCheck, check: Check) -> None:
        """`check` is on the example, and has the outcome of any inner step that explains it."""
        method = owed.new.method
        if check.outcome == "differs" and not check.secondary:
            self._undone.note(check, owed.old, owed.new)
        if _is_link(owed.step.call, owed.new) or method.other_calls or method.boundary:
            self._judged.append(Judged(owed, check))

    def left(self, call: Call, states: list[tuple[Side, State]], after: Live) -> None:
        """All checks of a step have been made. Now for the other calls, and the way so far."""
        if call.parent is not None and EMITS not in call.traits:
            return
        judged, self._judged = self._judged, []
        faults = {}
        for fault in faults_on_other_calls(judged):
            wrong = fault.owed.placed(fault.check)
            faults[fault.new.method] = self._replaced[wrong.step, wrong.method] = wrong
            self.wrong_calls[wrong.step] = fault.old.inputs
            self._undone.note(wrong, fault.old, fault.new)
        links = {each.owed.new.method: each for each in judged if each.check.step == call.index}
        for side, state in states:
            if _is_link(call, state) and side.live is not None:
                link = links.get(state.method)
                check = None if link is None else self._settled(link, faults.get(state.method))
                self._go_on(call, side, state, link, check, after)

    def stop_watching(self) -> None:
        self._calibrations.pause()

    def finish(self, checks: list[Check]) -> list[Check]:
        """The checks on the example, as the other calls have changed and added to them."""
        self._references.clear()
        self._judged.clear()
        settled = []
        for check in checks:
            key = check.step, check.method
            if check.outcome == "same" and key in self._screened:
                check = replace(check, inputs=self._screened[key])
            settled.append(self._replaced.get(key, check))
        return [*self._undone.settled(settled), *self._added, *self._unused()]

    def _settled(self, link: Judged, fault: Check | None) -> Check:
        """An outermost step's check, now that the other calls have been made."""
        check, reference = link.check, link.owed.new.method.reference
        key = check.step, check.method
        if fault is not None:
            seen = replace(fault, step=check.step, nodes=(), node_detail="", secondary=True)
            return self._replaced.setdefault(key, seen)
        if reference is not None:
            self._screened[key] = named(reference.calls.all)
        return check

    def _go_on(
        self,
        call: Call,
        side: Side,
        state: State,
        link: Judged | None,
        check: Check | None,
        after: Live,
    ) -> None:
        assert side.live is not None
        # Training and running a model are edits that no hook sees. The next step begins anew.
        if call.kind == "unattributed" and (check is None or check.outcome != "differs"):
            return
        traits = frozenset() if link is None else link.owed.traits
        span = self._references.left(state, side.live, check, after.lineage, traits)
        if span is not None and link is not None:
            self._added.append(link.owed.placed(span))

    def _note_first(self, call: Call, method: CheckedMethod) -> None:
        if self._first_step is None and method.reference is not None:
            self._first_step = call.index

    def _unused(self) -> list[Check]:
        return [] if self._first_step is None else self._given.unused_check(self._first_step)


def _is_link(call: Call, state: State) -> bool:
    """Whether a step is one of those that the way is followed by. Compiled code has its own."""
    if COMPILES_FRAME in call.traits or state.method.examples is not None:
        return False
    return call.parent is None or EMITS in call.traits


def _module(call: Call) -> nn.Module | None:
    values = (*call.args, *call.kwargs.values())
    return next((value for value in values if isinstance(value, nn.Module)), None)


def _keep_batch(method: CheckedMethod, parameters: Parameters | None, batch: Inputs) -> None:
    method.calibration += (batch,)
    if isinstance(method.inputs, str) and parameters is not None:
        method.inputs = parameters.bound(batch) or batch
