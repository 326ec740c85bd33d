"""Finds a result that a step has left channels-last, in a backend where that moves its elements.

PyTorch computes the same values in either memory format. Such a backend really transposes, and its
caller reads the result as it lies.
"""

import torch

from graphscope.analysis.operators import results
from graphscope.execute import meta
from graphscope.execute.run import RunResult
from graphscope.model import Check, Graph, TensorType
from graphscope.verify.values.culprit import producer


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
