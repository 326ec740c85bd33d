"""The inputs that graphs are run on: those that `export` saw, or those given as `verify=`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.copies import UnrunnableError, require_data
from graphscope.execute.isolation import isolated
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import GraphscopeError

_EXPECTED = (
    "verify takes True, False, or the inputs to run the graphs on: "
    "a tuple of arguments, a dict of keyword arguments, or one tensor"
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Private copies; a run copies them again, since a graph may write to its inputs."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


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
    tensors = [leaf for leaf in pytree.tree_leaves(verify) if isinstance(leaf, torch.Tensor)]
    if not tensors:
        raise GraphscopeError(f"{_EXPECTED}; got a {type(verify).__name__} with no tensor in it")
    try:
        with isolated():
            own = _own(verify)
    except UnrunnableError as error:
        raise GraphscopeError(f"{_EXPECTED}; but {error}") from None
    return Inputs((), own) if isinstance(own, dict) else Inputs(tuple(own), {})


def example_inputs(program: Any) -> Inputs | None:
    """Copies of the inputs that an ExportedProgram was traced with, if it has real ones."""
    example = getattr(program, "example_inputs", None)
    with suppress(UnrunnableError):
        # Flattening follows the order in which export made its placeholders.
        return example and Inputs(
            tuple(pytree.tree_leaves(_own((example[0], example[1] or {})))), {}
        )
    return None


def _own(value: Any) -> Any:
    pytree.tree_map_only(torch.Tensor, lambda tensor: require_data("an input", tensor), value)
    return copied(value)


def arguments(graph: RunnableGraph, inputs: Inputs) -> list[Any]:
    """One value for each of the graph's inputs."""
    wanted = graph.inputs
    leaves = pytree.tree_leaves((inputs.args, inputs.kwargs))
    required = [op for op in wanted if op.target is None]
    offers = (
        dict(inputs.kwargs) | dict(zip(_names(wanted), inputs.args, strict=False))
        if len(inputs.args) <= len(wanted) and set(inputs.kwargs) <= set(_names(wanted))
        else None,
        dict(zip(_names(wanted), leaves, strict=True)) if len(leaves) == len(wanted) else None,
        dict(zip(_names(required), leaves, strict=True)) if len(leaves) == len(required) else None,
    )
    for offer in offers:
        if offer is not None and all(_fits(op, offer) for op in wanted):
            return [offer.get(op.name, op.target and op.target.value) for op in wanted]
    got = ", ".join(_described(leaf) for leaf in leaves[:8])
    raise UnrunnableError(
        f"the inputs ({got}) do not fit the graph's ({', '.join(_names(wanted)[:8])})"
    )


def fit(graph: RunnableGraph | str, inputs: Inputs) -> bool:
    with suppress(UnrunnableError):
        return not isinstance(graph, str) and arguments(graph, inputs) is not None
    return False


def _names(ops: Sequence[Op]) -> list[str]:
    return [op.name for op in ops]


def _fits(op: Op, offer: Mapping[str, Any]) -> bool:
    if op.name not in offer:
        return op.target is not None
    if op.expects is None:
        return True
    value, (dtype, shape) = offer[op.name], op.expects
    return (
        isinstance(value, torch.Tensor)
        and value.dtype == dtype
        and value.dim() == len(shape)
        and all(size in (None, actual) for size, actual in zip(shape, value.shape, strict=True))
    )


def _described(leaf: Any) -> str:
    if isinstance(leaf, torch.Tensor):
        return f"{str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
    return type(leaf).__name__
