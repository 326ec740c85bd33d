"""The bytes of a `.pte`, by the names that the model has for them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.facts.modules import called_delegate, module_of, reader_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.quant import quant_op
from graphscope.model import Constant, Graph, Lineage, Node
from graphscope.model.pte import DELEGATE, WEIGHT, Part


@dataclass(frozen=True, slots=True)
class NamedPart:
    step: int
    part: Part
    name: str
    module: str | None = None
    delegate: str | None = None
    """The key of the first delegate that it belongs to."""
    dtype: str | None = None
    same_as: int | None = None
    """The position of an earlier part that holds the same weight."""
    is_named: bool = False
    """It is a weight that was traced to a node, and has its name from the model."""


def parts(result: Result, lineage: Lineage | None) -> tuple[NamedPart, ...]:
    step, pte = result.step, result.pte
    if pte is None:
        return ()
    weights = _WeightNamer(_Past(result, lineage))
    rows: list[NamedPart] = []
    for part in pte.parts:
        delegate = delegate_key(step, part.delegates[0]) if part.delegates else None
        row = NamedPart(pte.step, part, part.name, delegate=delegate, same_as=part.copy_of)
        located = result.graph.locate(part.nodes[0]) if part.nodes else None
        if part.kind == DELEGATE:
            module = module_of(*located) if located else None
            row = replace(row, name=delegate or part.name, module=module)
        elif located and (called := called_delegate(*located)):
            is_in_blob = called.lowered is not None and part.name == called.lowered.backend
            row = replace(row, name=f"weights of {delegate}" if is_in_blob else part.name)
        elif part.kind == WEIGHT and located:
            row = weights.named(row, len(rows), *located)
        rows.append(row)
    return tuple(rows)


class _Past:
    """What the graphs on the way to a result knew, and its own graph has lost."""

    def __init__(self, result: Result, lineage: Lineage | None) -> None:
        self._lineage = lineage
        self.constant_names: set[str] = set()
        self._modules: dict[int, str] = {}
        """By the id of a node."""
        for stage in result.stages:
            if stage.after:
                for _, level in stage.after.graphs():
                    self._add(level)

    def module_of(self, graph: Graph, node: Node) -> str | None:
        """An op that a pattern has fused has no module, but the ops that it replaced had one."""
        if module := module_of(graph, node):
            return module
        replaced = origins(ids_of(graph, [node.name]), self._lineage, self._modules)
        return self._modules[replaced[0]] if replaced else None

    def _add(self, level: Graph) -> None:
        self.constant_names.update(node.constant.name for node in level.nodes if node.constant)
        for id_, node in zip(level.ids, level.nodes, strict=False):
            if node.module:
                self._modules[id_] = node.module[-1]


class _WeightNamer:
    """Names the weights of one file in turn, and notices those that it has met before."""

    def __init__(self, past: _Past) -> None:
        self._past = past
        self._stored: set[tuple[Graph, str]] = set()
        self._first_positions: dict[Hashable, int] = {}

    def named(self, row: NamedPart, position: int, graph: Graph, node: Node) -> NamedPart:
        size = row.part.bytes
        node = _stored_for(graph, node, size)
        name, module = _name_and_module(graph, node, self._past)
        row = replace(row, name=name, module=module, is_named=True)
        constant = node.constant
        # A second part for one node is something else of that size, such as a bias's scales.
        if constant and constant.size == size and (graph, node.name) not in self._stored:
            self._stored.add((graph, node.name))
            earlier = self._earlier_copy(constant, position)
            same_as = earlier if row.same_as is None else row.same_as
            return replace(row, dtype=constant.dtype, same_as=same_as)
        if constant and constant.dtype == "i8" and constant.size == 2 * size:
            return replace(row, dtype="i4")
        if constant is None or constant.size is not None:
            return replace(row, name=f"{name} (made by the backend)")
        return row

    def _earlier_copy(self, constant: Constant, position: int) -> int | None:
        """A backend may store its copy in another order, so the file's bytes do not tell."""
        if constant.digest is None:
            return None
        first = self._first_positions.setdefault((constant.name, constant.digest), position)
        return None if first == position else first


def _stored_for(graph: Graph, node: Node, size: int) -> Node:
    """A backend stores a quantized weight, and its scales, for the node that dequantizes it."""
    if not (quant_op(node) and node.inputs):
        return node
    operands = [graph.by_name[name] for name in node.inputs]
    for operand in operands:
        if operand.constant and operand.constant.size == size:
            return operand
    return _stored_for(graph, operands[0], size)


def _name_and_module(graph: Graph, node: Node, past: _Past) -> tuple[str, str | None]:
    """A tensor that a pass made, or that modules share, is named after what reads it here."""
    if node.constant is None:
        module = module_of(graph, node)
        return module or node.name, module
    name = node.constant.name
    holder, _, attribute = name.rpartition(".")
    if reader := reader_of(graph, node):
        module = past.module_of(graph, reader.node)
        if attribute.startswith("_"):
            return f"{module or reader.node.name}.{reader.role}", module
        if module and f"{module}.{attribute}" in past.constant_names:
            return f"{module}.{attribute}", module
    # A quantized weight is held as several tensors under `module.parametrizations.weight`.
    module, _, _ = f".{holder}".partition(".parametrizations.")
    return name, module.removeprefix(".") or None
