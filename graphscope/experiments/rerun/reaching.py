"""Finds the values that really reach the graph of a kept step."""

from collections.abc import Mapping
from dataclasses import replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, arguments
from graphscope.execute.runnable import RunnableGraph
from graphscope.verify.values.kept_values import first_values
from graphscope.verify.values.state import State


def inputs_reaching(state: State | None, branch: tuple[str, ...], lifted: bool) -> Inputs | str:
    """They are flat, or why they are unknown. Weights are among them unless they are `lifted`."""
    if state is None:
        return "the step was given several methods; keep a pass inside it"
    graph, inputs = state.graph, state.inputs
    if isinstance(inputs, str):
        return inputs
    if isinstance(graph, str):
        return inputs if lifted else graph
    try:
        if branch:
            return _of_branch(state, graph, branch, inputs.name)
        return _flat(graph, inputs, lifted)
    except UnrunnableError as error:
        return error.reason


def other_inputs(
    states: Mapping[str | None, State], branch: tuple[str, ...], lifted: bool
) -> tuple[Inputs, ...]:
    """Likewise, the batches of `data=` and the other sizes of a whole method."""
    if branch or len(states) != 1:
        return ()
    (state,) = states.values()
    calls = (replace(state, call=call) for call in state.method.other_calls)
    found = (inputs_reaching(on_call, (), lifted) for on_call in calls)
    return tuple(inputs for inputs in found if isinstance(inputs, Inputs))


def _flat(graph: RunnableGraph, inputs: Inputs, lifted: bool) -> Inputs:
    values = arguments(graph, inputs)
    if not lifted:
        given = iter(values)
        weights = graph.weights.placeholders.values()
        values = [next(given) if weight is None else weight.value.value for weight in weights]
    previous = inputs.previous and _flat(graph, inputs.previous, lifted)
    return replace(inputs, args=tuple(values), kwargs={}, previous=previous)


def _of_branch(state: State, graph: RunnableGraph, branch: tuple[str, ...], name: str) -> Inputs:
    prefix = "".join(f"{part}/" for part in branch)
    paths = [op.path for op in graph.walk() if op.prefix == prefix and op.op.kind == "input"]
    values = first_values(state.result(), set(paths))
    if any(path not in values for path in paths):
        raise UnrunnableError(f"the branch {branch[-1]} is not taken on {name}")
    return Inputs(tuple(values[path] for path in paths), {}, name)
