"""Runs the ops of a RunnableGraph in PyTorch, one at a time."""

import inspect
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.copies import WeightCopy, identical, module_copy
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import copied
from graphscope.execute.job import current_job
from graphscope.execute.randomness import seeded
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.execute.shared_weights import ScratchCopies, SharedWeights

Tap: TypeAlias = Callable[[str, Op, Any], Any]
"""Sees each node's path, op and value, and gives the value, or the elements, to go on with."""

_LONGEST_MESSAGE = 160


def writes_in_place(graph: RunnableGraph) -> bool:
    """False only if no op can write to a weight or to another op's value."""
    if any(level.weights.mutates for level in (graph, *graph.subgraphs)):
        return True
    return any(may_write(op) for op in graph.by_path.values())


def may_write(op: Op) -> bool:
    if op.kind != "function":
        return op.calls
    # The ops of a branch or a delegate are looked at on their own.
    if operators.is_cond(op.target) or operators.is_delegate_call(op.target):
        return False
    return not operators.only_reads(op.target)


class Interpreter:
    """One run of one graph."""

    def __init__(self, graph: RunnableGraph, tap: Tap | None) -> None:
        self._graph = graph
        self._tap = tap
        self._job = current_job.get()
        self._in_place = writes_in_place(graph)
        self._loops = 0
        """How many loops are running."""
        self._op_began = time.monotonic()
        self.weights = SharedWeights(self._in_place)
        self.untaken: list[tuple[Any, ...] | None] = []
        self.epsilon = 0.0
        self.own_epsilons: list[float] = []
        """For each op of the outermost graph, of the coarsest floating type that it met."""
        self.slowest_op = 0.0

    def run(self, inputs: Sequence[Any]) -> Any:
        return self._run_level(self._graph, inputs, "")

    def op_by_op(self, inputs: Sequence[Any]) -> Iterator[Any]:
        return self._values(self._graph, inputs, "")

    def _run_level(self, graph: RunnableGraph, inputs: Sequence[Any], prefix: str) -> Any:
        (outputs,) = deque(self._values(graph, inputs, prefix), maxlen=1)
        return outputs

    def _values(self, graph: RunnableGraph, inputs: Sequence[Any], prefix: str) -> Iterator[Any]:
        """Yields the value of each op of one level. The last is what the graph returns."""
        if len(inputs) != len(graph.inputs):
            counts = f"takes {len(graph.inputs)} inputs and is given {len(inputs)}"
            raise UnrunnableError(f"{prefix.removesuffix('/')} {counts}")
        unread_inputs = iter(inputs)
        live: dict[int, Any] = {}
        for index, op in enumerate(graph.ops):
            path = prefix + op.name
            self._begin(path)
            if not prefix:
                self.own_epsilons.append(0.0)
            value = next(unread_inputs) if op.kind == "input" else self._run_op(op, live, prefix)
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                self._note_type(op, value.dtype)
            if self._tap is not None:
                value = self._with_elements(value, self._tap(path, op, value))
            if op.kind == "output":
                yield self._write_back(graph, inputs, value)
                return
            yield value
            if index in graph.last_reads:
                live[index] = value
            for read in op.reads:
                if graph.last_reads[read] == index:
                    live.pop(read, None)
        raise UnrunnableError("the graph has no output")

    def _begin(self, path: str) -> None:
        self._job.note(path, in_loop=self._loops > 0)
        if self._loops == 0:
            now = time.monotonic()
            self.slowest_op = max(self.slowest_op, now - self._op_began)
            self._op_began = now

    def _note_type(self, op: Op, dtype: torch.dtype) -> None:
        epsilon = _epsilon_of(dtype)
        self.own_epsilons[-1] = max(self.own_epsilons[-1], epsilon)
        if op.reads:
            self.epsilon = max(self.epsilon, epsilon)

    def _run_op(self, op: Op, live: dict[int, Any], prefix: str) -> Any:
        def fetch(argument: Any) -> Any:
            if isinstance(argument, Slot):
                return live[argument.index]
            if isinstance(argument, WeightCopy):
                return self.weights.value("a literal", argument)
            return argument

        args = _map_arguments(op.args, fetch)
        kwargs = _map_arguments(op.kwargs or {}, fetch)
        try:
            return self._value_of(op, args, kwargs, prefix)
        except UnrunnableError:
            raise
        except Exception as error:  # noqa: BLE001 - an op may raise anything
            raise _failure(prefix + op.name, op, error) from None

    def _value_of(self, op: Op, args: Any, kwargs: Any, prefix: str) -> Any:
        inner_prefix = f"{prefix}{op.attribute}/"
        if op.kind == "output":
            return args[0]
        if op.kind == "weight":
            return self.weights.value(op.attribute, op.target)
        if op.kind == "subgraph":
            return lambda *inputs: self._run_level(op.target, inputs, inner_prefix)
        if op.kind == "call_subgraph":
            return self._run_level(op.target, args, inner_prefix)
        if operators.is_delegate_call(op.target):
            delegate, *operands = args
            results = delegate(*operands)
            return results[0] if op.unpacks else results
        if operators.is_cond(op.target):
            return self._cond(*args)
        if operators.is_higher_order(op.target) and any(map(inspect.isfunction, args)):
            return self._higher_order(op, args, kwargs)
        if operators.only_reads(op.target) and not operators.is_custom(op.target):
            value = self._job.call(op.target, lambda: op.target(*args, **kwargs))
        else:
            value = self._job.call(op.target, lambda: self._call_on_copies(op, args, kwargs))
        if op.kind != "module" and operators.leaves_unset(op.target) and torch.is_tensor(value):
            value.detach().zero_()
        return value.clamp(*op.clamp) if op.clamp else value

    def _cond(self, predicate: Any, on_true: Any, on_false: Any, operands: Any) -> Any:
        """The example inputs reach one branch, and a pass may break either. So both are run."""
        taken, other = (on_true, on_false) if predicate else (on_false, on_true)
        try:
            with seeded():
                self.untaken.append(tuple(pytree.tree_leaves(other(*copied(operands)))))
        except StoppedError:
            raise
        except UnrunnableError:
            self.untaken.append(None)
        return taken(*operands)

    def _higher_order(self, op: Op, args: Any, kwargs: Any) -> Any:
        """It leaves the work to its subgraphs, whose ops are watched one by one."""
        if not operators.is_while_loop(op.target):
            return op.target(*args, **kwargs)
        self._loops += 1
        try:
            return op.target(*args, **kwargs)
        finally:
            self._loops -= 1

    def _call_on_copies(self, op: Op, args: Any, kwargs: Any) -> Any:
        """Calls an op that may write, on scratch copies of any shared weights that it is given."""
        scratch = ScratchCopies(self.weights)

        def module_tensor(name: str, weight: WeightCopy) -> Any:
            # The statistics that a fake quantizer gathers are no result of the model.
            if operators.quantizes(op.target):
                return weight.value.clone()
            return scratch.of(self.weights.value(name, weight))

        args, kwargs = _map_arguments((args, kwargs), scratch.of)
        if op.kind == "method":
            owner, *operands = args
            value = getattr(owner, op.target)(*operands, **kwargs)
        elif op.kind == "module":
            value = module_copy(op.target, op.attribute, module_tensor).forward(*args, **kwargs)
        else:
            value = op.target(*args, **kwargs)
        scratch.note_writes(value)
        return value

    def _with_elements(self, value: Any, elements: Any) -> Any:
        """What a tap gave, in the layout of `value`; in its memory where aliases may read that."""
        if elements is value:
            return value
        new_leaves = iter(pytree.tree_leaves(elements))

        def replaced(old: Any) -> Any:
            new = next(new_leaves)
            if not (torch.is_tensor(old) and torch.is_tensor(new)) or identical(new, old):
                return old
            is_writable = 0 not in old.stride() and not self.weights.is_shared(old)
            if self._in_place and is_writable:
                return old.copy_(new)
            return torch.empty_like(old).copy_(new)

        return pytree.tree_map(replaced, value)

    def _write_back(self, graph: RunnableGraph, inputs: Sequence[Any], outputs: Any) -> Any:
        """Turns the outputs that stand for mutations into the writes that they mean."""
        if not graph.weights.mutates:
            return outputs
        targets: dict[str | int, Any] = dict(enumerate(inputs))
        for op in graph.ops:
            if op.kind == "weight":
                targets[op.attribute] = self.weights.value(op.attribute, op.target)
        results = []
        # As in `ExportedProgram.module()`, an output that is a view sees the writes before it.
        for target, value in zip(graph.weights.writes, outputs, strict=True):
            if target is None:
                results.append(value)
            elif target in targets:
                self._write(target, targets[target], value)
        return tuple(copied(results))

    def _write(self, name: str | int, tensor: Any, value: Any) -> None:
        if self.weights.is_shared(tensor):
            self.weights.note_write(tensor)
            return
        try:
            tensor.copy_(copied(value))
        except (RuntimeError, TypeError) as error:
            raise UnrunnableError(f"{name} cannot be written", str(error)) from None


@cache
def _epsilon_of(dtype: torch.dtype) -> float:
    try:
        return torch.finfo(dtype).eps
    except RuntimeError:  # A packed type, such as two float4 in a byte.
        return 0.5


def _map_arguments(value: Any, function: Callable[[Any], Any]) -> Any:
    """Like fx's map_aggregate, but gives ordinary lists and dicts, which every operator takes."""
    if isinstance(value, list):
        return [_map_arguments(item, function) for item in value]
    if isinstance(value, dict):
        return {key: _map_arguments(item, function) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(_map_arguments(item, function) for item in value)
    if isinstance(value, tuple | slice):
        return fx.node.map_aggregate(value, function)
    return function(value)


def _failure(path: str, op: Op, error: Exception) -> UnrunnableError:
    reason = f"{path} ({operators.name_of(op.target)}) does not run in PyTorch"
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, NotImplementedError) and "Could not run" in first_line:
        return UnrunnableError(f"{reason}: it has no PyTorch kernel")
    return UnrunnableError(f"{reason}: {type(error).__name__}", first_line[:_LONGEST_MESSAGE])
