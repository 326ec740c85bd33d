"""A method that is being checked, and its graph at one step boundary."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.execute import operators
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.meta import carried_key, not_emulated
from graphscope.execute.parameters import Parameters
from graphscope.execute.run import RunResult, run
from graphscope.execute.runnable import RunnableGraph, reweighted
from graphscope.execute.weights import Weight
from graphscope.model import Graph
from graphscope.verify.runtime.reference import Reference

Examples: TypeAlias = dict[int, Weight]
"""By the id of a placeholder."""

_NO_INPUTS = "no inputs are known for this graph; pass them as verify=inputs"
MOST_RESULT_BYTES = 16 << 20


class LastSound(NamedTuple):
    step: int
    """The pass outside any stage that changed a method's results."""
    before: "State"


class Boundary(NamedTuple):
    """Where a delegate's inputs come from."""

    outer: "State"
    paths: list[str]


@dataclass(eq=False)
class CheckedMethod:
    """One method of a program, or a delegate."""

    inputs: Inputs | str = _NO_INPUTS
    """Or why there are none."""
    examples: Examples | None = None
    """In place of the inputs, for a graph that is being compiled."""
    positional_names: tuple[str, ...] = ()
    """Of the eager model's parameters."""
    traced_inputs: list[str] = field(default_factory=list)
    """Likewise, the names of the inputs of the graph that it was traced from."""
    gradients: dict[int, str] = field(default_factory=dict)
    """Likewise, by its position, the phrase for each output that is a gradient."""
    latest: "State | None" = None
    last_sound: LastSound | None = None
    slowest_op: float | None = None
    """The seconds of the slowest op in its last run that ended."""
    timed_out: bool = False
    """Its last run did not end."""
    reference: Reference | None = None
    calibration: tuple[Inputs, ...] = ()
    """The first batches that its observers saw."""
    uncalibrated: Reference | None = None
    """As it was when the observers went in. Calibration fills the buffers that it writes to."""
    boundary: Boundary | None = None
    """For a delegate whose method has other calls than the example."""

    @property
    def other_calls(self) -> tuple[Inputs, ...]:
        if self.reference is None or self.reference.calls.example is not self.inputs:
            return ()
        return self.reference.calls.unlike_the_example


@dataclass(eq=False)
class LastRun:
    """States that compute the same share one, so that only one of them has to run."""

    inputs: Inputs | None = None
    result: RunResult | UnrunnableError | None = None


@dataclass(eq=False)
class State:
    """A method's graph at one step boundary. It is run at most once on each set of inputs."""

    method: CheckedMethod
    snapshot: Graph
    graph: RunnableGraph | str
    """Or why it could not be copied."""
    last_run: LastRun = field(default_factory=LastRun)
    call: Inputs | None = None
    """What it is run on, in place of its method's example."""

    @property
    def inputs(self) -> Inputs | str:
        return self.call or self.method.inputs

    def result(self) -> RunResult:
        """Raises UnrunnableError, or StoppedError if an op crashed or did not end."""
        graph, inputs = self.graph_and_inputs()
        last = self.last_run
        if last.result is None or last.inputs is not inputs:
            last.inputs, last.result = inputs, _run(self.method, graph, inputs)
        if isinstance(last.result, UnrunnableError):
            # An exception that has been raised holds its frames, and with them the user's graphs.
            raise copy.copy(last.result)
        # It may have been handed on from a graph with other names.
        return replace(last.result, graph=graph)

    def drop_large_result(self) -> None:
        """It is run again if need be. That takes weights which no pass can overwrite."""
        last = self.last_run
        is_large = isinstance(last.result, RunResult) and last.result.bytes > MOST_RESULT_BYTES
        if is_large and isinstance(self.graph, RunnableGraph) and not self.graph.borrows():
            last.inputs = last.result = None

    def graph_and_inputs(self) -> tuple[RunnableGraph, Inputs]:
        """Raises UnrunnableError if it is plain, without a run, that there can be none."""
        inputs, graph = self.inputs, self.graph
        if isinstance(inputs, str):
            raise UnrunnableError(inputs)
        if key := carried_key(self.snapshot, not_emulated()):
            raise UnrunnableError(f"the meaning of some ops is in meta[{key!r}]")
        if isinstance(graph, str):
            raise UnrunnableError(graph)
        return graph, inputs

    def parameters(self, live: LiveGraph) -> Parameters | None:
        """`live` is what this is a copy of."""
        if isinstance(self.graph, str):
            return None
        return Parameters(self.graph, live, self.method.positional_names)

    def bound(self, batch: Inputs, live: LiveGraph) -> Inputs | None:
        """One of the user's batches as the graph's flat inputs, if it fits them."""
        parameters = self.parameters(live)
        return None if parameters is None else parameters.bound(batch)

    def computes_as(self, other: "State") -> bool:
        if isinstance(self.graph, str) or isinstance(other.graph, str):
            return self.graph == other.graph
        return self.graph.key == other.graph.key


def _run(
    method: CheckedMethod, graph: RunnableGraph, inputs: Inputs
) -> RunResult | UnrunnableError:
    if method.timed_out:
        time_limit = deadlines.after_timeout(method.slowest_op)
    else:
        time_limit = deadlines.after_run(method.slowest_op)
    try:
        result = run_job(lambda: run(graph, inputs), [graph], [inputs], time_limit)
    except UnrunnableError as error:
        method.timed_out = isinstance(error, StoppedError) and error.timed_out
        return copy.copy(error)
    method.timed_out = False
    method.slowest_op = result.slowest_op
    return result


class _DueRun(NamedTuple):
    state: State
    graph: RunnableGraph
    inputs: Inputs


def run_together(states: Iterable[State]) -> None:
    """Runs in one job those that have not run yet. It passes no verdict.

    A graph that fails, crashes or is slow here is left to run alone, with its own deadline.
    """
    by_last_run: dict[LastRun, _DueRun] = {}
    for state in states:
        has_run = state.last_run.inputs is state.inputs
        if not has_run and not state.method.timed_out and state.last_run not in by_last_run:
            with suppress(UnrunnableError):
                by_last_run[state.last_run] = _DueRun(state, *state.graph_and_inputs())
    runs = list(by_last_run.values())
    if len(runs) < 2:
        return
    graphs, inputs = [due.graph for due in runs], [due.inputs for due in runs]
    try:
        results = run_job(lambda: _first_results(runs), graphs, inputs, deadlines.IN_COMPANY)
    except UnrunnableError:
        return
    for (state, _, given), result in zip(runs, results, strict=False):
        state.last_run.inputs, state.last_run.result = given, result
        state.method.slowest_op = result.slowest_op


def _first_results(runs: Iterable[_DueRun]) -> list[RunResult]:
    """Up to the first graph that fails, or until the results are large."""
    results: list[RunResult] = []
    held_bytes = 0
    with suppress(UnrunnableError):
        for _, graph, inputs in runs:
            results.append(run(graph, inputs))
            held_bytes += results[-1].bytes
            if held_bytes > MOST_RESULT_BYTES:
                break
    return results


def as_trained(old: State, new: State) -> State:
    """`old` with what running the model since then has done to its state, which is no edit."""
    try:
        before, after = old.result(), new.result()
    except UnrunnableError:
        return old
    modules = (op.target for op in after.graph.ops if op.kind == "module")
    if any(map(operators.quantizes, modules)):
        # A graph with fake quantizers is there to be trained, so any weight may have moved.
        return State(old.method, old.snapshot, reweighted(before.graph, after.graph, None))
    if buffers := before.written_buffers | after.written_buffers:
        return State(old.method, old.snapshot, reweighted(before.graph, after.graph, buffers))
    return old
