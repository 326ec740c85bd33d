"""Follows a recording, and compares each graph's results before and after every changing step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphscope.capture.steps.instrument import Call, Live, Result
from graphscope.execute.copies import Copies
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.weights import programs_held_by
from graphscope.model import Check, Recording
from graphscope.model.traits import CHANGES_IO, EMITS, SPLITS, TRACES
from graphscope.verify.accuracy.accuracy import Accuracies, Copied
from graphscope.verify.calls.given import Given
from graphscope.verify.runtime.checks import RuntimeChecks
from graphscope.verify.runtime.in_pytorch import FinishedMethod
from graphscope.verify.sides import Side, sides_of
from graphscope.verify.values import examples
from graphscope.verify.values.checked_step import CheckedStep
from graphscope.verify.values.ends import Ends
from graphscope.verify.values.results import CheckResults
from graphscope.verify.values.state import CheckedMethod, LastSound, State, as_trained
from graphscope.verify.values.states import States
from graphscope.verify.values.verdict import judge
from graphscope.verify.values.waiting import OwedCheck, WaitingChecks, lets_checks_wait

_UNUSED = "the inputs given as verify= fit no graph; the example inputs were used instead"
_OTHER_IO = "its graph has other inputs or outputs by design"


class ValueInstrument:
    def __init__(
        self, given: Given, runtime: RuntimeChecks, first_inputs: Inputs | str | None = None
    ) -> None:
        """`runtime` is handed each finished program, and is an instrument of its own."""
        copies = Copies()
        self._steps: list[CheckedStep] = []
        self._states = States(given.inputs, copies, self._steps)
        self._waiting = WaitingChecks()
        self._results = CheckResults()
        self._runtime = runtime
        self._accuracies = Accuracies(copies)
        self._ends = Ends(given)
        if first_inputs is not None:
            self._states.methods.begin_with(CheckedMethod(first_inputs))

    @property
    def running(self) -> Sequence[CheckedStep]:
        """The innermost last."""
        return self._steps

    @property
    def faults_on_other_calls(self) -> Mapping[int, Inputs | str]:
        """For each step that is right on the example, the call on which it is wrong."""
        return self._ends.wrong_calls

    def differs(self, index: int) -> bool:
        """Whether the step that has just ended, or one inside it, changed the results."""
        self._make_waiting_checks()
        return self._results.differs_from(index)

    def opened(self, call: Call, before: Live | None) -> None:
        owner = call.args[0] if call.args else None
        step = CheckedStep(call, list(programs_held_by(owner)), before is not None)
        self._steps.append(step)
        self._ends.opened(call)
        self._accuracies.opened(call)
        self._make_due_checks(call)
        if before is None:
            return
        with isolated():
            for side in sides_of(before):
                if (state := self._states.before(call, side, before)) is not None:
                    step.before[side.name] = state
                    self._ends.given(call, side, state)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        step = next((step for step in self._steps if step.call.index == call.index), None)
        if step is None:
            return
        try:
            # What was raised may be Ctrl-C, which must not wait for any check.
            if not raised:
                self._make_due_checks(call)
            if after is not None and not raised:
                with isolated():
                    self._check_step(step, after, result)
        finally:
            self._steps.remove(step)
            self._ends.closed(call)
            with isolated():
                self._accuracies.closed(call, raised)
            if call.kind == "preprocess":
                self._states.methods.forget(call.program)

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        self._ends.stop_watching()
        if interrupted:
            self._waiting.clear()
        else:
            self._make_waiting_checks()
        self._states.clear()
        checks = self._results.checks()
        made = [check for check in checks if check.outcome != "not checked"]
        checks = self._ends.finish(checks)
        if made and self._states.given_unused:
            checks.append(Check(made[0].step, "values", "not checked", _UNUSED))
        return [*sorted(checks, key=lambda check: check.step), *self._accuracies.results]

    def _check_step(self, step: CheckedStep, after: Live, result: Any) -> None:
        call, sides = step.call, sides_of(after)
        outer = self._steps[-2] if len(self._steps) > 1 else None
        if CHANGES_IO in call.traits:
            self._follow_io(step, after)
        traits = frozenset(trait for running in self._steps for trait in running.call.traits)
        made: list[tuple[Side, State]] = []
        left = step.after
        for side in sides:
            new = self._states.after(call, side, after)
            if new is None:
                continue
            made.append((side, new))
            self._ends.made(step, side, new, result)
            if side.live is not None and len(sides) == 1 and not after.branch:
                batches = self._ends.batches(new.method)
                start = self._ends.before_calibration(new.method)
                copied = Copied(new.snapshot, new.graph)
                floats = self._accuracies.left(call, copied, batches, start)
                self._ends.quantized(new.method, side, floats)
            if (old := _state_before(step, side, len(sides))) is not None:
                left[side.name] = new
                name = side.name if after.snapshot.methods else None
                self._waiting.add(OwedCheck(step, outer, old, new, name, after.lineage, traits))
        self._make_due_checks(call)
        self._ends.left(call, made, after)
        if call.parent is None and call.kind == "stage":
            for state in step.before.values():
                state.method.last_sound = None
        if call.kind == "preprocess" and (compiled := getattr(result, "processed_bytes", None)):
            states = [*left.values(), *step.before.values()]
            self._runtime.add_compiled(call.index, compiled, [state.result for state in states])
        if EMITS in call.traits:
            methods = {
                str(name): FinishedMethod(state.result, state.method.reference)
                for name, state in left.items()
            }
            self._runtime.add_program(call.index, result, methods, bool(after.snapshot.methods))

    def _make_due_checks(self, call: Call) -> None:
        """Makes all checks that wait, unless they may also wait past `call`'s start or end."""
        if not (lets_checks_wait(call) and self._waiting.may_wait):
            self._make_waiting_checks()

    def _make_waiting_checks(self) -> None:
        with isolated():
            for owed in self._waiting.take():
                self._check_method(owed)

    def _check_method(self, owed: OwedCheck) -> None:
        call, old, new = owed.step.call, owed.old, owed.new
        if not owed.changed and not self._results.in_doubt(call.index, new.method):
            return
        if call.kind == "unattributed":
            old = as_trained(old, new)
        cause = self._results.explanation(call.index, new.method)
        check = judge(call.index, old, new, owed.lineage, cause is not None, traits=owed.traits)
        if check.outcome == "differs" and not check.refused and owed.step.leads_to(new):
            detail = f"{check.detail}, as the rounding of its steps adds up to"
            check = replace(check, outcome="same", detail=detail, nodes=(), node_detail="")
        if check.outcome == "same" and owed.outer and owed.outer.leads_to(old):
            owed.outer.reached[new.method] = new
        if isinstance(new.inputs, Inputs):
            check = replace(check, inputs=new.inputs.name)
        self._results.add(owed.placed(check), new.method)
        self._ends.judged(replace(owed, old=old), _as_kept(owed.placed(check), cause))
        if call.parent is None and call.kind == "pass":
            self._look_back(check, old, owed)

    def _look_back(self, check: Check, old: State, owed: OwedCheck) -> None:
        """Passes outside any stage are judged together: one may finish what another began."""
        method = owed.new.method
        sound = method.last_sound
        if sound is None:
            if check.outcome == "differs":
                method.last_sound = LastSound(check.step, old)
        elif check.outcome != "same":
            together = judge(
                check.step,
                sound.before,
                owed.new,
                owed.lineage,
                explained=False,
                traits=owed.traits,
            )
            if together.outcome == "same":
                self._results.make_secondary(sound.step, method)
                method.last_sound = None

    def _follow_io(self, step: CheckedStep, after: Live) -> None:
        """Gives the graphs that a step left their inputs. They may be beyond comparing."""
        call = step.call
        earlier = next(iter(step.before.values()), None)
        had_examples = earlier is not None and earlier.method.examples is not None
        if after.snapshot.methods:
            self._states.methods.split(call.program, after.snapshot.methods)
        for side in sides_of(after):
            method, _ = self._states.method(call, side)
            if call.examples or had_examples:
                self._states.find_examples(method, call, side, after, earlier)
        if earlier is not None and examples.comparable(earlier.snapshot, after.snapshot):
            return
        # The checks of compiled code answer for tracing to ATen, and for the split.
        is_answered = TRACES in call.traits or SPLITS in call.traits
        for running in reversed(self._steps):
            if running.before and running.call.program == call.program:
                if not is_answered:
                    check = Check(running.call.index, "values", "not checked", _OTHER_IO)
                    self._results.add(check, method=None)
                running.before = {}


def _state_before(step: CheckedStep, side: Side, method_count: int) -> State | None:
    """An only method may have been given its name by this very step."""
    if side.name not in step.before and method_count == len(step.before) == 1:
        return next(iter(step.before.values()))
    return step.before.get(side.name)


def _as_kept(check: Check, cause: Check | None) -> Check:
    """A step around the one that made a difference has that one's outcome."""
    if cause is None or check.outcome != "differs":
        return check
    if cause.outcome == "quantized" and not check.secondary:
        return check
    return replace(cause, step=check.step, secondary=True)
