"""Tells the model that a fix was found for from others that are quantized in the same block."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import fx, nn

from graphscope.capture.snapshot import tensor_bytes
from graphscope.experiments.improve.problem import Program


@dataclass(frozen=True, eq=False)
class Marks:
    """What is known of a model as it is given to `convert_pt2e` or `quantize_`."""

    weights: Mapping[str, str | None]
    """The digest of each parameter. One that is quantized already has None."""
    structure: tuple[str, ...]
    """Its inputs and ops, or the types of its modules."""


def marks_of(model: nn.Module) -> Marks:
    parameters = model.named_parameters(remove_duplicate=False)
    weights = {name: tensor_bytes.digest(weight) for name, weight in parameters}
    if isinstance(model, fx.GraphModule):
        structure = tuple(map(_described, model.graph.nodes))
    else:
        structure = tuple(type(module).__name__ for module in model.modules())
    return Marks(weights, structure)


def _described(node: fx.Node) -> str:
    """Two methods may differ in nothing but the sizes of their inputs."""
    value = node.meta.get("val")
    if node.op == "placeholder" and isinstance(value, torch.Tensor):
        return str([size if type(size) is int else None for size in value.shape])
    return str(node.target)


def digests_of(program: Program) -> frozenset[str]:
    """Those of the user's own weights."""
    return frozenset(_by_digest(program))


def telling_digests(program: Program) -> frozenset[str]:
    """Any model may have a weight that is all one value, such as a new norm's."""
    weights = _by_digest(program).items()
    return frozenset(digest for digest, weight in weights if _has_several_values(weight))


def _has_several_values(weight: torch.Tensor) -> bool:
    values = weight.detach().flatten()
    return not torch.equal(values[1:], values[:-1])


def _by_digest(program: Program) -> dict[str, torch.Tensor]:
    programs = program.values() if isinstance(program, Mapping) else [program]
    found: dict[str, torch.Tensor] = {}
    for one in programs:
        for weight in one.parameters():
            if (digest := tensor_bytes.digest(weight)) is not None:
                found[digest] = weight
    return found


def likest(model: nn.Module, known: Sequence[Marks], given: Collection[str]) -> Marks | None:
    """Which of the known models this one is, if any.

    A weight that had one of the `given` digests must still have it. Any other may have been
    trained by the lowering, and so may come out differently each time.
    """
    marks = marks_of(model)

    def likeness(other: Marks) -> tuple[int, ...]:
        equal = marks.weights.items() & other.weights.items()
        unshared = set(marks.structure) ^ set(other.structure)
        return marks.structure == other.structure, len(equal), -len(unshared)

    fitting = [other for other in known if _may_be(marks, other, given)]
    return max(fitting, key=likeness, default=None)


def _may_be(marks: Marks, known: Marks, given: Collection[str]) -> bool:
    shared = marks.weights.keys() & known.weights.keys()
    fixed = [name for name in shared if known.weights[name] in given]
    if not fixed:
        return marks.structure == known.structure
    return all(marks.weights[name] in (known.weights[name], None) for name in fixed)
