"""Says which of the user's data each value of a graph was computed from.

The answer follows the edges, and never looks at values: a transposed weight, a row of an embedding
and a layer's output all give weights away, though none of them equals one.
"""

import enum
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx, nn
from torch._ops import HigherOrderOperator

from graphscope.execute.copies import storage_of
from graphscope.experiments.shrink.source import attribute

_aten = torch.ops.aten
_READ_SIZES_ONLY = (
    _aten.sym_size.int,
    _aten.sym_stride.int,
    _aten.sym_numel.default,
    _aten.sym_storage_offset.default,
)


class Provenance(enum.Flag):
    CODE = 0
    """The model's code alone, as for the result of `arange`."""
    INPUTS = enum.auto()
    WEIGHTS = enum.auto()
    """Parameters, buffers and constant tensors."""


def provenances(module: fx.GraphModule, inputs: Mapping[fx.Node, Any]) -> dict[fx.Node, Provenance]:
    result: dict[fx.Node, Provenance] = {}
    # What an op writes in place may be read through any other view, so it counts from then on.
    written = Provenance.CODE
    for node in module.graph.nodes:
        if node.op == "placeholder":
            is_weight = _is_weight(inputs[node], module)
            result[node] = Provenance.WEIGHTS if is_weight else Provenance.INPUTS
        elif node.op == "get_attr":
            is_branch = isinstance(attribute(node), fx.GraphModule)
            result[node] = Provenance.CODE if is_branch else Provenance.WEIGHTS
        elif node.op != "call_function" or node.target in _READ_SIZES_ONLY:
            result[node] = Provenance.CODE
        else:
            result[node] = written
            for given in node.all_input_nodes:
                result[node] |= result[given]
            if _may_write(node):
                written |= result[node]
    return result


def _is_weight(example: Any, module: fx.GraphModule) -> bool:
    """Whether an example input is a parameter, or shares its memory with a weight of the model."""
    if isinstance(example, nn.Parameter):
        return True
    storage = storage_of(example)
    weights = (*module.parameters(), *module.buffers())
    return storage is not None and any(storage_of(weight) is storage for weight in weights)


def _may_write(node: fx.Node) -> bool:
    """Whether a call may write to a tensor that it is given."""
    if isinstance(node.target, HigherOrderOperator):
        return True
    schema = getattr(node.target, "_schema", None)
    return schema is not None and bool(schema.is_mutable)
