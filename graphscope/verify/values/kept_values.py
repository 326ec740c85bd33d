"""Runs a graph again for the values of some nodes, which are to be the inputs of another graph."""

from collections.abc import Container
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult, node_values


def first_values(ran: RunResult, wanted: Container[str]) -> dict[str, Any]:
    """By path, what each node gave when it first ran, if that is tensors or numbers."""

    def work() -> dict[str, Any]:
        values = node_values(ran, wanted).values
        return {path: runs[0] for path, runs in values.items() if _is_data(runs[0])}

    return run_again(work, ran)


def _is_data(value: Any) -> bool:
    data = torch.Tensor | int | float | None
    return all(isinstance(leaf, data) for leaf in pytree.tree_leaves(value))
