"""What a program's signature says about the placeholders and outputs of its graph."""

from collections.abc import Iterator, Mapping, Sequence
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
class Weights:
    placeholders: Mapping[str, Weight | None]
    """In order; None for a user input."""
    writes: tuple[str | int | None, ...]
    """For each output, the buffer's name or the user input's position that it is written to."""


def weights_of(program: ExportedProgram) -> Weights:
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
    return Weights(placeholders, tuple(writes))


def programs_held_by(owner: object) -> Iterator[ExportedProgram]:
    """A backend's pass keeps the program that it reads and adds weights to as an attribute."""
    for value in getattr(owner, "__dict__", {}).values():
        if isinstance(value, ExportedProgram):
            yield value


def assign(placeholders: Sequence[fx.Node], sources: Sequence[Weights]) -> list[Weight | None]:
    """The weight behind each placeholder, by the first of `sources` that knows it."""
    return [_find(node, at, len(placeholders), sources) for at, node in enumerate(placeholders)]


def written_by(outputs: int, sources: Sequence[Weights]) -> tuple[str | int | None, ...]:
    """Where each of a graph's outputs is written to; empty if no signature has that many."""
    for known in sources:
        # The emitter drops the outputs that stand for buffers, and leaves the signature as it is.
        emitted = tuple(write for write in known.writes if not isinstance(write, str))
        if outputs in (len(known.writes), len(emitted)):
            return known.writes if outputs == len(known.writes) else emitted
    return ()


def _find(node: fx.Node, position: int, count: int, sources: Sequence[Weights]) -> Weight | None:
    empty = None
    for weight in _candidates(node, position, count, sources):
        # Partitioners work on a copy of the program whose weights are fake.
        if weight is None or isinstance(weight.value, WeightCopy) or is_real(weight.value):
            return weight
        empty = weight
    return empty


def _candidates(
    node: fx.Node, position: int, count: int, sources: Sequence[Weights]
) -> Iterator[Weight | None]:
    for name in (node.name, str(node.target)):
        yield from (known.placeholders[name] for known in sources if name in known.placeholders)
    # A pass on the bare module may rename placeholders; ExecuTorch then goes by position too.
    stated = node.meta.get("val")
    for known in sources:
        if len(known.placeholders) == count and isinstance(stated, torch.Tensor):
            weight = list(known.placeholders.values())[position]
            value = weight and getattr(weight.value, "value", weight.value)
            if isinstance(value, torch.Tensor) and str(value.shape) == str(stated.shape):
                yield weight
