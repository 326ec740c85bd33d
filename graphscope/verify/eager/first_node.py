"""Finds the first node of an export whose value the eager model never computes.

Eager ops have no names to pair them by. So each tensor that they give is noted by a few sums.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.copies import storage_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, op_by_op
from graphscope.verify.eager.model import EagerModel


class _Mark(NamedTuple):
    """Of a tensor. A view of all of it has the same."""

    elements: int
    total: float
    norm: float

    def matches(self, other: "_Mark") -> bool:
        allowed = 1e-6 * self.norm * math.sqrt(self.elements)
        apart = max(abs(self.total - other.total), abs(self.norm - other.norm))
        return self.elements == other.elements and apart <= allowed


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
            if mark is not None and not computed.has(op.target, mark):
                return op.name
        return None

    try:
        return run_job(work, [first.graph], calls)
    except UnrunnableError:
        return None


def _mark(value: Any) -> _Mark | None:
    if storage_of(value) is None or value.is_complex():
        return None
    finite = value.double().nan_to_num(0.0, 0.0, 0.0)
    return _Mark(value.numel(), float(finite.sum()), float(finite.norm()))


class _Computed(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._results: dict[Any, set[_Mark]] = defaultdict(set)
        """By operator."""
        self._all: set[_Mark] = set()

    def has(self, operator: Any, mark: _Mark) -> bool:
        """An operator that is made of others is not seen here. Any of those may give its value."""
        return any(map(mark.matches, self._results.get(operator, self._all)))

    def __torch_dispatch__(
        self,
        op: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        self._results[op] |= _marks(result)
        # An op that has nothing to do, such as a dropout in eval mode, gives another's operand.
        self._all |= _marks((args, result))
        return result


def _marks(values: Any) -> set[_Mark]:
    marks = map(_mark, pytree.tree_leaves(values))
    return {mark for mark in marks if mark is not None}
