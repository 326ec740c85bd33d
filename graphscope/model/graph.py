"""A snapshot's data: the nodes of one graph, with its signature and its subgraphs."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from graphscope.model.node import Node
from graphscope.model.values import FrozenDict, Plain


@dataclass(frozen=True, slots=True)
class Spec:
    """One input or output in a program's signature."""

    kind: str
    """torch's kind in lower case: user_input, parameter, user_output, buffer_mutation, ..."""
    name: str | None
    """The node's name; None for a literal."""
    target: str | None = None
    """The name in the model of what is read or written."""
    largest: tuple[int | None, ...] = field(default=(), compare=False)
    """For a user input with a symbolic size: the most that each size may be; None for no limit."""


@dataclass(frozen=True, slots=True)
class Signature:
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]


@dataclass(frozen=True, slots=True)
class Kernel:
    name: str
    code: str | None = None
    """Its generated source. None for a library's kernel."""
    nodes: tuple[str, ...] = ()
    """All that it computes. A node that several kernels compute has the tag of the first."""


@dataclass(frozen=True, slots=True)
class Partition:
    """Where a tag came from. What was not observed is None."""

    round: int | None = None
    """The round's number within its method, from 1."""
    backend: str | None = None
    kernel: Kernel | None = None
    """Set where the tag stands for one call of a kernel."""


@dataclass(frozen=True, slots=True)
class Lowered:
    """What a backend made of a graph. What was not observed is None."""

    backend: str
    size: int | None = None
    compile_specs: tuple[tuple[str, str], ...] = ()
    info: Plain = None
    """The backend's `_delegate_info_meta`."""
    tag: str | None = None
    round: int | None = None
    """The round's number within its method, from 1."""
    round_step: int | None = None
    """The index of that round's step."""
    weights: int | None = None
    """The bytes of its named data, which `size` does not count."""
    digest: str | None = None
    """Of the bytes that `size` counts."""

    @property
    def total_size(self) -> int | None:
        if self.size is None or self.weights is None:
            return self.size
        return self.size + self.weights


def delegate_digest(blob: bytes | bytearray) -> str:
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Graph:
    """Compared by identity. A program of several methods has no nodes, and a subgraph for each."""

    nodes: tuple[Node, ...]
    ids: Sequence[int] = ()
    """One for each node, unique here, or empty when lineage was not observed.

    Within a recording the same id is the same node, kept in place or copied one to one.
    """
    subgraphs: "FrozenDict[Graph]" = field(default_factory=FrozenDict)
    """Branches and delegates, by the target of the `get_attr` or `call_module` that names them."""
    signature: Signature | None = None
    """Only where the snapshot was taken of a program, never of a bare GraphModule."""
    partitions: FrozenDict[Partition] = field(default_factory=FrozenDict)
    """By tag."""
    lowered: Lowered | None = None
    """Set on a delegate's graph."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return dict(zip(self.names, self.nodes, strict=True))

    @cached_property
    def users(self) -> dict[str, tuple[str, ...]]:
        """For each node's name, the nodes that read it."""
        readers: dict[str, list[str]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in node.inputs:
                if name in readers:
                    readers[name].append(node.name)
        return {name: tuple(names) for name, names in readers.items()}

    @cached_property
    def sharing(self) -> dict[int | None, tuple[str, ...]]:
        """For each known storage, the constants in it."""
        constants: dict[int | None, list[str]] = {}
        for node in self.nodes:
            if node.constant and node.constant.storage is not None:
                constants.setdefault(node.constant.storage, []).append(node.name)
        return {storage: tuple(names) for storage, names in constants.items()}

    @cached_property
    def kernels(self) -> dict[str, list[str]]:
        """For a node's name, the tags of all kernels that compute it."""
        tags: dict[str, list[str]] = {}
        for tag, partition in self.partitions.items():
            if partition.kernel:
                for name in partition.kernel.nodes:
                    tags.setdefault(name, []).append(tag)
        return tags

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """The names of its methods, if it stands for a program of several."""
        return () if self.nodes else tuple(self.subgraphs)

    def subgraph_of(self, node: Node) -> "Graph | None":
        """The branch or delegate that `node` names."""
        return self.subgraphs.get(node.target) if node.op in ("get_attr", "call_module") else None

    def graphs(self, prefix: str = "") -> "Iterator[tuple[str, Graph]]":
        """Yields this graph and all below it, each with the prefix of its nodes' paths."""
        yield prefix, self
        for name, subgraph in self.subgraphs.items():
            yield from subgraph.graphs(f"{prefix}{name}/")

    def walk(self) -> Iterator[tuple[str, Node]]:
        """Yields every node with its path, subgraphs included."""
        for prefix, graph in self.graphs():
            for node in graph.nodes:
                yield prefix + node.name, node

    def node_at(self, path: str) -> Node | None:
        located = self.locate(path)
        if located is None:
            return None
        _, node = located
        return node

    def locate(self, path: str) -> "tuple[Graph, Node] | None":
        """The node at `path` and the graph that holds it. A name may itself contain a slash."""
        if path in self.by_name:
            return self, self.by_name[path]
        for slash in re.finditer("/", path):
            subgraph = self.subgraphs.get(path[: slash.start()])
            if subgraph and (located := subgraph.locate(path[slash.end() :])):
                return located
        return None
