"""Runs a Program in PyTorch, op by op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.utils import _pytree as pytree

from graphscope.verify.run import operators
from graphscope.verify.run.copies import Held, UnrunnableError, identical, module_copy
from graphscope.verify.run.inputs import Inputs, arguments, copied
from graphscope.verify.run.isolation import quietly, seeded
from graphscope.verify.run.runnable import Op, Program, Slot

Tap: TypeAlias = Callable[[str, Op, Any], Any]
"""Sees each node's path, op and value, and gives the value to go on with."""

_CONTROL = ("cond", "executorch_call_delegate")


@dataclass(frozen=True, eq=False)
class Result:
    outputs: tuple[Any, ...]
    writes: Mapping[str, torch.Tensor]
    """The buffers and inputs that the run changed, by a phrase that names them."""
    initial: Mapping[str, torch.Tensor]
    """What those held before."""
    untaken: tuple[tuple[Any, ...] | None, ...]
    """For each `cond`, what the other branch gives; None if it cannot run on these operands."""
    epsilon: float
    """Of the coarsest floating type that was computed in."""


def run(program: Program, inputs: Inputs, tap: Tap | None = None) -> Result:
    """Raises UnrunnableError, naming the node, if any op does."""
    originals = arguments(program, inputs)
    state = _Run(writes_in_place(program), tap)
    own = copied(originals)
    with seeded():
        outputs = quietly(lambda: state.program(program, own, ""))
    writes, initial = {}, {}
    for position, (old, new) in enumerate(zip(originals, own, strict=True)):
        pairs = zip(pytree.tree_leaves(old), pytree.tree_leaves(new), strict=False)
        for count, (was, now) in enumerate(pairs):
            if isinstance(was, torch.Tensor) and not identical(was, now):
                name = f"input {position}" + (f".{count}" if count else "")
                writes[name], initial[name] = now, was
    for held, (name, now) in state.weights.items():
        if not identical(held.value, now):
            writes[f"buffer {name}"], initial[f"buffer {name}"] = now, held.value
    leaves = tuple(pytree.tree_leaves(outputs))
    return Result(leaves, writes, initial, tuple(state.untaken), state.epsilon)


def writes_in_place(program: Program) -> bool:
    """False only if no op can write to a weight or to another op's value."""
    return any(
        op.kind in ("method", "module")
        or any(write is not None for write in owner.weights.writes)
        or (
            op.kind == "function"
            and not operators.only_reads(op.target)
            and getattr(op.target, "_name", None) not in _CONTROL
        )
        for _, owner, op in program.walk()
    )


class _Run:
    def __init__(self, in_place: bool, tap: Tap | None) -> None:
        self._in_place = in_place
        self._tap = tap
        self.weights: dict[Held, tuple[str, torch.Tensor]] = {}
        self.untaken: list[tuple[Any, ...] | None] = []
        self.epsilon = 0.0

    def program(self, program: Program, given: Sequence[Any], prefix: str) -> Any:
        if len(given) != len(program.inputs):
            raise UnrunnableError(
                f"{prefix[:-1]} takes {len(program.inputs)} inputs and is given {len(given)}"
            )
        values: dict[int, Any] = {}
        pending = iter(given)

        def fetch(item: Any) -> Any:
            if isinstance(item, Slot):
                return values[item.index]
            return self._weight("a literal", item) if isinstance(item, Held) else item

        for index, op in enumerate(program.ops):
            args, kwargs = _mapped(op.args, fetch), _mapped(op.kwargs or {}, fetch)
            try:
                value = next(pending) if op.kind == "input" else self._op(op, args, kwargs, prefix)
            except UnrunnableError:
                raise
            except Exception as error:  # noqa: BLE001
                raise UnrunnableError(_failure(prefix, op, error)) from None
            if isinstance(value, torch.Tensor) and value.is_floating_point() and op.reads:
                self.epsilon = max(self.epsilon, torch.finfo(value.dtype).eps)
            if self._tap:
                value = self._tap(prefix + op.name, op, value)
            if op.kind == "output":
                return self._write_back(program, given, value)
            values[index] = value
            for read in op.reads:
                if program.last_reads[read] == index:
                    values.pop(read, None)
        raise UnrunnableError("the graph has no output")

    def _op(self, op: Op, args: Any, kwargs: Any, prefix: str) -> Any:
        if op.kind == "output":
            return args[0]
        if op.kind == "weight":
            return self._weight(op.attribute, op.target)
        if op.kind == "subgraph":
            return lambda *given: self.program(op.target, given, f"{prefix}{op.attribute}/")
        if op.kind == "call_subgraph":
            return self.program(op.target, args, f"{prefix}{op.attribute}/")
        if op.kind == "method":
            return getattr(args[0], op.target)(*args[1:], **kwargs)
        if op.kind == "module":
            # The statistics that a fake quantizer gathers are no result of the model.
            private = operators.quantizes(op.target)
            swap = (lambda _, held: held.value.clone()) if private else self._weight
            return module_copy(op.target, op.attribute, swap).forward(*args, **kwargs)
        control = getattr(op.target, "_name", None)
        if control == "executorch_call_delegate":
            results = args[0](*args[1:])
            return results[0] if op.unpacks else results
        if control == "cond":
            return self._cond(*args)
        value = op.target(*args, **kwargs)
        return value.clamp(*op.clamp) if op.clamp else value

    def _cond(self, predicate: Any, on_true: Any, on_false: Any, operands: Any) -> Any:
        taken, other = (on_true, on_false) if predicate else (on_false, on_true)
        # The example inputs reach one branch, and a pass may break either.
        try:
            with seeded():
                self.untaken.append(tuple(pytree.tree_leaves(other(*copied(operands)))))
        except UnrunnableError:
            self.untaken.append(None)
        return taken(*operands)

    def _weight(self, name: str, held: Held) -> Any:
        if not (self._in_place and isinstance(held.value, torch.Tensor)):
            return held.value
        if held not in self.weights:
            self.weights[held] = name, held.value.clone()
        return self.weights[held][1]

    def _write_back(self, program: Program, given: Sequence[Any], outputs: Any) -> Any:
        """Turns the outputs that stand for mutations into the writes that they mean."""
        writes = program.weights.writes
        if all(write is None for write in writes):
            return outputs
        places: dict[str | int, Any] = dict(enumerate(given))
        for op in program.ops:
            if op.kind == "weight":
                places[op.attribute] = self._weight(op.attribute, op.target)
        # An output may be a view of something that is about to be overwritten.
        pairs = list(zip(writes, copied(list(outputs)), strict=True))
        for write, value in pairs:
            if write in places:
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
