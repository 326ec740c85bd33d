"""Runs the graph on each side of a kept step as far as one node, and gives that node's value."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.diff.counterparts import Pair
from graphscope.execute import operators
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs, copied
from graphscope.execute.interpreter import writes_in_place
from graphscope.execute.isolation import isolated
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.randomness import seeded
from graphscope.execute.run import op_by_op
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.model import GraphscopeError
from graphscope.verify.values.state import State


@dataclass(frozen=True, eq=False)
class NodeValue:
    value: Any
    """A copy of what the node gave when it first ran, before any later op wrote to that."""
    runs: int
    """More than one in a loop."""
    is_taken: bool
    """False in a branch that the inputs do not take. That is run on the same operands."""


def node_values(kept: KeptStep, paths: Pair) -> tuple[Any, Any]:
    """None for a side without a path. A side that cannot run raises a GraphscopeError."""

    def value_on(side: str, state: State | None, path: str | None) -> Any:
        if path is None:
            return None
        try:
            return node_value(state, path).value
        except UnrunnableError as error:
            raise GraphscopeError(f"{path} has no value {side} {kept.call.name}: {error}") from None

    return value_on("before", kept.before, paths.before), value_on("after", kept.after, paths.after)


def node_value(state: State | None, path: str) -> NodeValue:
    """Raises UnrunnableError. An op that fails only after this node has run does no harm."""
    if state is None:
        raise UnrunnableError("only a step on a single method has values; keep a pass inside it")
    graph, inputs = state.graph_and_inputs()
    if path not in graph.by_path:
        raise UnrunnableError("its graph is not run")
    if graph.by_path[path].kind == "subgraph":
        raise UnrunnableError("it names a subgraph")
    if lost := graph.overwritten():
        raise UnrunnableError(f"the weight {lost[0]} has been overwritten or freed since")
    if writes_in_place(graph):
        # A whole run finds the weights that are written to. Only then do later ops see the writes.
        with isolated(), suppress(UnrunnableError):
            state.result()
    return run_job(lambda: _run_to(graph, inputs, path), [graph], [inputs], _time_limit(state))


def _time_limit(state: State) -> float:
    last = state.last_run.result
    if isinstance(last, StoppedError) and last.timed_out:
        return deadlines.after_timeout(state.method.slowest_op)
    return deadlines.after_run(state.method.slowest_op)


def _run_to(graph: RunnableGraph, inputs: Inputs, path: str) -> NodeValue:
    conditions = dict(_conditions(graph, path))
    first: Any = None
    runs = 0
    is_taken = True

    def watch(node_path: str, op: Op, value: Any) -> Any:
        nonlocal first, runs, is_taken
        if runs == 0 and node_path in conditions and bool(value) != conditions[node_path]:
            is_taken = False
        if node_path == path:
            if runs == 0:
                first = copied(value)
            runs += 1
        return value

    try:
        with seeded(), torch.autocast("cpu", enabled=False):
            for _ in op_by_op(graph, inputs, watch):
                if runs > 0:
                    break
    except UnrunnableError:
        # A later op of the node's own subgraph may have failed.
        if runs == 0:
            raise
    if runs == 0:
        raise UnrunnableError(f"{inputs.name} does not reach it")
    if any(map(callable, pytree.tree_leaves(first))):
        raise UnrunnableError("it gives a function or a module")
    return NodeValue(first, runs, is_taken)


def _conditions(graph: RunnableGraph, path: str) -> Iterator[tuple[str, bool]]:
    """For each `cond` around a node, the path of its predicate and the value that leads there."""
    for prefix, level, op in graph.walk():
        if op.kind != "function" or not operators.is_cond(op.target):
            continue
        predicate, on_true, on_false = op.args[:3]
        for branch, outcome in ((on_true, True), (on_false, False)):
            if not (isinstance(predicate, Slot) and isinstance(branch, Slot)):
                continue
            if path.startswith(f"{prefix}{level.ops[branch.index].attribute}/"):
                yield prefix + level.ops[predicate.index].name, outcome
