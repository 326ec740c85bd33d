"""Runs a RunnableGraph in PyTorch, op by op."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch._ops import HigherOrderOperator
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.copies import (
    UnrunnableError,
    WeightCopy,
    identical,
    module_copy,
    storage_of,
)
from graphscope.execute.inputs import Inputs, arguments, copied
from graphscope.execute.isolation import seeded
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.execute.silence import native_silenced, torch_silenced

Tap: TypeAlias = Callable[[str, Op, Any], Any]
"""Sees each node's path, op and value, and gives the value, or the elements, to go on with."""

_CONTROL = ("cond", "executorch_call_delegate")


@dataclass(frozen=True, eq=False)
class Result:
    graph: RunnableGraph
    inputs: Inputs
    outputs: tuple[Any, ...]
    writes: Mapping[str, torch.Tensor]
    """The buffers and inputs that the run changed, by a phrase that names them."""
    initial: Mapping[str, torch.Tensor]
    """What those held before."""
    untaken: tuple[tuple[Any, ...] | None, ...]
    """For each `cond`, what the other branch gives; None if it cannot run on these operands."""
    epsilon: float
    """Of the coarsest floating type that was computed in."""


def run(graph: RunnableGraph, inputs: Inputs, tap: Tap | None = None) -> Result:
    """Raises UnrunnableError, naming the node, if any op does."""
    if lost := graph.overwritten():
        raise UnrunnableError(f"the weight {lost[0]} has been overwritten or freed since")
    originals = arguments(graph, inputs)
    state = _Run(writes_in_place(graph), tap)
    own = copied(originals)
    with seeded():
        outputs = torch_silenced(lambda: state.graph(graph, own, ""))
    if state.touched and tap is None:
        # Those writes went to scratch copies. Now it is known which weights a run must clone.
        for weight in state.touched:
            weight.value, weight.sums, weight.written = weight.value.clone(), None, True
        return run(graph, inputs)
    writes, initial = {}, {}
    for position, (old, new) in enumerate(zip(originals, own, strict=True)):
        pairs = zip(pytree.tree_leaves(old), pytree.tree_leaves(new), strict=False)
        for count, (was, now) in enumerate(pairs):
            if isinstance(was, torch.Tensor) and not identical(was, now):
                name = f"input {position}" + (f".{count}" if count else "")
                writes[name], initial[name] = now, was
    for weight, (name, now) in state.weights.items():
        if not identical(weight.value, now):
            writes[f"buffer {name}"], initial[f"buffer {name}"] = now, weight.value
    leaves = tuple(copied(x) if state.shares(x) else x for x in pytree.tree_leaves(outputs))
    return Result(graph, inputs, leaves, writes, initial, tuple(state.untaken), state.epsilon)


def op_by_op(graph: RunnableGraph, inputs: Inputs, tap: Tap | None = None) -> Iterator[Any]:
    """Yields each op's value, and keeps it only as long as a later op reads it."""
    return _Run(writes_in_place(graph), tap).values(graph, copied(arguments(graph, inputs)), "")


def writes_in_place(graph: RunnableGraph) -> bool:
    """False only if no op can write to a weight or to another op's value."""
    return any(
        op.kind in ("method", "module")
        or any(write is not None for write in owner.weights.writes)
        or (
            op.kind == "function"
            and not operators.only_reads(op.target)
            and getattr(op.target, "_name", None) not in _CONTROL
        )
        for _, owner, op in graph.walk()
    )


class _Run:
    def __init__(self, in_place: bool, tap: Tap | None) -> None:
        self._in_place = in_place
        self._tap = tap
        self.weights: dict[WeightCopy, tuple[str, torch.Tensor]] = {}
        """The clones that this run writes to."""
        self._shared: dict[Any, set[WeightCopy]] = {}
        """The other weights, by storage: the run reads them where they are."""
        self.touched: set[WeightCopy] = set()
        """Those of them that an op tried to write to."""
        self.untaken: list[tuple[Any, ...] | None] = []
        self.epsilon = 0.0

    def shares(self, value: Any) -> bool:
        return storage_of(value) in self._shared

    def graph(self, graph: RunnableGraph, given: Sequence[Any], prefix: str) -> Any:
        return deque(self.values(graph, given, prefix), maxlen=1)[0]

    def values(self, graph: RunnableGraph, given: Sequence[Any], prefix: str) -> Iterator[Any]:
        if len(given) != len(graph.inputs):
            raise UnrunnableError(
                f"{prefix[:-1]} takes {len(graph.inputs)} inputs and is given {len(given)}"
            )
        values: dict[int, Any] = {}
        pending = iter(given)

        def fetch(item: Any) -> Any:
            if isinstance(item, Slot):
                return values[item.index]
            return self._weight("a literal", item) if isinstance(item, WeightCopy) else item

        for index, op in enumerate(graph.ops):
            args, kwargs = _mapped(op.args, fetch), _mapped(op.kwargs or {}, fetch)
            try:
                value = next(pending) if op.kind == "input" else self._op(op, args, kwargs, prefix)
            except UnrunnableError:
                raise
            except Exception as error:  # noqa: BLE001
                raise UnrunnableError(_failure(prefix, op, error)) from None
            if isinstance(value, torch.Tensor) and value.is_floating_point() and op.reads:
                self.epsilon = max(self.epsilon, torch.finfo(value.dtype).eps)
            if self._tap and (other := self._tap(prefix + op.name, op, value)) is not value:
                value = self._take(other, value)
            if op.kind == "output":
                yield self._write_back(graph, given, value)
                return
            yield value
            if index in graph.last_reads:
                values[index] = value
            for read in op.reads:
                if graph.last_reads[read] == index:
                    values.pop(read, None)
        raise UnrunnableError("the graph has no output")

    def _op(self, op: Op, args: Any, kwargs: Any, prefix: str) -> Any:
        if op.kind == "output":
            return args[0]
        if op.kind == "weight":
            return self._weight(op.attribute, op.target)
        if op.kind == "subgraph":
            return lambda *given: self.graph(op.target, given, f"{prefix}{op.attribute}/")
        if op.kind == "call_subgraph":
            return self.graph(op.target, args, f"{prefix}{op.attribute}/")
        control = getattr(op.target, "_name", None)
        if control == "executorch_call_delegate":
            results = args[0](*args[1:])
            return results[0] if op.unpacks else results
        if control == "cond":
            return self._cond(*args)
        custom = operators.is_custom(op.target)
        # An op that is given a subgraph leaves the work to that, which is guarded op by op.
        if any(map(inspect.isfunction, args)) and isinstance(op.target, HigherOrderOperator):
            return op.target(*args, **kwargs)
        if operators.only_reads(op.target) and not custom:
            value = op.target(*args, **kwargs)
        else:
            with native_silenced() if custom else nullcontext():
                value = self._guarded(op, args, kwargs)
        return value.clamp(*op.clamp) if op.clamp else value

    def _guarded(self, op: Op, args: Any, kwargs: Any) -> Any:
        """Calls an op that may write, on scratch copies of any shared weights that it is given."""
        lent = []

        def scratch(value: Any) -> Any:
            if not self.shares(value):
                return value
            lent.append((value, value.clone()))
            return lent[-1][1]

        def swap(name: str, weight: WeightCopy) -> Any:
            # The statistics that a fake quantizer gathers are no result of the model.
            private = operators.quantizes(op.target)
            return weight.value.clone() if private else scratch(self._weight(name, weight))

        args, kwargs = _mapped((args, kwargs), scratch)
        if op.kind == "method":
            value = getattr(args[0], op.target)(*args[1:], **kwargs)
        elif op.kind == "module":
            value = module_copy(op.target, op.attribute, swap).forward(*args, **kwargs)
        else:
            value = op.target(*args, **kwargs)
        results = list(map(storage_of, pytree.tree_leaves(value)))
        for old, new in lent:
            if storage_of(new) in results or not identical(old, new):
                self.touched |= self._shared[storage_of(old)]
        return value

    def _take(self, other: Any, value: Any) -> Any:
        """`other`'s elements in `value`'s layout; in its own memory where aliases may read that."""
        sources = iter(pytree.tree_leaves(other))

        def leaf(old: Any) -> Any:
            new = next(sources)
            if not (torch.is_tensor(old) and torch.is_tensor(new)) or identical(new, old):
                return old
            own = self._in_place and 0 not in old.stride() and not self.shares(old)
            return (old if own else torch.empty_like(old)).copy_(new)

        return pytree.tree_map(leaf, value)

    def _cond(self, predicate: Any, on_true: Any, on_false: Any, operands: Any) -> Any:
        taken, other = (on_true, on_false) if predicate else (on_false, on_true)
        # The example inputs reach one branch, and a pass may break either.
        try:
            with seeded():
                self.untaken.append(tuple(pytree.tree_leaves(other(*copied(operands)))))
        except UnrunnableError:
            self.untaken.append(None)
        return taken(*operands)

    def _weight(self, name: str, weight: WeightCopy) -> Any:
        if not weight.written and (storage := storage_of(weight.value)) is not None:
            self._shared.setdefault(storage, set()).add(weight)
            return weight.value
        if not (weight.written or (self._in_place and isinstance(weight.value, torch.Tensor))):
            return weight.value
        if weight not in self.weights:
            self.weights[weight] = name, weight.value.clone()
        return self.weights[weight][1]

    def _write_back(self, graph: RunnableGraph, given: Sequence[Any], outputs: Any) -> Any:
        """Turns the outputs that stand for mutations into the writes that they mean."""
        writes = graph.weights.writes
        if all(write is None for write in writes):
            return outputs
        places: dict[str | int, Any] = dict(enumerate(given))
        for op in graph.ops:
            if op.kind == "weight":
                places[op.attribute] = self._weight(op.attribute, op.target)
        # An output may be a view of something that is about to be overwritten.
        pairs = list(zip(writes, copied(list(outputs)), strict=True))
        for write, value in pairs:
            if write in places and self.shares(places[write]):
                self.touched |= self._shared[storage_of(places[write])]
            elif write in places:
                try:
                    places[write].copy_(value)
                except (RuntimeError, TypeError) as error:
                    raise UnrunnableError(f"{write} cannot be written: {error}") from None
        return tuple(value for write, value in pairs if write is None)


def _mapped(value: Any, fetch: Callable[[Any], Any]) -> Any:
    """Like fx's map_aggregate, but gives ordinary lists and dicts, which every operator takes."""
    if isinstance(value, list):
        return [_mapped(item, fetch) for item in value]
    if isinstance(value, dict):
        return {key: _mapped(item, fetch) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(_mapped(item, fetch) for item in value)
    if isinstance(value, tuple | slice):
        return fx.node.map_aggregate(value, fetch)
    return fetch(value)


def _failure(prefix: str, op: Op, error: Exception) -> str:
    lines = str(error).strip().splitlines()
    message = f"{type(error).__name__}: {lines[0][:160]}" if lines else type(error).__name__
    if isinstance(error, NotImplementedError) and "Could not run" in message:
        message = "it has no PyTorch kernel"
    return f"{prefix}{op.name} ({operators.name_of(op.target)}) does not run in PyTorch: {message}"
