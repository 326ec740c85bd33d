"""Runs a RunnableGraph on some inputs, and gathers all that it gives and writes.

These functions work only inside a job: see `jobs/launch.py`.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.copies import WeightCopy, identical, storage_of
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs, arguments, copied
from graphscope.execute.interpreter import Interpreter, Tap, writes_in_place
from graphscope.execute.job import current_job
from graphscope.execute.randomness import Draws, seeded
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.execute.shared_weights import Clone

_ASSERTIONS = ("aten::_assert", "aten::sym_constrain_range", "aten::_functional_assert")


@dataclass(frozen=True, eq=False)
class Write:
    """A buffer or an input that a run changed."""

    before: torch.Tensor
    after: torch.Tensor
    buffer: str | None = None
    """Its name in the model. None for an input."""
    weight: WeightCopy | None = None
    """The graph's copy of that buffer."""


@dataclass(frozen=True, eq=False)
class RunResult:
    graph: RunnableGraph
    inputs: Inputs
    outputs: tuple[Any, ...]
    writes: Mapping[str, Write]
    """By a phrase that names what was written: `input 0`, `buffer cache`."""
    untaken: tuple[tuple[Any, ...] | None, ...]
    """For each `cond`, what the other branch gives; None if it cannot run on these operands."""
    epsilon: float
    """Of the coarsest floating type that was computed in."""
    slowest_op: float
    """The seconds that the slowest op took. A whole loop counts as one op."""
    own_epsilons: tuple[float, ...] = ()
    """For each op of the outermost graph. Empty if the types need not be told apart."""

    @property
    def bytes(self) -> int:
        """Of the dense tensors that it holds, beside its inputs."""
        written = [write.after for write in self.writes.values()]
        leaves = pytree.tree_leaves((self.outputs, written, self.untaken))
        return sum(leaf.nbytes for leaf in leaves if storage_of(leaf) is not None)

    @property
    def written_buffers(self) -> set[str]:
        return {write.buffer for write in self.writes.values() if write.buffer is not None}

    def as_the_caller_sees_it(self) -> "RunResult":
        """Only the outputs and the writes to inputs. Buffers may be large."""
        writes = {name: write for name, write in self.writes.items() if write.buffer is None}
        return replace(self, writes=writes, untaken=())


@dataclass(frozen=True, eq=False)
class NodeValues:
    values: Mapping[str, list[Any]]
    """By path, a value for each time that the node ran."""
    random: frozenset[str]
    """The nodes that drew random numbers."""


def run(
    graph: RunnableGraph, inputs: Inputs, tap: Tap | None = None, previous: RunResult | None = None
) -> RunResult:
    """Raises UnrunnableError, naming the node, if any op raises.

    `previous` is what this graph gave on `inputs.previous`, if that is at hand.
    """
    if lost := graph.overwritten():
        raise UnrunnableError(f"the weight {lost[0]} has been overwritten or freed since")
    originals = arguments(graph, inputs)
    own = copied(originals)
    interpreter = _interpreter(graph, inputs, tap, previous)
    # A graph that fails between its own enter and exit of autocast would leave it on.
    with seeded(), torch.autocast("cpu", enabled=False):
        returned = interpreter.run(own)
    current_job.get().note("", in_loop=False)
    if interpreter.weights.tried_to_write and tap is None:
        # Those writes went to scratch copies. Now it is known which weights a run must clone.
        for weight in interpreter.weights.tried_to_write:
            weight.mark_written()
        return run(graph, inputs, previous=previous)

    writes = dict(written_inputs(originals, own))
    for weight, clone in interpreter.weights.clones.items():
        if not identical(weight.value, clone.tensor):
            writes[f"buffer {clone.name}"] = Write(weight.value, clone.tensor, clone.name, weight)
    outputs = []
    for leaf in pytree.tree_leaves(returned):
        outputs.append(copied(leaf) if interpreter.weights.is_shared(leaf) else leaf)
    is_mixed = interpreter.epsilon > torch.finfo(torch.float32).eps
    return RunResult(
        graph,
        inputs,
        tuple(outputs),
        writes,
        tuple(interpreter.untaken),
        interpreter.epsilon,
        interpreter.slowest_op,
        # A buffer may bring along the rounding of any op of the call before.
        tuple(interpreter.own_epsilons) if is_mixed and inputs.previous is None else (),
    )


def run_in_turn(
    graph: RunnableGraph, calls: Iterable[Inputs], tap: Tap | None = None
) -> Iterator[RunResult | UnrunnableError]:
    """Yields a result for each call, or why it has none. A row of calls is not run twice."""
    last = None
    for call in calls:
        previous = last if last is not None and last.inputs is call.previous else None
        try:
            last = run(graph, call, tap, previous)
        except StoppedError:
            raise
        except UnrunnableError as error:
            yield UnrunnableError(error.reason, error.said)
        else:
            yield last


def failing_op(graph: RunnableGraph, inputs: Inputs) -> Op | None:
    """The op of the outermost graph at which a run raises."""
    values = op_by_op(graph, inputs)
    for op in graph.ops:
        try:
            next(values)
        except UnrunnableError:
            return op
    return None


def is_assertion(op: Op) -> bool:
    """Whether it only checks a condition that export found, as `torch._check` leaves one."""
    schema = getattr(op.target, "_schema", None)
    return schema is not None and str(schema.name).startswith(_ASSERTIONS)


def op_by_op(graph: RunnableGraph, inputs: Inputs, tap: Tap | None = None) -> Iterator[Any]:
    """Yields each op's value, and keeps it only as long as a later op reads it."""
    return _interpreter(graph, inputs, tap, None).op_by_op(copied(arguments(graph, inputs)))


def _interpreter(
    graph: RunnableGraph, inputs: Inputs, tap: Tap | None, previous: RunResult | None
) -> Interpreter:
    """One whose buffers are as the call before `inputs` left them."""
    interpreter = Interpreter(graph, tap)
    if inputs.previous is not None:
        previous = previous or run(graph, inputs.previous)
        for write in previous.writes.values():
            if write.weight is not None and write.buffer is not None:
                interpreter.weights.clones[write.weight] = Clone(write.buffer, write.after.clone())
    return interpreter


def node_values(ran: RunResult, wanted: Container[str] | None = None) -> NodeValues:
    """Runs a graph again, and keeps the values of the `wanted` paths, or of all."""
    values: dict[str, list[Any]] = defaultdict(list)
    in_place = writes_in_place(ran.graph)
    draws = Draws()

    def keep(path: str, op: Op, value: Any) -> Any:
        if wanted is None or path in wanted:
            is_shared_weight = op.kind == "weight" and value is op.target.value
            may_change = in_place and not is_shared_weight
            values[path].append(copied(value) if may_change else value)
        draws.note(path, op)
        return value

    run(ran.graph, ran.inputs, keep)
    return NodeValues(dict(values), frozenset(draws.paths))


def written_inputs(originals: list[Any], own: list[Any]) -> Iterator[tuple[str, Write]]:
    for position, (original, used) in enumerate(zip(originals, own, strict=True)):
        leaves = zip(pytree.tree_leaves(original), pytree.tree_leaves(used), strict=False)
        for number, (before, after) in enumerate(leaves):
            if isinstance(before, torch.Tensor) and not identical(before, after):
                name = f"input {position}.{number}" if number else f"input {position}"
                yield name, Write(before, after)
