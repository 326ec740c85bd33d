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
from graphscope.execute.copies import Copies, UnrunnableError, WeightCopy
from graphscope.execute.inputs import Inputs
from graphscope.execute.weights import Weight, Weights
from graphscope.model import Graph, Lineage
from graphscope.verify.rounding.replay import node_values
from graphscope.verify.values.methods import Examples, Method, State

_NO_INPUTS = Inputs((), {})


def placeholders(graph: fx.Graph, snapshot: Graph) -> dict[int, fx.Node]:
    pairs = zip(snapshot.ids, graph.nodes, strict=False)
    return {id_: node for id_, node in pairs if node.op == "placeholder"}


def as_weights(inputs: Mapping[int, fx.Node], examples: Examples) -> Weights:
    """Each is held as a weight is: no run writes to it, and a large one is not copied."""
    return Weights({node.name: examples.get(id_) for id_, node in inputs.items()}, ())


def find(
    method: Method,
    inputs: Mapping[int, fx.Node],
    values: Mapping[int, Any],
    earlier: State | None,
    lineage: Lineage,
    copies: Copies,
) -> None:
    """Gives `method` its examples: the `values` that a step was given, else those of `earlier`."""
    found = _given(inputs, values, copies)
    if earlier and (others := {id_: inputs[id_] for id_ in inputs if id_ not in found}):
        found |= _carried_over(others, earlier, lineage)
    method.examples, method.inputs = found, _NO_INPUTS


def comparable(before: Graph, after: Graph) -> bool:
    """An autocast around the call is in a traced graph, but was not in Dynamo's."""

    def types(graph: Graph) -> list[str]:
        nodes = (graph.by_name.get(str(name)) for name in results(graph))
        return [str(node and node.type) for node in nodes]

    alike = bool(after.nodes) and types(before) == types(after)
    return alike and not torch._C._is_any_autocast_enabled()


def _given(inputs: Mapping[int, fx.Node], values: Mapping[int, Any], copies: Copies) -> Examples:
    found = {}
    for id_ in inputs.keys() & values.keys():
        name, value = inputs[id_].name, values[id_]
        with suppress(UnrunnableError):
            if isinstance(value, torch.Tensor):
                found[id_] = Weight(name, copies.of(name, value))
            elif isinstance(value, int | float):
                found[id_] = Weight(name, WeightCopy(value))
            elif isinstance(value, SYMBOLIC):
                found[id_] = Weight(name, WeightCopy(value.node.hint))
    return found


def _carried_over(inputs: Mapping[int, fx.Node], earlier: State, lineage: Lineage) -> Examples:
    """An input has the value of the node that it was made from. A new one is a gradient."""
    known, names = earlier.method.examples or {}, paths_by_id(earlier.snapshot)
    sources = {id_: next(iter(origins((id_,), lineage, names)), 0) for id_ in inputs}
    found = {id_: known[source] for id_, source in sources.items() if source in known}
    wanted = {id_: names[source] for id_, source in sources.items() if source and id_ not in found}
    with suppress(UnrunnableError):
        values = node_values(earlier.result(), set(wanted.values()))[0] if wanted else {}
        for id_, name in wanted.items():
            found[id_] = Weight(name, WeightCopy(values[name][0]))
    for id_, node in inputs.items():
        if not sources[id_] and (value := _gradient(node)) is not None:
            found[id_] = Weight(node.name, WeightCopy(value))
    return found


def _gradient(node: fx.Node) -> torch.Tensor | None:
    stated = node.meta.get("val")
    if type(node.meta.get("desc")).__name__ != "TangentAOTInput" or not torch.is_tensor(stated):
        return None
    shape, strides = (tuple(map(example_of, each)) for each in (stated.shape, stated.stride()))
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return torch.empty_strided(shape, strides, dtype=stated.dtype, device=stated.device).copy_(
        noise
    )
