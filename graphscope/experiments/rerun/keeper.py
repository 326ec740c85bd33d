"""The instrument behind `keep=`: it copies what the named steps are given, and keeps the best."""

import contextvars
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import fx

from graphscope.analysis.rules.stale_val import STALE_VAL
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.analysis.timeline import Timeline
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.instrument import Call, Instrument, Live, Result
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import programs_held_by
from graphscope.experiments.copier import Copier
from graphscope.experiments.rerun.context import current_context
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.rerun.reaching import inputs_reaching, other_inputs
from graphscope.experiments.rerun.worth import Worth, worth_of
from graphscope.experiments.stored_weights import StoredWeights, view_like
from graphscope.model import Graph, Recording, traits
from graphscope.model.collector import collector_paused
from graphscope.verify.types.stale_types import TypeInstrument
from graphscope.verify.values.checked_step import CheckedStep
from graphscope.verify.values.state import CheckedMethod, State
from graphscope.verify.values.values import ValueInstrument

MOST_RUNS = 16
"""Of one name. A backend's pass runs once in each delegate, and there may be hundreds."""
_INHERITED = {
    traits.NARROWS_TYPES: traits.NARROWS_TYPES,
    traits.CHANGES_VALUES: traits.CHANGES_VALUES,
    traits.SWITCHES_TRAINING: traits.SWITCHES_TRAINING,
    traits.QUANTIZES: traits.QUANTIZES,
    traits.OBSERVES: traits.QUANTIZES,
    traits.CONVERTS: traits.QUANTIZES,
}
"""By a step's trait, the one that it gives the steps inside it."""


@dataclass(eq=False)
class _Run:
    step: CheckedStep
    before: Graph
    kept: KeptStep


class Keeper:
    """It comes after the `others` among the instruments, and takes their inputs and verdicts."""

    def __init__(
        self,
        wanted: Collection[str | int],
        others: Sequence[Instrument],
        weights: StoredWeights | None = None,
    ) -> None:
        """`wanted` are names of steps, and indexes."""
        self.steps: dict[int, KeptStep] = {}
        """By index, those that have ended."""
        self._wanted = wanted
        self._values = next(other for other in others if isinstance(other, ValueInstrument))
        self._types = next(other for other in others if isinstance(other, TypeInstrument))
        self._weights = weights or StoredWeights()
        self._at_start = contextvars.copy_context()
        self._running: dict[int, _Run] = {}
        self._worths: dict[str, dict[int, Worth]] = defaultdict(dict)
        """By name and index, of the runs that are kept and may have to make room."""

    def opened(self, call: Call, before: Live | None) -> None:
        if before is None or before.target is None or not self._wants(call):
            return
        context = current_context(self._at_start)
        step = self._values.running[-1]
        around = (trait for outer in self._values.running[:-1] for trait in outer.call.traits)
        inherited = (_INHERITED[trait] for trait in around if trait in _INHERITED)
        with isolated(), collector_paused():
            state = self._own_state(step.before)
            program = _program_of(call, before)
            given = PassCall(
                name=call.name,
                kind=call.kind,
                traits=tuple(dict.fromkeys((*call.traits, *inherited))),
                callee=call.callee,
                function=call.function,
                args=call.args,
                kwargs=call.kwargs,
                target=before.target,
                program=program,
                inputs=inputs_reaching(state, before.branch, lifted=program is not None),
                context=context,
                other_inputs=other_inputs(step.before, before.branch, lifted=program is not None),
            )
            kept = KeptStep(given.copy(Copier(self._weights.of)), state, None)
        self._running[call.index] = _Run(step, before.snapshot, kept)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        run = self._running.pop(call.index, None)
        if run is None:
            return
        left = None if raised else after
        failed = frozenset(() if left is None else self._failed_checks(call, left))
        with isolated():
            state = self._own_state(run.step.after)
        self.steps[call.index] = replace(run.kept, after=state, failed_checks=failed)
        if call.index not in self._wanted:
            self._worths[call.name][call.index] = worth_of(call, run.before, left, failed)
            self._make_room(self._worths[call.name])

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        for index, inputs in self._values.faults_on_other_calls.items():
            wrong = recording.steps[index]
            for step in Timeline(recording).around(index):
                if step.index in self.steps and step.program == wrong.program:
                    self.steps[step.index] = _on_call(inputs, self.steps[step.index])
        self._running.clear()
        del self._values, self._types, self._weights, self._at_start
        return []

    def _wants(self, call: Call) -> bool:
        if traits.GENERATES_KERNELS in call.traits:
            return False
        names = call.index, call.name, call.name.rpartition(".")[2]
        return any(name in self._wanted for name in names)

    def _failed_checks(self, call: Call, after: Live) -> Iterator[str]:
        if self._values.differs(call.index):
            yield VALUES_CHANGED.name
        if self._types.has_stale_types(after.snapshot):
            yield STALE_VAL.name

    def _make_room(self, worths: dict[int, Worth]) -> None:
        """Of the runs that are worth least, the latest goes."""
        if len(worths) > MOST_RUNS:
            index = min(reversed(worths), key=worths.__getitem__)
            del worths[index], self.steps[index]

    def _own_state(self, states: dict[str | None, State]) -> State | None:
        """One that no later pass can edit, and that keeps nothing else of the checks alive."""
        if len(states) != 1:
            return None
        (state,) = states.values()
        if isinstance(state.graph, RunnableGraph):
            for weight in state.graph.weight_copies:
                if weight.borrowed and not weight.overwritten():
                    stored = self._weights.of(weight.value.untyped_storage())
                    weight.own(view_like(weight.value, stored))
        method = CheckedMethod(state.inputs, slowest_op=state.method.slowest_op)
        return State(method, state.snapshot, state.graph)


def _program_of(call: Call, before: Live) -> Any:
    """The program that holds the weights of the step's graph."""
    live = live_graph_of(before.target)
    if live is None or before.branch:
        return None
    if live.program is not None:
        return live.program
    if isinstance(live.graph._codegen, fx.graph._PyTreeCodeGen):
        return None  # It came from `program.module()`, and has its weights as attributes.
    count = len(live.graph.find_nodes(op="placeholder"))
    for program in (*programs_held_by(call.args[0] if call.args else None), before.program):
        if program is not None and len(program.graph_signature.input_specs) == count:
            return program
    return None


def _on_call(inputs: Inputs | str, kept: KeptStep) -> KeptStep:
    """The step, or one inside it, was right on the example, and wrong on these inputs."""
    if kept.before is None or kept.after is None:
        return kept
    kept.before.method.inputs = kept.after.method.inputs = inputs
    flat = inputs_reaching(kept.before, (), lifted=kept.call.program is not None)
    if isinstance(flat, str) or isinstance(kept.call.inputs, str):
        return kept
    others = (
        call for call in (kept.call.inputs, *kept.call.other_inputs) if call.name != flat.name
    )
    return replace(kept, call=replace(kept.call, inputs=flat, other_inputs=tuple(others)))
