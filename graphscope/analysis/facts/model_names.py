"""Gives each result of a recording a name of its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphscope.analysis.operators import delegates_in
from graphscope.analysis.quant import quant_op
from graphscope.model import Graph

UNNAMED = "unnamed"
_MOST_CLASSES = 3


@dataclass(frozen=True, slots=True)
class ModelKind:
    """What tells one result from another, within a recording and between two."""

    name: str | None = field(compare=False)
    """The class or function that it began as: `Net`, or `Encoder + Decoder` for two methods."""
    classes: frozenset[str]
    """Those of the name, in no order."""
    is_quantized: bool
    backends: tuple[str, ...]
    has_pte: bool


def model_kind(classes: Sequence[str], graph: Graph, has_pte: bool) -> ModelKind:
    shown = list(classes[:_MOST_CLASSES])
    if len(classes) > _MOST_CLASSES:
        shown.append(f"{len(classes) - _MOST_CLASSES} more")
    return ModelKind(
        name=" + ".join(shown) or None,
        classes=frozenset(classes),
        is_quantized=any(quant_op(node) for _, node in graph.walk()),
        backends=tuple(dict.fromkeys(lowered.backend for lowered in delegates_in(graph))),
        has_pte=has_pte,
    )


def distinct_names(kinds: Sequence[ModelKind]) -> list[str | None]:
    """Results of one class are told apart by what differs, and else by a number.

    For example: `Net (float)` and `Net (quantized)`, or `Net (1)` and `Net (2)`.
    """
    if len(kinds) == 1:
        return [kinds[0].name]
    namesakes: dict[str, list[int]] = defaultdict(list)
    for position, kind in enumerate(kinds):
        namesakes[kind.name or UNNAMED].append(position)
    names: list[str | None] = [None] * len(kinds)
    for name, positions in namesakes.items():
        remarks = _remarks([kinds[position] for position in positions])
        for position, words in zip(positions, remarks, strict=True):
            names[position] = f"{name} ({', '.join(words)})" if words else name
    return names


def _remarks(kinds: Sequence[ModelKind]) -> list[tuple[str, ...]]:
    """For each of these namesakes, the words that no other has."""
    quantization_differs = len({kind.is_quantized for kind in kinds}) > 1
    backends_differ = len({kind.backends for kind in kinds}) > 1
    described = []
    for kind in kinds:
        words = []
        if quantization_differs:
            words.append("quantized" if kind.is_quantized else "float")
        if backends_differ:
            words += kind.backends or ("no delegate",)
        described.append(tuple(words))
    times, seen = Counter(described), Counter[tuple[str, ...]]()
    remarks = []
    for description in described:
        seen[description] += 1
        number = (str(seen[description]),) if times[description] > 1 else ()
        remarks.append((*description, *number))
    return remarks
