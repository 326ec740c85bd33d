"""Finds the first node of an export whose value the eager model never computes.

Eager ops have no names to pair them by. So each tensor that they give is noted by a few sums.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.copies import storage_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, op_by_op
from graphscope.verify.eager.model import EagerModel


def first_unknown_node(model: EagerModel, first: RunResult, calls: Sequence[Inputs]) -> str | None:
    """On the last of `calls`, which the model is given in turn."""
    *earlier, last = calls

    def work() -> str | None:
        model.prepare()
        pairs = zip(first.graph.ops, op_by_op(first.graph, last), strict=False)
        # The graph runs first, since the model may overwrite a weight that it has borrowed.
        marks = [(op, _mark(value) if op.calls else None) for op, value in pairs]
        for call in earlier:
            with suppress(UnrunnableError):
                model.call(call, first)
        with _Computed() as computed:
            model.call(last, first)
        for op, mark in marks:
            if mark is not None and not computed.has(mark):
                return op.name
        return None

    try:
        return run_job(work, [first.graph], calls)
    except UnrunnableError:
        return None


def _mark(value: Any) -> tuple[int, float, float] | None:
    """How many elements a tensor has, their sum and their norm. A view of it all has the same."""
    if storage_of(value) is None or value.is_complex():
        return None
    finite = value.double().nan_to_num(0.0, 0.0, 0.0)
    return value.numel(), float(finite.sum()), float(finite.norm())


class _Computed(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._by_count: dict[int, list[tuple[float, float]]] = defaultdict(list)

    def has(self, mark: tuple[int, float, float]) -> bool:
        count, total, norm = mark
        allowed = 1e-6 * norm * math.sqrt(count)
        others = self._by_count[count]
        return any(abs(total - a) <= allowed and abs(norm - b) <= allowed for a, b in others)

    def __torch_dispatch__(
        self,
        op: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        # An op that has nothing to do, such as a dropout in eval mode, never gets here.
        for leaf in pytree.tree_leaves((args, result)):
            if (mark := _mark(leaf)) is not None:
                count, total, norm = mark
                self._by_count[count].append((total, norm))
        return result
