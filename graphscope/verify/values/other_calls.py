"""Finds the step that is right on the example and wrong on another call.

To run every graph on every call would take too long. So as an outermost step ends, only the first
and the last graph of each method and delegate are run on them. Where those part, the steps are too.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, copied
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, failing_op, is_assertion, run_in_turn
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Check
from graphscope.verify.rounding.closeness import differences, tolerances
from graphscope.verify.values.state import CheckedMethod, LastRun, State, run_together
from graphscope.verify.values.verdict import judge
from graphscope.verify.values.waiting import OwedCheck

_MOST_SEARCHED = 3
"""Of the calls on which the two graphs part."""


class Judged(NamedTuple):
    owed: OwedCheck
    check: Check
    """On the example."""


class Fault(NamedTuple):
    owed: OwedCheck
    check: Check
    """On the call that shows it."""
    old: State
    new: State


class _Steps(NamedTuple):
    """Those that changed one method or delegate, in the order in which they ended."""

    judged: list[Judged]

    @property
    def old(self) -> State:
        return min(self.judged, key=lambda each: each.check.step).owed.old

    @property
    def new(self) -> State:
        return self.judged[-1].owed.new

    @property
    def graphs(self) -> list[RunnableGraph]:
        return [graph for graph in (self.old.graph, self.new.graph) if not isinstance(graph, str)]


def faults_on_other_calls(judged: Sequence[Judged]) -> Iterator[Fault]:
    """At most one for each method and delegate."""
    by_method: dict[CheckedMethod, list[Judged]] = defaultdict(list)
    for each in judged:
        by_method[each.owed.new.method].append(each)
    delegates: dict[State, list[_Steps]] = defaultdict(list)
    searches = []
    for method, members in by_method.items():
        steps = _Steps(members)
        outcomes = [each.check.outcome for each in members]
        if outcomes[-1] == "differs" or "same" not in outcomes:
            continue
        if method.boundary is not None:
            delegates[method.boundary.outer].append(steps)
        elif method.other_calls:
            searches.append((steps, _suspect_calls(steps, method.other_calls)))
    for outer, parts in delegates.items():
        searches += zip(parts, _suspect_calls_of_delegates(outer, parts), strict=True)
    for steps, calls in searches:
        faults = (_fault_on(steps, call) for call in calls)
        if fault := next((fault for fault in faults if fault is not None), None):
            yield fault


def _suspect_calls(steps: _Steps, calls: Sequence[Inputs]) -> list[Inputs]:
    time_limit = deadlines.after_run(steps.old.method.slowest_op)
    try:
        return run_job(lambda: _most_apart(steps, calls), steps.graphs, calls, time_limit)
    except UnrunnableError:
        return list(calls[:_MOST_SEARCHED])


def _suspect_calls_of_delegates(outer: State, parts: Sequence[_Steps]) -> list[list[Inputs]]:
    """Each is given the values that reach it in the whole method."""
    graph, calls = outer.graph, outer.method.other_calls
    assert isinstance(graph, RunnableGraph)
    paths = [part.new.method.boundary.paths for part in parts if part.new.method.boundary]
    wanted = {path for of_one in paths for path in of_one}

    def work() -> list[list[Inputs]]:
        values: dict[str, Any] = {}

        def keep(path: str, op: Op, value: Any) -> Any:
            if path in wanted and path not in values:
                values[path] = copied(value)
            return value

        suspects: list[list[Inputs]] = [[] for _ in parts]
        for call, _ in zip(calls, run_in_turn(graph, calls, keep), strict=True):
            for part, of_one, found in zip(parts, paths, suspects, strict=True):
                if len(found) < _MOST_SEARCHED and values.keys() >= set(of_one):
                    inputs = Inputs(tuple(values[path] for path in of_one), {}, call.name)
                    found += _most_apart(part, [inputs])
            values.clear()
        return suspects

    graphs = [graph, *(each for part in parts for each in part.graphs)]
    with suppress(UnrunnableError):
        return run_job(work, graphs, calls, deadlines.after_run(outer.method.slowest_op))
    return [[] for _ in parts]


def _most_apart(steps: _Steps, calls: Sequence[Inputs]) -> list[Inputs]:
    """The first call on which the two graphs part, since state carries it on, and the worst."""
    if len(steps.graphs) < 2:
        return list(calls[:_MOST_SEARCHED])
    old, new = (run_in_turn(graph, calls) for graph in steps.graphs)
    ratios = {}
    for call, before, after in zip(calls, old, new, strict=True):
        if isinstance(before, RunResult) and (ratio := _sqnr_if_apart(before, after)) is not None:
            ratios[call] = ratio
    worst_first = sorted(ratios, key=lambda call: ratios[call])
    return list(dict.fromkeys([*list(ratios)[:1], *worst_first]))[:_MOST_SEARCHED]


def _sqnr_if_apart(before: RunResult, after: RunResult | UnrunnableError) -> float | None:
    if isinstance(after, UnrunnableError) or len(before.outputs) != len(after.outputs):
        return -math.inf
    found = differences(before, after, tolerances(before))
    if not found or found[0].close:
        return None
    return -math.inf if found[0].sqnr is None else found[0].sqnr


def _fault_on(steps: _Steps, call: Inputs) -> Fault | None:
    """The innermost step that came out the same on the example, and does not on this call."""
    runs: dict[LastRun, LastRun] = defaultdict(LastRun)

    def on_call(state: State) -> State:
        return replace(state, call=call, last_run=runs[state.last_run])

    last = steps.judged[-1]
    if last.check.outcome == "same":
        whole = _judge(last.owed, on_call(steps.old), on_call(steps.new))
        if whole.outcome == "same":
            return None
    same = (each.owed for each in steps.judged if each.check.outcome == "same")
    # What is left of a step whose parts are all right is their rounding, added up.
    suspects = [owed for owed in same if not owed.step.leads_to(owed.new)]
    run_together(on_call(state) for owed in suspects for state in (owed.old, owed.new))
    for owed in suspects:
        old, new = on_call(owed.old), on_call(owed.new)
        check = _judge(owed, old, new)
        if check.outcome == "differs":
            return Fault(owed, replace(check, inputs=call.name), old, new)
    return None


def _judge(owed: OwedCheck, old: State, new: State) -> Check:
    check = judge(owed.step.call.index, old, new, owed.lineage, False, owed.traits)
    if check.outcome != "not checked" or check.difference:
        return check
    # The graph after runs on the example. So PyTorch has its ops, and a failure is the step's.
    with suppress(UnrunnableError):
        old.result()
        graph, inputs = new.graph_and_inputs()
        op = run_job(lambda: _failing_name(graph, inputs), [graph], [inputs])
        if op is not None:
            return replace(check, outcome="differs", nodes=(op,), refused=True)
    return check


def _failing_name(graph: RunnableGraph, inputs: Inputs) -> str | None:
    op = failing_op(graph, inputs)
    return None if op is None or is_assertion(op) else op.name
