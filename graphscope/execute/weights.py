"""What a program's signature says about the placeholders and outputs of its graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.snapshot.constants import is_real
from graphscope.execute.copies import WeightCopy


@dataclass(frozen=True, slots=True)
class Weight:
    name: str
    """Its name in the model."""
    value: Any
    """A live tensor, or a WeightCopy once the program is no longer at hand."""


@dataclass(frozen=True, eq=False)
class LiftedWeights:
    placeholders: Mapping[str, Weight | None]
    """In order; None for a user input."""
    writes: tuple[str | int | None, ...]
    """For each output, the buffer's name or the user input's position that it is written to."""

    @property
    def mutates(self) -> bool:
        return any(target is not None for target in self.writes)


def weights_of(program: ExportedProgram) -> LiftedWeights:
    signature, state, constants = program.graph_signature, program.state_dict, program.constants
    placeholders: dict[str, Weight | None] = {}
    for spec in signature.input_specs:
        if spec.kind.name == "USER_INPUT":
            placeholders[spec.arg.name] = None
        elif spec.target is None:
            placeholders[spec.arg.name] = Weight("an effect token", torch.empty(0))
        else:
            value = state.get(spec.target, constants.get(spec.target))
            placeholders[spec.arg.name] = Weight(spec.target, value)
    users = [name for name, weight in placeholders.items() if weight is None]
    writes: list[str | int | None] = []
    for output in signature.output_specs:
        if not output.kind.name.endswith("_MUTATION"):
            writes.append(None)
        elif output.kind.name == "USER_INPUT_MUTATION" and output.target in users:
            writes.append(users.index(output.target))
        else:
            writes.append(output.target)
    return LiftedWeights(placeholders, tuple(writes))


def programs_held_by(owner: object) -> Iterator[ExportedProgram]:
    """A backend's pass keeps the program that it reads and adds weights to as an attribute."""
    for value in getattr(owner, "__dict__", {}).values():
        if isinstance(value, ExportedProgram):
            yield value


def assign(
    placeholders: Sequence[fx.Node], sources: Sequence[LiftedWeights]
) -> list[Weight | None]:
    """The weight behind each placeholder, by the first of `sources` that knows it."""
    same_length = [
        list(source.placeholders.values())
        for source in sources
        if len(source.placeholders) == len(placeholders)
    ]
    found = []
    for position, node in enumerate(placeholders):
        at_position = [weights[position] for weights in same_length]
        found.append(_first_with_values(_candidates(node, sources, at_position)))
    return found


def written_by(output_count: int, sources: Sequence[LiftedWeights]) -> tuple[str | int | None, ...]:
    """Where each of a graph's outputs is written to; empty if no signature has that many."""
    for source in sources:
        if len(source.writes) == output_count:
            return source.writes
        # The emitter drops the outputs that stand for buffers, and leaves the signature as it is.
        emitted = tuple(target for target in source.writes if not isinstance(target, str))
        if len(emitted) == output_count:
            return emitted
    return ()


def _first_with_values(candidates: Iterable[Weight | None]) -> Weight | None:
    """Partitioners work on a copy of the program whose weights are fake."""
    fake = None
    for weight in candidates:
        if weight is None or isinstance(weight.value, WeightCopy) or is_real(weight.value):
            return weight
        fake = weight
    return fake


def _candidates(
    node: fx.Node, sources: Sequence[LiftedWeights], at_position: Sequence[Weight | None]
) -> Iterator[Weight | None]:
    for name in (node.name, str(node.target)):
        for source in sources:
            if name in source.placeholders:
                yield source.placeholders[name]
    # A pass on the bare module may rename placeholders; ExecuTorch then goes by position too.
    for weight in at_position:
        if weight is not None and _has_stated_shape(weight, node):
            yield weight


def _has_stated_shape(weight: Weight, node: fx.Node) -> bool:
    stated = node.meta.get("val")
    tensor = weight.value.value if isinstance(weight.value, WeightCopy) else weight.value
    if not isinstance(stated, torch.Tensor) or not isinstance(tensor, torch.Tensor):
        return False
    # Comparing a symbolic size would add a guard.
    return str(tensor.shape) == str(stated.shape)
