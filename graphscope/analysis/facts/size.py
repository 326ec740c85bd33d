"""The bytes of the last `.pte`, by the names that the model has for them."""

from collections.abc import Container, Hashable
from dataclasses import dataclass

from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.facts.modules import module_of, reader_of
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Pte
from graphscope.model.pte import DELEGATE, WEIGHT, Part


@dataclass(frozen=True, slots=True)
class NamedPart:
    step: int
    part: Part
    name: str
    module: str | None
    delegate: str | None
    """The key of the first delegate that it belongs to."""
    dtype: str | None
    same_as: int | None
    """The position of an earlier part that holds the same weight."""


def parts(timeline: Timeline, pte: Pte) -> tuple[NamedPart, ...]:
    step, rows = timeline.steps[pte.step], list[NamedPart]()
    first: dict[Hashable, int] = {}
    stored: set[tuple[Graph, str]] = set()
    stages = (stage.after for stage in timeline.children(None) if stage.after)
    known = {n.constant.name for graph in stages for _, n in graph.walk() if n.constant}
    for part in pte.parts:
        delegate = delegate_key(step, part.delegates[0]) if part.delegates else None
        name, module, dtype, same_as = part.name, None, None, part.copy_of
        found = step.after.locate(part.nodes[0]) if step.after and part.nodes else None
        if part.kind == DELEGATE:
            name, module = delegate or name, found and module_of(*found)
        elif part.kind == WEIGHT and found:
            node = _stored(*found, part.bytes)
            (name, module), constant = _names(found[0], node, known), node.constant
            # A second part for one node is something else of that size, such as a bias's scales.
            if constant and constant.size == part.bytes and (found[0], node.name) not in stored:
                dtype = constant.dtype
                stored.add((found[0], node.name))
                # A backend may store its copy in another order, so the bytes do not tell.
                if constant.digest and (same := (constant.name, constant.digest)) in first:
                    same_as = first[same] if same_as is None else same_as
                first.setdefault((constant.name, constant.digest), len(rows))
            elif constant and constant.dtype == "i8" and constant.size == 2 * part.bytes:
                dtype = "i4"
            elif constant is None or constant.size is not None:
                name += " (made by the backend)"
        rows.append(NamedPart(pte.step, part, name, module, delegate, dtype, same_as))
    return tuple(rows)


def _stored(graph: Graph, node: Node, size: int) -> Node:
    """A backend stores a quantized weight, and its scales, for the node that dequantizes it."""
    if not (quant_op(node) and node.inputs):
        return node
    given = [graph.by_name[name] for name in node.inputs]
    fitting = (each for each in given if each.constant and each.constant.size == size)
    return next(fitting, None) or _stored(graph, given[0], size)


def _names(graph: Graph, node: Node, known: Container[str]) -> tuple[str, str | None]:
    """A tensor that a pass made, or that modules share, is named after what reads it here."""
    if node.constant is None:
        module = module_of(graph, node)
        return module or node.name, module
    name = node.constant.name
    owner, _, own = name.rpartition(".")
    if reader := reader_of(graph, node):
        module = module_of(graph, reader[0])
        if own.startswith("_"):
            return f"{module or reader[0].name}.{reader[1]}", module
        if module and f"{module}.{own}" in known:
            return f"{module}.{own}", module
    # A quantized weight is held as several tensors under `module.parametrizations.weight`.
    return name, f".{owner}".partition(".parametrizations.")[0][1:] or None
