"""Carries each method's Reference from one outermost step to the next."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from torch import fx, nn

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.instrument import Call
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import GIVEN, Inputs, example_inputs, fit
from graphscope.execute.parameters import Parameters
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Check, Lineage
from graphscope.verify.calls.calls import Calls
from graphscope.verify.calls.choice import (
    choose_calls,
    failing_batches,
    repeated_examples,
    results_on,
)
from graphscope.verify.calls.form import InputForm
from graphscope.verify.calls.given import Given
from graphscope.verify.eager.check import FirstEnd, check_export
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.rounding.closeness import differences, tolerance
from graphscope.verify.runtime.buffers import empty_buffers
from graphscope.verify.runtime.reference import EAGER_MODEL, Reference
from graphscope.verify.values.state import MOST_RESULT_BYTES, CheckedMethod, State
from graphscope.verify.values.verdict import judge


class References:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._left: WeakKeyDictionary[fx.Graph, Reference] = WeakKeyDictionary()
        """A program may be lowered twice, so each of the user's graphs has its own."""
        self._floats: WeakKeyDictionary[fx.Graph, RunnableGraph] = WeakKeyDictionary()
        """For a quantized graph that has no Reference, since it fails on its full buffers."""

    def exported(self, call: Call, state: State, live: LiveGraph, model: nn.Module) -> Check:
        """Begins with an export of the eager `model`, and gives the check of that first end."""
        state.method.reference = None
        try:
            first, calls = self._calls(state, live)
        except UnrunnableError as error:
            return Check(call.index, "eager", "not checked", error.reason, said=error.said)
        assert live.program is not None
        eager = EagerModel(model, live.program.call_spec.in_spec)
        end = check_export(call.index, eager, first, calls, self._given)
        if not end.results:
            end = replace(end, calls=self._without_failing(first, end.calls))
        name = EAGER_MODEL if end.results else "the exported graph"
        reference = _beginning(state, first, end.calls, name)
        differs = end.check.outcome == "differs"
        state.method.reference = replace(
            reference, eager=_worth_keeping(end, first.graph), differs=differs
        )
        self._given.note_used(end.calls.all)
        state.drop_large_result()
        return _with_shared_inputs(end, first, live)

    def exported_again(self, state: State, live: LiveGraph) -> None:
        """A graph module may be exported with another example, and with other ranges."""
        method, known = state.method, state.method.reference
        method.reference = None
        with suppress(UnrunnableError):
            first, calls = self._calls(state, live)
            calls = self._without_failing(first, calls)
            self._given.note_used(calls.all)
            if known is None or not fit(known.first, first.inputs):
                method.reference = _beginning(state, first, calls, "the exported graph")
                return
            # Only the eager model could say that the export is wrong for these.
            calls = replace(calls, ruled_out=known.calls.ruled_out)
            calls = calls.with_calibration(method.calibration)
            method.reference = replace(known, calls=calls, undone=None)

    def given(self, call: Call, state: State, live: LiveGraph) -> None:
        """Finds the Reference for the graph that an outermost step is given."""
        method = state.method
        own = self._left.get(live.graph)
        known, method.reference = own or method.reference, None
        if known is not None:
            if _takes(state, known.calls.example):
                method.inputs = known.calls.example
            if _goes_on_from(known, state):
                calls = known.calls.with_calibration(method.calibration)
                method.reference = replace(known, calls=calls)
                return
        with suppress(UnrunnableError):
            if own is not None and method.inputs is own.calls.example:
                first, calls = state.result(), replace(own.calls, ruled_out=())
            else:
                first, calls = self._calls(state, live)
                calls = replace(self._without_failing(first, calls), ruled_out=())
                self._given.note_used(calls.all)
            calls = calls.with_calibration(method.calibration)
            method.reference = _beginning(
                state, first, calls, f"the graph that {call.name} was given"
            )
            if own is not None:
                # To run a model fills its buffers, which are the program's too.
                method.reference = replace(
                    method.reference, floats=own.floats, began_empty=own.began_empty
                )
            if (floats := self._floats.pop(live.graph, None)) is not None:
                method.reference = replace(method.reference, floats=floats)

    def quantized(self, method: CheckedMethod, live: LiveGraph, floats: RunnableGraph) -> None:
        """A step has left `live`, which is `floats` quantized."""
        if method.reference is None:
            self._floats[live.graph] = floats
        else:
            method.reference = replace(method.reference, floats=floats)

    def left(
        self,
        state: State,
        live: LiveGraph,
        link: Check | None,
        lineage: Lineage,
        traits: frozenset[str],
    ) -> Check | None:
        """`link` is the check of the step that left `state`, unless it changed nothing.

        After steps that could not be compared, it gives the check of that whole span.
        """
        reference = state.method.reference
        if reference is None:
            return None
        span = None
        if link is not None and (reference.since is not None or not _was_compared(link)):
            since = link.step if reference.since is None else reference.since
            reference = replace(reference, since=since, traits=reference.traits | traits)
            reference = _with_outcome(reference, link)
            if since != link.step and not reference.differs:
                checked = State(state.method, reference.checked_snapshot, reference.checked)
                span = judge(link.step, checked, state, lineage, False, reference.traits)
                link = span = replace(span, since=since, inputs=reference.calls.example.name)
        if link is not None and _was_compared(link) and isinstance(state.graph, RunnableGraph):
            reference = replace(_with_outcome(reference, link), since=None, traits=frozenset())
            reference = replace(reference, checked=state.graph, checked_snapshot=state.snapshot)
        state.method.reference = self._left[live.graph] = replace(reference, last=state.graph)
        return span if span is not None and span.outcome == "differs" else None

    def clear(self) -> None:
        self._left.clear()
        self._floats.clear()

    def _calls(self, state: State, live: LiveGraph) -> tuple[RunResult, Calls]:
        """Also gives the run on the example."""
        method, batches = state.method, self._given.data
        if isinstance(method.inputs, str):
            bound = (state.bound(batch, live) for batch in batches)
            method.inputs = next((each for each in bound if each is not None), method.inputs)
        graph, example = state.graph_and_inputs()
        form_of = partial(InputForm, graph, live, Parameters(graph, live, method.positional_names))
        given = self._given.inputs
        own = example_inputs(live.program) if example.name == GIVEN else None
        if given and own and fit(graph, example) and form_of(own).broken_guard(example):
            method.inputs, batches = own, (given, *batches)
        first = state.result()
        calls = choose_calls(form_of(first.inputs), first, _repeats(live.program))
        calls = calls.with_data(batches)
        for ruled_out in calls.ruled_out:
            reason = f"it fails the program's guard {ruled_out.guard.text}"
            self._given.note_refused(ruled_out.inputs, reason)
        return first, calls

    def _without_failing(self, first: RunResult, calls: Calls) -> Calls:
        """Where no eager model says which batches are bad, the graph does."""
        failing = failing_batches(first, calls)
        for batch, reason in failing.items():
            self._given.note_refused(batch, reason)
        return calls.without(failing)


def _worth_keeping(end: FirstEnd, graph: RunnableGraph) -> Mapping[Inputs, RunResult]:
    """Where the graph agrees with the model, it can work large results out again."""
    held_bytes = sum(result.bytes for result in end.results.values())
    if end.check.outcome != "same" or held_bytes <= MOST_RESULT_BYTES or graph.borrows():
        return end.results
    ruled_out = {each.inputs for each in end.calls.ruled_out}
    return {call: result for call, result in end.results.items() if call in ruled_out}


def _beginning(state: State, first: RunResult, calls: Calls, name: str) -> Reference:
    graph = first.graph
    began_empty = empty_buffers(graph)
    return Reference(calls, graph, name, graph, state.snapshot, graph, began_empty=began_empty)


def _takes(state: State, inputs: Inputs) -> bool:
    return isinstance(state.graph, RunnableGraph) and fit(state.graph, inputs)


def _goes_on_from(reference: Reference, state: State) -> bool:
    """Whether the graph still gives what it did when the last step left it."""
    last = reference.last
    if isinstance(last, str) or isinstance(state.graph, str):
        return last == state.graph
    if last.key == state.graph.key:
        return True
    try:
        now = state.result().as_the_caller_sees_it()
    except UnrunnableError:
        return False
    earlier = results_on(last, [now.inputs], now.slowest_op).get(now.inputs)
    if earlier is None or len(earlier.outputs) != len(now.outputs):
        return False
    same_state = _written(last) == _written(state.graph)
    return same_state and all(each.close for each in differences(earlier, now, tolerance(0.0)))


def _written(graph: RunnableGraph) -> set[Any]:
    return {weight for weight in graph.weight_copies if weight.written}


def _was_compared(link: Check) -> bool:
    return link.outcome != "not checked" or bool(link.difference)


def _with_outcome(reference: Reference, link: Check) -> Reference:
    if link.outcome == "differs":
        return replace(reference, differs=True)
    if link.outcome == "quantized":
        return replace(reference, quantized=True)
    if link.outcome == "not checked" and link.difference:
        return replace(reference, meant=link.detail)
    return reference


def _repeats(program: Any) -> dict[int, int]:
    return repeated_examples(getattr(program, "example_inputs", None))


def _with_shared_inputs(end: FirstEnd, first: RunResult, live: LiveGraph) -> Check:
    """Names the inputs that were one tensor in the example, if export has fused them."""
    if end.check.outcome != "differs":
        return end.check
    inputs, ops = first.graph.inputs, first.graph.ops
    for later, earlier in _repeats(live.program).items():
        pair = inputs[earlier], inputs[later]
        if any(ops.index(op) not in first.graph.last_reads for op in pair):
            names = (pair[0].name, pair[1].name)
            fused = (
                f"It took {' and '.join(names)} for one input, as their examples were one tensor."
            )
            return replace(end.check, nodes=(*end.check.nodes, *names), node_detail=fused)
    return end.check
