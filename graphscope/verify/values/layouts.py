"""Finds an input or a result in the wrong memory format, in a backend where that matters.

PyTorch computes the same values in either memory format. Such a backend really transposes, and its
caller reads the result as it lies.
"""

import torch

from graphscope.analysis.operators import results
from graphscope.execute import meta
from graphscope.execute.run import RunResult
from graphscope.model import Check, Graph, Node, TensorType
from graphscope.verify.values.culprit import producer


def unturned_input(step: int, old_snapshot: Graph, new_snapshot: Graph) -> Check | None:
    reader = _channels_last_reader(new_snapshot)
    if reader is None or _channels_last_reader(old_snapshot) is not None:
        return None
    detail = f"{reader.name} takes the contiguous input {reader.operands[0]} for channels-last"
    sentence = f"No copy to channels-last comes before {reader.name}."
    return Check(step, "values", "differs", detail, (reader.name,), node_detail=sentence)


def _channels_last_reader(graph: Graph) -> Node | None:
    """An op that is marked channels-last, and reads an input that is marked as not."""
    for key in meta.layout_keys():
        for node in graph.nodes:
            if not node.meta.get(key) or not node.operands or "memory_format" in node.kwargs:
                continue
            source = graph.by_name[node.operands[0]]
            is_input = source.op == "placeholder" and source.constant is None
            if is_input and source.meta.get(key) is False:
                return node
    return None


def turned_output(
    step: int, before: RunResult, after: RunResult, old_snapshot: Graph, new_snapshot: Graph
) -> Check | None:
    old_names, new_names = results(old_snapshot), results(new_snapshot)
    if not len(old_names) == len(new_names) == len(after.outputs):
        return None
    for position, (old, new) in enumerate(zip(before.outputs, after.outputs, strict=True)):
        if not (_is_channels_last(new) and torch.is_tensor(old) and old.is_contiguous()):
            continue
        stated = old_snapshot.by_name[str(old_names[position])].type
        was_contiguous = isinstance(stated, TensorType) and stated.dim_order is None
        if was_contiguous and meta.carried_key(new_snapshot, meta.layout_keys()):
            node = producer(after.graph, str(new_names[position]))
            what = "the output" if len(after.outputs) == 1 else f"output {position}"
            detail = f"{what} is channels-last, and its readers expect it contiguous"
            sentence = f"Nothing turns {node} back after a copy to channels-last."
            return Check(step, "values", "differs", detail, (node,), node_detail=sentence)
    return None


def _is_channels_last(value: object) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    return value.is_contiguous(memory_format=torch.channels_last) and not value.is_contiguous()
