"""Finds a value for each placeholder of a compiled graph, whose inputs change on the way."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from graphscope.analysis.lineage import origins
from graphscope.analysis.operators import results
from graphscope.capture.snapshot.value_types import SYMBOLIC, example_of
from graphscope.capture.steps.failures import paths_by_id
from graphscope.execute.copies import Copies, WeightCopy
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.weights import LiftedWeights, Weight
from graphscope.model import Graph, Lineage
from graphscope.verify.values.gradients import gradient_phrases, input_names
from graphscope.verify.values.kept_values import first_values
from graphscope.verify.values.state import CheckedMethod, Examples, State

_NO_INPUTS = Inputs((), {})


def placeholders(graph: fx.Graph, snapshot: Graph) -> dict[int, fx.Node]:
    """By their ids."""
    pairs = zip(snapshot.ids, graph.nodes, strict=False)
    return {id_: node for id_, node in pairs if node.op == "placeholder"}


def as_weights(inputs: Mapping[int, fx.Node], examples: Examples) -> LiftedWeights:
    """Each is held as a weight is: no run writes to it, and a large one is not copied."""
    return LiftedWeights({node.name: examples.get(id_) for id_, node in inputs.items()}, ())


def find(
    method: CheckedMethod,
    inputs: Mapping[int, fx.Node],
    values: Mapping[int, Any],
    earlier: State | None,
    lineage: Lineage,
    copies: Copies,
) -> None:
    """Gives `method` its examples: the `values` that a step was given, else those of `earlier`."""
    found = _given(inputs, values, copies)
    others = {id_: node for id_, node in inputs.items() if id_ not in found}
    if earlier is not None and others:
        found |= _carried_over(others, earlier, lineage)
    method.examples = found
    method.inputs = _NO_INPUTS
    if earlier is not None and inputs:
        method.traced_inputs = earlier.method.traced_inputs or input_names(earlier.snapshot)
        graph = next(iter(inputs.values())).graph
        method.gradients = gradient_phrases(graph, method.traced_inputs)


def comparable(before: Graph, after: Graph) -> bool:
    # An autocast around the call is in a traced graph, but was not in Dynamo's.
    if not after.nodes or torch._C._is_any_autocast_enabled():
        return False
    return _result_types(before) == _result_types(after)


def _result_types(graph: Graph) -> list[str]:
    nodes = [graph.by_name.get(str(name)) for name in results(graph)]
    return [str(None if node is None else node.type) for node in nodes]


def _given(inputs: Mapping[int, fx.Node], values: Mapping[int, Any], copies: Copies) -> Examples:
    found = {}
    for id_ in inputs.keys() & values.keys():
        name, value = inputs[id_].name, values[id_]
        if isinstance(value, torch.Tensor):
            with suppress(UnrunnableError):
                found[id_] = Weight(name, copies.of(name, value))
        elif isinstance(value, int | float):
            found[id_] = Weight(name, WeightCopy(value))
        elif isinstance(value, SYMBOLIC):
            found[id_] = Weight(name, WeightCopy(value.node.hint))
    return found


def _carried_over(inputs: Mapping[int, fx.Node], earlier: State, lineage: Lineage) -> Examples:
    """An input has the value of the node that it was made from. A new one is a gradient."""
    known = earlier.method.examples or {}
    paths = paths_by_id(earlier.snapshot)
    found = {}
    to_compute: dict[int, str] = {}
    for id_, node in inputs.items():
        source = next(iter(origins((id_,), lineage, paths)), None)
        if source is None:
            if (gradient := _gradient(node)) is not None:
                found[id_] = Weight(node.name, WeightCopy(gradient))
        elif source in known:
            found[id_] = known[source]
        else:
            to_compute[id_] = paths[source]
    if to_compute:
        with suppress(UnrunnableError):
            values = first_values(earlier.result(), set(to_compute.values()))
            for id_, path in to_compute.items():
                if path in values:
                    found[id_] = Weight(path, WeightCopy(values[path]))
    return found


def _gradient(node: fx.Node) -> torch.Tensor | None:
    stated = node.meta.get("val")
    # AOTAutograd describes each input by an object of a private class.
    is_gradient = type(node.meta.get("desc")).__name__ == "TangentAOTInput"
    if not is_gradient or not torch.is_tensor(stated):
        return None
    shape = [example_of(size) for size in stated.shape]
    strides = [example_of(stride) for stride in stated.stride()]
    gradient = torch.empty_strided(shape, strides, dtype=stated.dtype, device=stated.device)
    return gradient.copy_(torch.randn(shape, generator=torch.Generator().manual_seed(0)))
