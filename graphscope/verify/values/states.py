"""Copies the live graphs of each step into States, and chooses the inputs that they run on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from torch import fx, nn

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.copies import Copies
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs, example_inputs, fit
from graphscope.execute.parameters import positional_names
from graphscope.execute.runnable import RunnableGraph, grafted, reordered
from graphscope.execute.weights import LiftedWeights, weights_of
from graphscope.model import Graph
from graphscope.model.collector import collector_paused
from graphscope.model.traits import EXPORTS
from graphscope.verify.sides import Side
from graphscope.verify.values import examples
from graphscope.verify.values.boundary import boundary_inputs
from graphscope.verify.values.checked_step import CheckedStep
from graphscope.verify.values.methods import Methods
from graphscope.verify.values.state import CheckedMethod, State


class States:
    def __init__(self, given: Inputs | None, copies: Copies, steps: Sequence[CheckedStep]) -> None:
        """`given` came as `verify=`. `steps` are those that are running, the innermost last."""
        self.methods = Methods()
        self.given_unused = given is not None
        self._given = given
        self._copies = copies
        self._steps = steps
        self._left: WeakKeyDictionary[fx.Graph, State] = WeakKeyDictionary()
        """Each of the user's graphs as the last step left it, for edits that no hook sees."""

    def method(self, call: Call, side: Side) -> tuple[CheckedMethod, bool]:
        """Also says whether it is new."""
        return self.methods.of(call.programs, call.program, side.name or call.method)

    def before(self, call: Call, side: Side, live: Live) -> State | None:
        method, is_new = self.method(call, side)
        if side.live is None:
            # The graph has been edited since: its last copy stands in.
            left = list(self._left.values())
            copies = [state for state in left if state.snapshot is side.snapshot]
            copies += [state for state in left if state.snapshot.ids == side.snapshot.ids]
            last = copies[0] if copies else method.latest
            if last is None:
                return None
            return replace(last, method=method, last_run=replace(last.last_run))
        if call.examples or (is_new and method.examples is not None):
            self.find_examples(method, call, side, live, method.latest)
        state = self._copy(method, is_new, side, live)
        if EXPORTS in call.traits and (parameters := state.parameters(side.live)):
            self._steps[-1].input_paths = parameters.paths
        return state

    def after(self, call: Call, side: Side, live: Live) -> State | None:
        method, is_new = self.method(call, side)
        if side.live is None:
            return method.latest
        # The same module may be exported again with other inputs.
        state = self._copy(method, is_new or EXPORTS in call.traits, side, live)
        if self._steps[-1].input_paths and (parameters := state.parameters(side.live)):
            _follow_order(self._steps[-1], method, parameters.paths)
        return state

    def find_examples(
        self, method: CheckedMethod, call: Call, side: Side, live: Live, earlier: State | None
    ) -> None:
        if side.live is not None:
            inputs = examples.placeholders(side.live.graph, side.snapshot)
            examples.find(method, inputs, call.examples, earlier, live.lineage, self._copies)

    def clear(self) -> None:
        self.methods.clear()
        self._left.clear()

    def _copy(self, method: CheckedMethod, needs_inputs: bool, side: Side, live: Live) -> State:
        assert side.live is not None
        step, last = self._steps[-1], method.latest
        step.exported.append(live.program)
        programs = self._programs(side.live)
        graph: RunnableGraph | str
        try:
            with collector_paused():
                graph = self._freeze(method, side, live.branch, programs)
                graph = _earlier_if_equal(graph, side.snapshot, last)
        except UnrunnableError as error:
            graph = error.reason
        state = method.latest = State(method, side.snapshot, graph)
        if last is not None and last.computes_as(state):
            state.last_run = last.last_run
        if needs_inputs and method.examples is None:
            self._choose_inputs(state, side.live, programs)
        if step.call.parent is None:
            self._left[side.live.graph] = state
            self.methods.used(method, side.live.graph)
        if isinstance(graph, RunnableGraph) and graph.borrows():
            # The next pass may overwrite a weight, and then it is too late to run this graph.
            with suppress(UnrunnableError):
                state.result()
        return state

    def _programs(self, live: LiveGraph) -> list[Any]:
        """Those that may hold a graph's weights, from its own out to those of its backend."""
        programs = [live.program]
        for step in reversed(self._steps):
            programs += step.exported
            if step.call.kind == "preprocess":
                break
        return list({id(program): program for program in programs if program is not None}.values())

    def _freeze(
        self, method: CheckedMethod, side: Side, branch: tuple[str, ...], programs: list[Any]
    ) -> RunnableGraph:
        assert side.live is not None
        graph, module = side.live.graph, side.live.module
        last = method.latest.graph if method.latest else "the graph around the branch is unknown"
        if branch:
            # A pass on a branch is judged by what it does to the graph around it.
            if isinstance(last, str):
                raise UnrunnableError(last)
            return grafted(last, branch, freeze(graph, module, (), self._copies))
        sources: list[LiftedWeights]
        if method.examples is not None:
            inputs = examples.placeholders(graph, side.snapshot)
            sources = [examples.as_weights(inputs, method.examples)]
        else:
            # A bare graph's weights are read live if their program is at hand, else as last seen.
            sources = [weights_of(program) for program in programs]
            if isinstance(last, RunnableGraph):
                sources.append(last.weights)
        return freeze(graph, module, sources, self._copies)

    def _choose_inputs(self, state: State, live: LiveGraph, programs: list[Any]) -> None:
        method, call = state.method, self._steps[-1].call
        # A delegate is run on the values that reach it; random ones often give NaN.
        if call.kind == "preprocess" and self._take_boundary_inputs(state, call):
            return
        # A pass that exports for its own ends may use any values at all.
        is_inner_export = call.parent is not None and EXPORTS in call.traits
        if is_inner_export and _fits(state, method.inputs):
            return
        if EXPORTS in call.traits and not self._steps[-1].was_given_a_graph:
            given = (*call.args, *call.kwargs.values())
            models = (value for value in given if isinstance(value, nn.Module))
            method.positional_names = next(map(positional_names, models), ())
        earlier = method.inputs
        holders = programs if isinstance(earlier, str) else [live.program]
        for program in holders:
            if (inputs := example_inputs(program)) is not None:
                method.inputs = inputs
                break
        if self._given is None:
            return
        if (bound := state.bound(self._given, live)) is not None:
            # A method's other calls are kept for as long as its example is the same object.
            method.inputs = earlier if _are_one(earlier, bound) else bound
            self.given_unused = False
        elif isinstance(method.inputs, str):
            method.inputs = self._given  # The check will say that they do not fit.

    def _take_boundary_inputs(self, delegate: State, call: Call) -> bool:
        for step in reversed(self._steps[:-1]):
            for name, outer in step.before.items():
                if call.method is not None and name not in (None, call.method):
                    continue
                inputs = boundary_inputs(delegate, outer, step.values.setdefault(outer, {}))
                if inputs is not None:
                    delegate.method.inputs = inputs
                    return True
        return False


def _earlier_if_equal(graph: RunnableGraph, snapshot: Graph, last: State | None) -> RunnableGraph:
    """Most steps change nothing, and each copy that is kept hastens a full garbage collection."""
    if last is None or last.snapshot is not snapshot or isinstance(last.graph, str):
        return graph
    has_same_weights = last.graph.weights.placeholders == graph.weights.placeholders
    return last.graph if has_same_weights and last.graph.key == graph.key else graph


def _follow_order(step: CheckedStep, method: CheckedMethod, paths: list[tuple[Any, ...]]) -> None:
    """An export orders its inputs as its example's keywords and keys. The earlier graphs follow."""
    if paths == step.input_paths or set(paths) != set(step.input_paths):
        return
    order = [step.input_paths.index(path) for path in paths]
    for name, old in step.before.items():
        if isinstance(old.graph, RunnableGraph):
            step.before[name] = State(method, old.snapshot, reordered(old.graph, order))
    if method.reference is not None:
        method.reference = method.reference.with_inputs_in(order)


def _are_one(earlier: Inputs | str, inputs: Inputs) -> bool:
    if isinstance(earlier, str):
        return False
    return list(map(id, earlier.args)) == list(map(id, inputs.args))


def _fits(state: State, inputs: Inputs | str) -> bool:
    if isinstance(state.graph, str) or isinstance(inputs, str):
        return False
    return fit(state.graph, inputs)
