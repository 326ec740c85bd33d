"""The weights, buffers and lifted tensors of a result."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.facts.results import Result
from graphscope.model import Constant, Graph, Node
from graphscope.model.text import visible
from graphscope.model.traits import COMPILES_FRAME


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
    constant: Constant
    graph: Graph
    prefix: str
    delegate_prefix: str | None

    @property
    def path(self) -> str:
        return self.prefix + self.node.name

    @property
    def readers(self) -> list[str]:
        return [self.prefix + user for user in self.graph.users[self.node.name]]


def all_constants(results: Iterable[Result]) -> tuple[ConstantRow, ...]:
    """`torch.compile` gives a weight to every graph that reads it. It is listed with the first."""
    rows: list[ConstantRow] = []
    listed: set[Hashable] = set()
    for result in results:
        holders = list(_holders(result.graph, "", None))
        if not _is_compiled(result):
            rows += _rows(result, [[holder] for holder in holders])
            continue
        by_tensor: dict[Hashable, list[_Holder]] = defaultdict(list)
        for holder in holders:
            by_tensor[_tensor_of(holder)].append(holder)
        rows += _rows(result, [same for key, same in by_tensor.items() if key not in listed])
        listed.update(by_tensor)
    return tuple(rows)


def _is_compiled(result: Result) -> bool:
    return any(COMPILES_FRAME in stage.traits for stage in (result.step, *result.stages))


def _tensor_of(holder: _Holder) -> Hashable:
    constant = holder.constant
    if constant.storage is None:
        return constant.name, constant.type
    return constant.storage, constant.view, constant.type


def _rows(result: Result, tensors: list[list[_Holder]]) -> list[ConstantRow]:
    """Each tensor is given by the nodes that stand for it."""
    by_storage: dict[int | None, list[str]] = defaultdict(list)
    for holder, *_ in tensors:
        if holder.constant.storage is not None:
            by_storage[holder.constant.storage].append(holder.path)
    return [_row(result, holders, by_storage) for holders in tensors]


def _row(
    result: Result, holders: list[_Holder], by_storage: dict[int | None, list[str]]
) -> ConstantRow:
    holder = holders[0]
    constant = holder.constant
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
        readers=[reader for same in holders for reader in same.readers],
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
            yield _Holder(node, node.constant, graph, prefix, delegate_prefix)
    for name, subgraph in graph.subgraphs.items():
        yield from _holders(subgraph, f"{prefix}{name}/", delegate_prefix)


def _is_given_its_weights(graph: Graph) -> bool:
    """An ETRecord does not say which weights a delegate took: they stay outside, and are passed."""
    return graph.lowered is not None and graph.lowered.size is None and graph.signature is None
