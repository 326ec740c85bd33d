"""Calls a function on fresh inputs, and gathers its results, its writes and its gradients."""

import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.copies import identical
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.randomness import seeded
from graphscope.verify.compiled.arguments import Arguments, FreshInputs, Held
from graphscope.verify.compiled.arithmetic import Widened
from graphscope.verify.compiled.backward import pull_back
from graphscope.verify.rounding.closeness import output_phrase


class Effect(NamedTuple):
    kind: Literal["output", "write", "gradient", "state"]
    position: int
    """Among the outputs, or else among the inputs. State is neither, and has 0."""
    phrase: str


Effects: TypeAlias = dict[Effect, Any]
Run: TypeAlias = Callable[[TorchDispatchMode | None], Effects]
"""Runs something afresh, under that mode if there is one."""

EVERY_OUTPUT = range(sys.maxsize)
_AFTER = "{}, after the call,"


class NoGradientError(UnrunnableError):
    """No result of a run requires a gradient."""


def effects_of(
    function: Callable[..., Any],
    arguments: Arguments,
    mode: TorchDispatchMode | None = None,
    differentiated: Container[int] = (),
) -> Effects:
    """`differentiated`: the positions of the outputs from which gradients flow back."""
    inputs = FreshInputs(arguments, wide=isinstance(mode, Widened))
    with _restored(arguments.attributes), seeded(), mode or nullcontext():
        with arguments.modes.entered():
            outputs = pytree.tree_leaves(function(*inputs.values))
        effects = outputs_as_effects(outputs) | _writes(arguments, inputs.values)
        effects |= as_state(arguments.attributes)
        if differentiated:
            effects |= gradients(outputs, differentiated, inputs.leaves, arguments.names)
    return effects


@contextmanager
def _restored(tensors: Mapping[str, torch.Tensor]) -> Iterator[None]:
    """A compiled function holds these very tensors, so it can be given no copies."""
    before = kept(dict(tensors))
    try:
        yield
    finally:
        for name, tensor in tensors.items():
            if not identical(before[name], tensor):
                tensor.data.copy_(before[name])


def as_state(tensors: Mapping[str, Any]) -> Effects:
    return {Effect("state", 0, _AFTER.format(name)): kept(value) for name, value in tensors.items()}


def outputs_as_effects(outputs: Sequence[Any]) -> Effects:
    effects: Effects = {}
    for position, value in enumerate(outputs):
        phrase = output_phrase(position, len(outputs))
        effects[Effect("output", position, phrase)] = kept(value)
    return effects


def write_to(position: int, names: Sequence[str]) -> Effect:
    return Effect("write", position, _AFTER.format(names[position]))


def gradient_of(position: int, names: Sequence[str]) -> Effect:
    return Effect("gradient", position, f"the gradient of {names[position]}")


def kept(value: Any) -> Any:
    """Later ops may overwrite a tensor."""
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), value)


def _writes(arguments: Arguments, used: Sequence[Any]) -> Effects:
    effects: Effects = {}
    for position, (held, after) in enumerate(zip(arguments.values, used, strict=True)):
        if isinstance(held, Held):
            value = held.data if identical(held.data, after) else kept(after)
            effects[write_to(position, arguments.names)] = value
    return effects


def gradients(
    outputs: Sequence[Any],
    differentiated: Container[int],
    leaves: Mapping[int, torch.Tensor],
    names: Sequence[str],
) -> Effects:
    edges = [get_gradient_edge(leaf) for leaf in leaves.values()]
    found = gradients_at(edges, outputs, differentiated)
    effects: Effects = {}
    for (position, leaf), gradient in zip(leaves.items(), found, strict=True):
        value = torch.zeros_like(leaf) if gradient is None else gradient
        effects[gradient_of(position, names)] = value
    return effects


def gradients_at(
    edges: Sequence[GradientEdge], outputs: Sequence[Any], differentiated: Container[int]
) -> Sequence[torch.Tensor | None]:
    roots = {
        position: output
        for position, output in enumerate(outputs)
        if position in differentiated and torch.is_tensor(output) and output.requires_grad
    }
    if not roots or not edges:
        raise NoGradientError("none of its results has a gradient")
    tangents = [tangent(position, root.shape, root.dtype) for position, root in roots.items()]
    return pull_back(list(roots.values()), tangents, edges)


def tangent(position: int, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """The gradient that an output is given. It is the same in each run, and in each precision."""
    generator = torch.Generator().manual_seed(position)
    sixty_fourths = torch.randint(-64, 64, tuple(shape), generator=generator) * 2 + 1
    return sixty_fourths.to(dtype) / 64
