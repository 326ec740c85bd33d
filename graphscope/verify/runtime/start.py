"""What the runtime has in a finished program's buffers before the first call."""

from collections.abc import Iterable
from typing import Any

import torch

from graphscope.execute.copies import WeightCopy
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import weights_of
from graphscope.verify.start import started_from


def not_stored(exported: Any) -> set[str]:
    """The names of the buffers without contents in the file, by what the emitter has noted."""
    buffers = exported.graph_signature.inputs_to_buffers
    names = set()
    for node in exported.graph.find_nodes(op="placeholder"):
        if node.name in buffers and not getattr(node.meta.get("spec"), "const", True):
            names.add(buffers[node.name])
    return names


def as_the_runtime_starts(graph: RunnableGraph, managers: Iterable[Any]) -> RunnableGraph:
    """`managers` are what `to_executorch` made of it. A buffer that is not stored has zeros."""
    start = {}
    for manager in managers:
        for method in sorted(manager.methods):
            exported = manager.exported_program(method)
            weights, empty = weights_of(exported), not_stored(exported)
            for weight in weights.placeholders.values():
                if weight is not None and (weight.name in empty or weight.name in weights.writes):
                    fill = torch.zeros_like if weight.name in empty else torch.clone
                    start[weight.name] = WeightCopy(fill(weight.value.detach()), written=True)
    return started_from(graph, start)
