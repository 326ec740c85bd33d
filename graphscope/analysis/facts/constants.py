"""The weights, buffers and lifted tensors of a result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.facts.results import Result
from graphscope.model import Graph, Node
from graphscope.model.text import visible


@dataclass(frozen=True, slots=True, repr=False)
class ConstantRow:
    model: str | None
    method: str
    name: str
    """Its name in the model."""
    path: str
    kind: str
    mutated: bool
    type: str | None
    size: int | None
    readers: list[str]
    shared_with: list[str]
    """The paths of the other constants on the same storage."""
    delegate: str | None
    """The key of the delegate that took it."""
    step: int
    """All paths are in this step's `after`."""

    def __repr__(self) -> str:
        return visible(f"<Constant {self.name} {self.kind} {self.type}>")


@dataclass(frozen=True, slots=True)
class _Holder:
    """A node that stands for a constant."""

    node: Node
    graph: Graph
    prefix: str
    delegate_prefix: str | None

    @property
    def path(self) -> str:
        return self.prefix + self.node.name


def constants(result: Result) -> list[ConstantRow]:
    holders = list(_holders(result.graph, "", None))
    by_storage: dict[int | None, list[str]] = defaultdict(list)
    for holder in holders:
        if holder.node.constant and holder.node.constant.storage is not None:
            by_storage[holder.node.constant.storage].append(holder.path)
    return [_row(result, holder, by_storage) for holder in holders]


def _row(result: Result, holder: _Holder, by_storage: dict[int | None, list[str]]) -> ConstantRow:
    constant = holder.node.constant
    assert constant is not None
    delegate = None
    if holder.delegate_prefix:
        delegate = delegate_key(result.step, holder.delegate_prefix)
    return ConstantRow(
        model=result.model,
        method=result.method_of(holder.path),
        name=constant.name,
        path=holder.path,
        kind=constant.kind,
        mutated=constant.mutated,
        type=None if constant.type is None else str(constant.type),
        size=constant.size,
        readers=[holder.prefix + user for user in holder.graph.users[holder.node.name]],
        shared_with=[path for path in by_storage.get(constant.storage, ()) if path != holder.path],
        delegate=delegate,
        step=result.step.index,
    )


def _holders(graph: Graph, prefix: str, delegate_prefix: str | None) -> Iterator[_Holder]:
    if graph.lowered:
        delegate_prefix = prefix
    is_passed_in = bool(prefix) and _is_given_its_weights(graph)
    for node in graph.nodes:
        if node.constant and not (is_passed_in and node.op == "placeholder"):
            yield _Holder(node, graph, prefix, delegate_prefix)
    for name, subgraph in graph.subgraphs.items():
        yield from _holders(subgraph, f"{prefix}{name}/", delegate_prefix)


def _is_given_its_weights(graph: Graph) -> bool:
    """An ETRecord does not say which weights a delegate took: they stay outside, and are passed."""
    return graph.lowered is not None and graph.lowered.size is None and graph.signature is None
