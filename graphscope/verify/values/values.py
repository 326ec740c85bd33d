"""Follows a recording, and compares each graph's results before and after every changing step."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from torch import fx

from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.instrument import Call, Live
from graphscope.model import Check, Graph, Lineage
from graphscope.verify.run.copies import Copies, UnrunnableError
from graphscope.verify.run.freeze import freeze
from graphscope.verify.run.inputs import Inputs, example_inputs, fit
from graphscope.verify.run.isolation import isolated
from graphscope.verify.run.replay import node_values
from graphscope.verify.run.runnable import Program, grafted
from graphscope.verify.run.weights import programs_held_by, weights_of
from graphscope.verify.runtime.runtime import RuntimeChecks
from graphscope.verify.values.boundary import boundary_inputs, origin
from graphscope.verify.values.programs import State, Track, as_trained, likest
from graphscope.verify.values.results import Ledger
from graphscope.verify.values.verdict import Side, judge

_KEPT_TRACKS = 8
_NO_INPUTS = "no inputs are known for this graph; pass them as verify=inputs"
_UNUSED = "the inputs given as verify= fit no graph; the example inputs of export were used instead"


@dataclass(eq=False)
class _Frame:
    """An open step."""

    call: Call
    programs: list[Any]
    """The live programs that may hold its graph's weights."""
    before: dict[str | None, State] = field(default_factory=dict)
    values: dict[State, dict[str, list[Any]]] = field(default_factory=dict)
    """Every node's value, once a delegate inside this step has needed its inputs."""


class ValueInstrument:
    def __init__(self, given: Inputs | None) -> None:
        self._given = given
        self._given_used = False
        self._copies = Copies()
        self._frames: list[_Frame] = []
        self._tracks: list[Track] = []
        """The most recently used first; a delegate's is not among them."""
        self._by_graph: WeakKeyDictionary[fx.Graph, Track] = WeakKeyDictionary()
        self._ledger = Ledger()
        self._runtime = RuntimeChecks()

    def opened(self, call: Call, before: Live | None) -> None:
        programs = [program for owner in call.args[:1] for program in programs_held_by(owner)]
        if before is not None and before.program is not None:
            programs.append(before.program)
        frame = _Frame(call, programs)
        self._frames.append(frame)
        if before is None:
            return
        with isolated():
            for method, snapshot, body in _methods(before):
                if body is not None and not before.branch:
                    frame.before[method] = self._arrived(snapshot, body)
                elif (track := likest(snapshot, self._candidates())) and (last := track.latest):
                    # The graph has been edited since, or is not at hand: its last copy stands in.
                    if body is not None:
                        last = self._with_branch(last, snapshot, before.branch, body)
                    frame.before[method] = last

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        frame = next((each for each in self._frames if each.call.index == call.index), None)
        if frame is None:
            return
        try:
            if after is not None and not raised:
                with isolated():
                    self._compare_all(frame, after, result)
        finally:
            self._frames.remove(frame)
            if call.kind == "preprocess":
                for state in frame.before.values():
                    state.track.release()

    def finish(self, recording: object = None) -> tuple[Check, ...]:
        for track in (*self._tracks, *self._by_graph.values()):
            track.release()
        self._tracks, self._frames, self._by_graph = [], [], WeakKeyDictionary()
        checks = self._ledger.checks()
        ran = [check for check in checks if check.outcome != "not checked"]
        if self._given and not self._given_used and ran:
            checks.append(Check(ran[0].step, "values", "not checked", _UNUSED))
        self._given = None
        with isolated():
            checks += self._runtime.finish()
        return tuple(sorted(checks, key=lambda check: check.step))

    def _compare_all(self, frame: _Frame, after: Live, result: Any) -> None:
        if after.program is not None:
            frame.programs.append(after.program)
        sides = list(_methods(after))
        for method, snapshot, body in sides:
            old = frame.before.get(method)
            if old is None and len(sides) == len(frame.before) == 1:
                (old,) = frame.before.values()
            track = old.track if old else None
            new: State | None
            if frame.call.name == "export" and body and (inputs := example_inputs(body.program)):
                # The same module may be exported again with other inputs.
                new = self._begin(Track(inputs), snapshot, body)
            elif branch := after.branch:
                new = self._with_branch(old, snapshot, branch, body) if old and body else None
            elif body is None:
                new = track.latest if track else None
            else:
                new = self._state(track, snapshot, body) if track else self._arrived(snapshot, body)
            if (
                old
                and new
                and (_changed(old, new) or self._ledger.in_doubt(frame.call.index, track))
            ):
                if frame.call.kind == "unattributed":
                    old = as_trained(old, new)
                prefix = f"{method}/" if after.snapshot.methods else ""
                self._compare(frame.call.index, old, new, prefix, after.lineage)
        if type(result).__name__ == "ExecutorchProgramManager":
            self._runtime.add(frame.call.index, result, frame.before, after.snapshot)

    def _compare(
        self, step: int, old: State, new: State, prefix: str, lineage: Lineage | None
    ) -> None:
        track = new.track
        try:
            program, inputs, result = track.result(new)
            after = Side(new.snapshot, program, result)
            program, _, result = track.result(old)
            before = Side(old.snapshot, program, result)
            explained = self._ledger.explanation(step, old.track) is not None
            verdict = judge(step, before, after, inputs, lineage, explained)
            track.meaningful |= verdict.meaningful
            track.unfaithful |= verdict.unfaithful
            check = verdict.check
        except UnrunnableError as error:
            check = Check(step, "values", "not checked", str(error))
        nodes = tuple(prefix + path for path in check.nodes)
        self._ledger.add(replace(check, nodes=nodes), old.track)

    def _arrived(self, snapshot: Graph, body: LiveGraph) -> State:
        """The state of a graph that a step has been given."""
        if self._frames[-1].call.kind == "preprocess" and not self._frames[-1].before:
            return self._delegate(snapshot, body)
        enclosing = self._enclosing()
        track = self._by_graph.get(body.graph) or likest(snapshot, enclosing)
        if track is None and len(enclosing) == 1:
            track = enclosing[0]
        if track is None and (inputs := example_inputs(body.program)):
            return self._begin(Track(inputs), snapshot, body)
        if track := track or likest(snapshot, self._tracks):
            return self._state(track, snapshot, body)
        programs = self._frames[-1].programs
        inputs = next(filter(None, map(example_inputs, programs)), None)
        return self._begin(Track(inputs or _NO_INPUTS), snapshot, body)

    def _begin(self, track: Track, snapshot: Graph, body: LiveGraph) -> State:
        self._tracks.insert(0, track)
        for old in self._tracks[_KEPT_TRACKS:]:
            old.release()
        del self._tracks[_KEPT_TRACKS:]
        state = self._state(track, snapshot, body)
        if self._given is not None:
            fits = isinstance(state.program, Program) and fit(state.program, self._given)
            if fits or isinstance(track.inputs, str):
                track.inputs = self._given
                self._given_used |= fits
        return state

    def _delegate(self, snapshot: Graph, body: LiveGraph) -> State:
        """A delegate is run on the values that reach it; random ones often give NaN."""
        known = self._by_graph.get(body.graph) or likest(snapshot, self._tracks)
        state = self._state(
            Track("the values at the delegate's boundary are unknown"), snapshot, body
        )
        if isinstance(state.program, str):
            return state
        wanted = [op.name for op in state.program.inputs]
        for frame, outer in self._outer_states():
            if source := origin(snapshot, outer.snapshot):
                state.track.meaningful = outer.track.meaningful
                try:
                    if outer not in frame.values:
                        program, inputs, _ = outer.track.result(outer)
                        frame.values[outer] = node_values(program, inputs)[0]
                    values = frame.values[outer]
                    state.track.inputs = boundary_inputs(snapshot, wanted, source, values)
                except UnrunnableError as error:
                    state.track.inputs = f"the delegate's inputs are unknown: {error}"
                return state
        # A whole program that was handed to a backend directly.
        state.track.inputs = (
            known.inputs if known else example_inputs(body.program) or state.track.inputs
        )
        return state

    def _outer_states(self) -> Iterator[tuple[_Frame, State]]:
        method = self._frames[-1].call.method
        for frame in reversed(self._frames[:-1]):
            for name, state in frame.before.items():
                if method is None or name in (None, method):
                    yield frame, state

    def _state(self, track: Track, snapshot: Graph, body: LiveGraph) -> State:
        programs = [body.program] if body.program is not None else []
        for frame in self._scope():
            programs += frame.programs
        distinct = {id(program): program for program in programs}.values()
        sources = [*map(weights_of, distinct), *track.sources()]
        try:
            program: Program | str = freeze(body.graph, body.module, sources, self._copies)
        except UnrunnableError as error:
            program = str(error)
        state = State(track, snapshot, program)
        track.saw(state, body.program)
        self._by_graph[body.graph] = track
        return state

    def _with_branch(
        self, whole: State, snapshot: Graph, branch: tuple[str, ...], body: LiveGraph
    ) -> State:
        """A pass on a branch is judged by what it does to the graph around it."""
        program = whole.program
        try:
            if isinstance(program, Program):
                program = grafted(
                    program, branch, freeze(body.graph, body.module, (), self._copies)
                )
        except UnrunnableError as error:
            program = str(error)
        state = State(whole.track, snapshot, program)
        whole.track.saw(state, None)
        return state

    def _scope(self) -> Iterator[_Frame]:
        """The open steps, innermost first, as far as the backend whose private graph this is."""
        for frame in reversed(self._frames):
            yield frame
            if frame.call.kind == "preprocess":
                return

    def _enclosing(self) -> list[Track]:
        """The tracks of the nearest open step that has a graph."""
        method = self._frames[-1].call.method
        for frame in self._scope():
            if frame is not self._frames[-1] and frame.before:
                states = [frame.before[method]] if method in frame.before else frame.before.values()
                return [state.track for state in states]
        return []

    def _candidates(self) -> list[Track]:
        return [*self._enclosing(), *self._tracks]


def _methods(live: Live) -> Iterator[tuple[str | None, Graph, LiveGraph | None]]:
    bodies = live_graphs_of(live.target)
    if live.snapshot.methods:
        for name, graph in live.snapshot.subgraphs.items():
            yield name, graph, bodies.get(name)
    elif len(bodies) == 1:
        ((method, body),) = bodies.items()
        yield method, live.snapshot, body
    else:
        yield None, live.snapshot, None


def _changed(old: State, new: State) -> bool:
    if old.snapshot is not new.snapshot:
        return True
    # A weight edited through `.data` leaves the snapshot as it was.
    if isinstance(old.program, Program) and isinstance(new.program, Program):
        return old.program.key != new.program.key
    return False
