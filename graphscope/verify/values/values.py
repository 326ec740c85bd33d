"""Follows a recording, and compares each graph's results before and after every changing step."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from torch import fx

from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.instrument import Call, Live, Result
from graphscope.execute.copies import Copies, UnrunnableError
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs, example_inputs, fit
from graphscope.execute.isolation import isolated
from graphscope.execute.runnable import RunnableGraph, grafted
from graphscope.execute.weights import programs_held_by, weights_of
from graphscope.model import Check, Graph, Lineage, Recording
from graphscope.model.traits import CHANGES_IO, EXPORTS, OBSERVES
from graphscope.verify.accuracy.accuracy import Accuracies, Copied
from graphscope.verify.runtime.checks import RuntimeChecks
from graphscope.verify.values import examples
from graphscope.verify.values.boundary import Values, boundary_inputs
from graphscope.verify.values.calibration import await_inputs
from graphscope.verify.values.methods import Method, Methods, State, as_trained
from graphscope.verify.values.results import CheckResults
from graphscope.verify.values.verdict import judge

_UNUSED = "the inputs given as verify= fit no graph; the example inputs were used instead"
_OTHER_IO = "its graph has other inputs or outputs by design"


@dataclass(eq=False)
class _OpenStep:
    call: Call
    exported: list[Any]
    """The live ExportedPrograms that may hold its graph's weights."""
    before: dict[str | None, State] = field(default_factory=dict)
    values: dict[State, Values] = field(default_factory=dict)
    """The nodes' values, once a delegate inside this step has needed its inputs."""
    reached: dict[Method, State] = field(default_factory=dict)
    """The last graph to which its children led from `before`, each keeping the results."""

    def leads_to(self, state: State) -> bool:
        given = (each for each in self.before.values() if each.method is state.method)
        last = self.reached.get(state.method) or next(given, None)
        return last is not None and last.computes_as(state)


class ValueInstrument:
    def __init__(self, given: Inputs | None) -> None:
        self._given = given
        self._given_used = False
        self._copies = Copies()
        self._steps: list[_OpenStep] = []
        self._methods = Methods()
        self._left: WeakKeyDictionary[fx.Graph, State] = WeakKeyDictionary()
        """Each of the user's graphs as the last step left it, for edits that no hook sees."""
        self._results = CheckResults()
        self._runtime = RuntimeChecks()
        self._accuracies = Accuracies(self._copies)
        self._waits = ExitStack()

    def opened(self, call: Call, before: Live | None) -> None:
        exported = [program for owner in call.args[:1] for program in programs_held_by(owner)]
        self._steps.append(step := _OpenStep(call, exported))
        self._accuracies.opened(call)
        if before is None:
            return
        with isolated():
            for name, snapshot, live_graph in _methods(before):
                method, is_new = self._methods.of(call.programs, call.program, name or call.method)
                if live_graph is not None:
                    if call.examples or (is_new and method.examples is not None):
                        inputs = examples.placeholders(live_graph.graph, snapshot)
                        examples.find(
                            method,
                            inputs,
                            call.examples,
                            method.latest,
                            before.lineage,
                            self._copies,
                        )
                    step.before[name] = self._state(method, is_new, snapshot, live_graph, before)
                    continue
                # The graph has been edited since: its last copy stands in.
                left = (state for state in self._left.values() if state.snapshot is snapshot)
                if last := next(left, method.latest):
                    step.before[name] = replace(last, method=method)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        step = next((each for each in self._steps if each.call.index == call.index), None)
        if step is None:
            return
        try:
            if after is not None and not raised:
                with isolated():
                    self._compare_all(step, after, result)
        finally:
            self._steps.remove(step)
            with isolated():
                self._accuracies.closed(call, raised)
            if call.kind == "preprocess":
                self._methods.forget(call.program)

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        self._waits.close()
        self._methods.clear()
        self._left.clear()
        checks = self._results.checks()
        ran = [check for check in checks if check.outcome != "not checked"]
        if self._given and not self._given_used and ran:
            checks.append(Check(ran[0].step, "values", "not checked", _UNUSED))
        with isolated():
            checks += self._runtime.finish(recording)
        return [*sorted(checks, key=lambda check: check.step), *self._accuracies.results]

    def _compare_all(self, step: _OpenStep, after: Live, result: Any) -> None:
        call, sides, results = step.call, list(_methods(after)), {}
        if CHANGES_IO in call.traits:
            self._follow_io(step, after)
        for name, snapshot, live_graph in sides:
            old = step.before.get(name)
            if old is None and len(sides) == len(step.before) == 1:
                (old,) = step.before.values()
            method, is_new = self._methods.of(call.programs, call.program, name or call.method)
            # The same module may be exported again with other inputs.
            is_new |= EXPORTS in call.traits
            new = live_graph and self._state(method, is_new, snapshot, live_graph, after)
            if new and len(sides) == 1 and not after.branch:
                self._accuracies.left(call, Copied(new.snapshot, new.graph), method.inputs)
            if OBSERVES in call.traits and isinstance(method.inputs, str):
                self._waits.callback(await_inputs(result, partial(setattr, method, "inputs")))
            if not (old and (new := new or method.latest)):
                continue
            results[name] = new.result
            # A weight edited through `.data` may leave the snapshot as it was.
            changed = old.snapshot is not new.snapshot or not old.computes_as(new)
            if changed or self._results.in_doubt(call.index, method):
                old = as_trained(old, new) if call.kind == "unattributed" else old
                prefix = f"{name}/" if after.snapshot.methods else ""
                check = self._compare(call.index, old, new, prefix, after.lineage)
                if call.parent is None and call.kind == "pass" and check.outcome == "differs":
                    self._look_back(call.index, old, new, after.lineage)
        if call.parent is None and call.kind == "stage":
            for state in step.before.values():
                state.method.sound = None
        if call.kind == "preprocess" and (compiled := getattr(result, "processed_bytes", None)):
            given = (state.result for state in step.before.values())
            self._runtime.add_compiled(call.index, compiled, [*results.values(), *given])
        if type(result).__name__ == "ExecutorchProgramManager":
            self._runtime.add(call.index, result, results, bool(after.snapshot.methods))

    def _follow_io(self, step: _OpenStep, after: Live) -> None:
        """Gives the graphs that a step left their inputs. They may be beyond comparing."""
        call, earlier = step.call, next(iter(step.before.values()), None)
        if after.snapshot.methods:
            self._methods.split(call.program, after.snapshot.methods)
        for name, snapshot, live_graph in _methods(after):
            method, _ = self._methods.of(call.programs, call.program, name or call.method)
            if live_graph and (call.examples or (earlier and earlier.method.examples is not None)):
                inputs = examples.placeholders(live_graph.graph, snapshot)
                examples.find(method, inputs, call.examples, earlier, after.lineage, self._copies)
        if earlier and examples.comparable(earlier.snapshot, after.snapshot):
            return
        for each in reversed(self._steps):
            if each.before and each.call.program == call.program:
                self._results.add(Check(each.call.index, "values", "not checked", _OTHER_IO), None)
                each.before = {}

    def _compare(self, step: int, old: State, new: State, prefix: str, lineage: Lineage) -> Check:
        explained = self._results.explanation(step, new.method) is not None
        try:
            check = judge(step, old, new, lineage, explained)
        except UnrunnableError as error:
            check = Check(step, "values", "not checked", str(error))
        *outer, own = self._steps
        if check.outcome == "differs" and own.leads_to(new):
            detail = f"{check.detail}, as the rounding of its steps adds up to"
            check = replace(check, outcome="same", detail=detail, nodes=())
        if check.outcome == "same" and outer and outer[-1].leads_to(old):
            outer[-1].reached[new.method] = new
        self._results.add(replace(check, nodes=tuple(prefix + n for n in check.nodes)), new.method)
        return check

    def _look_back(self, step: int, old: State, new: State, lineage: Lineage) -> None:
        """Passes outside any stage are judged together: one may finish what another began."""
        method = new.method
        if method.sound is None:
            method.sound = step, old
            return
        first, sound = method.sound
        with suppress(UnrunnableError):
            if judge(step, sound, new, lineage, explained=False).outcome == "same":
                self._results.undo(first, method)
                method.sound = None

    def _state(
        self, method: Method, is_new: bool, snapshot: Graph, live_graph: LiveGraph, live: Live
    ) -> State:
        """Copies a graph. `is_new`: its inputs have yet to be chosen."""
        last, step = method.latest, self._steps[-1]
        step.exported.append(live.program)
        exported = {id(p): p for p in (live_graph.program, *self._exported()) if p is not None}
        known = last.graph if last and not isinstance(last.graph, str) else None
        # A bare graph's weights are read live if their program is at hand, else as last seen.
        sources = [*map(weights_of, exported.values()), *([known.weights] if known else [])]
        if method.examples is not None:
            inputs = examples.placeholders(live_graph.graph, snapshot)
            sources, is_new = [examples.as_weights(inputs, method.examples)], False
        graph: RunnableGraph | str
        try:
            if not live.branch:
                graph = freeze(live_graph.graph, live_graph.module, sources, self._copies)
            elif known:
                # A pass on a branch is judged by what it does to the graph around it.
                branch = freeze(live_graph.graph, live_graph.module, (), self._copies)
                graph = grafted(known, live.branch, branch)
            else:
                graph = str(last.graph) if last else "the graph around the branch is unknown"
        except UnrunnableError as error:
            graph = str(error)
        state = method.latest = State(method, snapshot, graph)
        if last and last.computes_as(state):
            state.outcome = last.outcome
        if is_new:
            self._choose_inputs(state, live_graph.program, list(exported.values()))
        if step.call.parent is None:
            self._left[live_graph.graph] = state
            self._methods.used(method)
        if isinstance(graph, RunnableGraph) and graph.borrowed:
            # The next pass may overwrite a weight, and then it is too late to run this graph.
            with suppress(UnrunnableError):
                state.result()
        return state

    def _choose_inputs(self, state: State, own: Any, around: list[Any]) -> None:
        method, graph, call = state.method, state.graph, self._steps[-1].call
        if call.kind == "preprocess":
            # A delegate is run on the values that reach it; random ones often give NaN.
            for step in reversed(self._steps[:-1]):
                for name, outer in step.before.items():
                    if call.method is None or name in (None, call.method):
                        values = step.values.setdefault(outer, {})
                        if inputs := boundary_inputs(state, outer, values):
                            method.inputs, method.meaningful = inputs, outer.method.meaningful
                            return
        # A pass that exports for its own ends may use any values at all.
        inner_export = call.parent is not None and EXPORTS in call.traits
        if inner_export and isinstance(method.inputs, Inputs) and fit(graph, method.inputs):
            return
        holders = around if isinstance(method.inputs, str) else [own]
        method.inputs = next(filter(None, map(example_inputs, holders)), method.inputs)
        if self._given is not None:
            fits = fit(graph, self._given)
            if fits or isinstance(method.inputs, str):
                method.inputs = self._given
                self._given_used |= fits

    def _exported(self) -> Iterator[Any]:
        """Innermost first, as far as the backend whose private graph this is."""
        for step in reversed(self._steps):
            yield from step.exported
            if step.call.kind == "preprocess":
                return


def _methods(live: Live) -> Iterator[tuple[str | None, Graph, LiveGraph | None]]:
    live_graphs = live_graphs_of(live.target)
    if live.snapshot.methods:
        for name, graph in live.snapshot.subgraphs.items():
            yield name, graph, live_graphs.get(name)
    elif len(live_graphs) == 1:
        ((only, live_graph),) = live_graphs.items()
        yield only, live.snapshot, live_graph
    else:
        yield None, live.snapshot, None
