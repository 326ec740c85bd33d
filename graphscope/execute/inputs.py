"""The inputs that graphs are run on: those that `export` saw, or those given as `verify=`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.value_types import type_of
from graphscope.execute.copies import require_data, storage_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.isolation import isolated
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import GraphscopeError

_EXPECTED = (
    "verify takes True, False, or the inputs to run the graphs on: "
    "a tuple of arguments, a dict of keyword arguments, or one tensor"
)
_MOST_NAMED = 8
GIVEN = "the inputs given as verify="


@dataclass(frozen=True, eq=False)
class Inputs:
    """Private copies; a run copies them again, since a graph may write to its inputs."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    name: str = "the example"
    """Where they come from: `batch 2 of data=`, `x of size [1, 16]`."""
    previous: "Inputs | None" = None
    """The call before, for a model with state. A run starts from the buffers that it left."""

    @property
    def leaves(self) -> list[Any]:
        return pytree.tree_leaves((self.args, self.kwargs))

    @property
    def has_keys(self) -> bool:
        """Whether some values go by a name, so that their order says nothing."""
        parts = pytree.tree_leaves(self.args, is_leaf=lambda part: isinstance(part, Mapping))
        return bool(self.kwargs) or any(isinstance(part, Mapping) for part in parts)

    @property
    def bytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.leaves if storage_of(leaf) is not None)


@dataclass(frozen=True, eq=False)
class Batches:
    """The calls on which a method's accuracy is measured."""

    inputs: tuple[Inputs, ...]
    origin: str
    """`3 batches of data=`, `4 calibration batches`, `the example`."""


def holds_nan(value: Any) -> bool:
    tensors = (leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf))
    return any(bool(tensor.isnan().any()) for tensor in tensors)


def copied(value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), value)


def given_inputs(verify: object) -> Inputs:
    """Copies what the user passed as `verify=`, or says why it cannot be inputs."""
    if isinstance(verify, torch.Tensor):
        verify = (verify,)
    if not isinstance(verify, tuple | list | dict):
        raise GraphscopeError(f"{_EXPECTED}; got {type(verify).__name__}")
    if isinstance(verify, dict) and not all(isinstance(key, str) for key in verify):
        raise GraphscopeError(f"{_EXPECTED}; got a dict whose keys are not argument names")
    if not any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(verify)):
        raise GraphscopeError(f"{_EXPECTED}; got a {type(verify).__name__} with no tensor in it")
    try:
        with isolated():
            own = checked_copy(verify)
    except UnrunnableError as error:
        raise GraphscopeError(f"{_EXPECTED}; but {error}") from None
    return as_inputs(own, GIVEN)


def as_inputs(arguments: Sequence[Any] | dict[str, Any], name: str) -> Inputs:
    if isinstance(arguments, dict):
        return Inputs((), arguments, name)
    return Inputs(tuple(arguments), {}, name)


def example_inputs(program: Any) -> Inputs | None:
    """Copies of the inputs that an ExportedProgram was traced with, if it has real ones."""
    example = getattr(program, "example_inputs", None)
    if not example:
        return None
    args, kwargs = example
    # Flattening follows the order in which export made its placeholders.
    leaves = pytree.tree_leaves((args, kwargs or {}))
    try:
        return Inputs(tuple(checked_copy(leaves)), {})
    except UnrunnableError:
        return None


def checked_copy(value: Any) -> Any:
    """Raises UnrunnableError for a tensor without values."""
    for leaf in pytree.tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            require_data("an input", leaf)
    return copied(value)


def arguments(graph: RunnableGraph, inputs: Inputs) -> list[Any]:
    """One value for each of the graph's inputs."""
    for by_name in _assignments(graph.inputs, inputs):
        if all(_fits(op, by_name) for op in graph.inputs):
            defaults = {op.name: op.target.value for op in graph.inputs if op.target is not None}
            values = defaults | by_name
            return [values[op.name] for op in graph.inputs]
    wanted = ", ".join(op.name for op in graph.inputs[:_MOST_NAMED])
    raise UnrunnableError(f"the inputs ({described(inputs)}) do not fit the graph's ({wanted})")


def fit(graph: RunnableGraph, inputs: Inputs) -> bool:
    try:
        arguments(graph, inputs)
    except UnrunnableError:
        return False
    return True


def _assignments(wanted: Sequence[Op], inputs: Inputs) -> Iterator[dict[str, Any]]:
    """The ways to give the inputs to the placeholders: as a call would, or flattened."""
    names = [op.name for op in wanted]
    if len(inputs.args) <= len(names) and set(inputs.kwargs) <= set(names):
        yield dict(inputs.kwargs) | dict(zip(names, inputs.args, strict=False))
    if inputs.has_keys:
        return
    leaves = inputs.leaves
    without_default = [op.name for op in wanted if op.target is None]
    for receivers in (names, without_default):
        if len(leaves) == len(receivers):
            yield dict(zip(receivers, leaves, strict=True))


def _fits(op: Op, by_name: Mapping[str, Any]) -> bool:
    if op.name not in by_name:
        return op.target is not None
    if op.expects is None:
        return True
    value = by_name[op.name]
    if not isinstance(value, torch.Tensor):
        return False
    if value.dtype != op.expects.dtype or value.dim() != len(op.expects.shape):
        return False
    sizes = zip(op.expects.shape, value.shape, strict=True)
    return all(stated is None or stated == actual for stated, actual in sizes)


def described(inputs: Inputs) -> str:
    """Their types: `float32[2, 8], {depth: float32[2]}, gain=int`."""
    types = [_described(value) for value in inputs.args]
    types += [f"{_shown(name)}={_described(value)}" for name, value in inputs.kwargs.items()]
    return ", ".join(types[:_MOST_NAMED])


def _shown(key: Any) -> str:
    """A key that is no name may be the user's data, which a recording does not hold."""
    return key if isinstance(key, str) and key.isidentifier() else "?"


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        items = [f"{_shown(key)}: {_described(part)}" for key, part in value.items()]
        return f"{{{', '.join(items[:_MOST_NAMED])}}}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_described, value[:_MOST_NAMED]))}]"
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return type(value).__name__


def user_inputs(program: Any) -> list[torch.fx.Node]:
    """The placeholders of an ExportedProgram that its caller gives values for."""
    nodes = program.graph.find_nodes(op="placeholder")
    pairs = zip(nodes, program.graph_signature.input_specs, strict=False)
    return [node for node, spec in pairs if spec.kind.name == "USER_INPUT"]


def laid_out(values: Sequence[Any], nodes: Sequence[torch.fx.Node]) -> list[Any]:
    """Dense copies, in the dim orders that these nodes were compiled for."""
    return [
        dense_like(value, node.meta.get("val")) for value, node in zip(values, nodes, strict=False)
    ]


def dim_order(value: Any) -> tuple[int, ...] | None:
    """None for the default one, and for what is no tensor."""
    return getattr(type_of(value), "dim_order", None)


def dense_like(value: Any, model: Any) -> Any:
    """A dense copy in the dim order of `model`, which may be a fake tensor."""
    if not isinstance(value, torch.Tensor):
        return value
    order = dim_order(model) or range(value.dim())
    return torch.empty_permuted(
        value.shape, list(order), dtype=value.dtype, device=value.device
    ).copy_(value)
