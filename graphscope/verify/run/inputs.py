"""The inputs that graphs are run on: those that `export` saw, or those given as `verify=`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.model import GraphscopeError
from graphscope.verify.run.copies import Held, UnrunnableError, has_data
from graphscope.verify.run.isolation import isolated
from graphscope.verify.run.runnable import Op, Program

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
    if not all(map(has_data, tensors)):
        raise GraphscopeError(f"{_EXPECTED}; got a fake or meta tensor, which has no values")
    with isolated():
        own = copied(verify)
    return Inputs((), own) if isinstance(own, dict) else Inputs(tuple(own), {})


def example_inputs(program: Any) -> Inputs | None:
    """Copies of the inputs that an ExportedProgram was traced with, if it has real ones."""
    example = getattr(program, "example_inputs", None)
    if example is None:
        return None
    # Flattening follows the order in which export made its placeholders.
    leaves = pytree.tree_leaves((tuple(example[0]), example[1] or {}))
    if not all(has_data(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)):
        return None
    return Inputs(tuple(copied(leaves)), {})


def arguments(program: Program, inputs: Inputs) -> list[Any]:
    """One value for each of the program's inputs."""
    wanted = program.inputs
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
            return [offer[op.name] if op.name in offer else _default(op) for op in wanted]
    got = ", ".join(_described(leaf) for leaf in leaves[:8])
    raise UnrunnableError(
        f"the inputs ({got}) do not fit the graph's ({', '.join(_names(wanted)[:8])})"
    )


def fit(program: Program, inputs: Inputs) -> bool:
    try:
        arguments(program, inputs)
    except UnrunnableError:
        return False
    return True


def _names(ops: Sequence[Op]) -> list[str]:
    return [op.name for op in ops]


def _default(op: Op) -> Any:
    default: Held = op.target
    return default.value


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
