"""Takes a snapshot of a live graph, sharing with earlier ones whatever has not changed."""

import operator
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import repeat
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.snapshot.cache import Editable, Reading, version_of
from graphscope.capture.snapshot.delegates import read_lowered
from graphscope.capture.snapshot.meta import MetaReader, ReportGap
from graphscope.capture.snapshot.nodes import NOTHING, NodeReader, Outside
from graphscope.capture.snapshot.quantization import observer_meta
from graphscope.capture.snapshot.signatures import SignatureReader
from graphscope.capture.snapshot.tags import Tags
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of, require_graphs
from graphscope.capture.snapshot.weights import Weights, attribute
from graphscope.model import EMPTY, FrozenDict, Graph, Node, NotFoundError, Partition
from graphscope.model.collector import collector_paused

_tag_of = operator.attrgetter("tag")


def snapshot(x: object, method: str | None = None) -> Graph:
    """A snapshot of any live graph. A program of several methods gives all, or the one named."""
    graphs = require_graphs(x)
    if method is not None:
        if None in graphs and method == "forward":
            graphs = {method: graphs[None]}
        if method not in graphs:
            names = ", ".join(repr(name or "forward") for name in graphs)
            raise NotFoundError(f"no method named {method!r}; this program has {names}")
        graphs = {method: graphs[method]}
    faults: dict[str, Exception] = {}
    reader = SnapshotReader(faults.__setitem__)
    graph = reader.join({name: reader.read(live) for name, live in graphs.items()})
    assert graph is not None
    for what, error in faults.items():
        warnings.warn(f"graphscope: {what} failed: {error!r}", RuntimeWarning, stacklevel=2)
    return graph


class SnapshotReader:
    """Takes the snapshots of one recording. It holds live graphs until `let_go`."""

    def __init__(
        self,
        report_gap: ReportGap,
        identify: Callable[[list[fx.Node]], tuple[int, ...]] | None = None,
    ) -> None:
        self.partitions: dict[tuple[int, str], Partition] = {}
        """For a node's id and tag, the round that gave it the tag."""
        self.delegates: dict[int, dict[str, Any]] = {}
        """For the id of a partition's output node, the fields of Lowered that its round knows."""
        self.tags: weakref.WeakKeyDictionary[fx.Graph, Tags] = weakref.WeakKeyDictionary()
        """Those that a live graph is shown with, although they are not in its meta."""
        self.readings = 0
        self._identify = identify
        self._meta = MetaReader(report_gap)
        self.weights = Weights()
        self._nodes = NodeReader()
        self._readings: dict[fx.Graph, Reading] = {}
        self._graphs: dict[Hashable, Graph] = {}
        self._signatures = SignatureReader()
        self._lowered: weakref.WeakKeyDictionary[fx.Graph, Graph] = weakref.WeakKeyDictionary()

    def read(self, live: LiveGraph, weights: ExportedProgram | None = None) -> Graph:
        """`weights` is the program that holds the constants of a bare graph."""
        # A tracer may be active, and would record each look at a tensor.
        with torch._C.DisableTorchFunction(), collector_paused():
            return self._graph(live, weights, ())

    def read_nodes(self, reading: Reading) -> list[Node]:
        """Without their constants and modules. Each is the same object while it is unchanged."""
        with torch._C.DisableTorchFunction():
            self._read_nodes(reading.live[0].graph, reading, {}, {})
        return reading.nodes

    def is_current(self, reading: Reading) -> bool:
        """Whether the nodes that `read_nodes` gave are sure to be as they were."""
        with torch._C.DisableTorchFunction():
            return not reading.editable.volatile and reading.holds_for(reading.live)

    def join(self, methods: dict[str | None, Graph]) -> Graph | None:
        """One graph for a program of any number of methods."""
        if len(methods) <= 1:
            return next(iter(methods.values()), None)
        return self._shared(
            Graph((), subgraphs=FrozenDict({str(k): v for k, v in methods.items()}))
        )

    def let_go(self, but_since: int | None = None) -> None:
        """Of the live graphs, except those read since `readings` had that value.

        One that is held past its end grows old for the collector, and brings on a full collection.
        """
        kept = 0 if but_since is None else self.readings - but_since
        while len(self._readings) > kept:
            del self._readings[next(iter(self._readings))]

    def reread_delegates(self) -> None:
        """A delegate's graph is read once, and again only after this call."""
        self._lowered.clear()

    def _graph(
        self, live: LiveGraph, weights: ExportedProgram | None, around: tuple[fx.Graph, ...]
    ) -> Graph:
        if live.lowered is not None:
            return self._delegate(live, around)
        graph = live.graph
        reading = self._reading(graph)
        program = live.program or weights
        signature, roles = self._signatures.read(program) if program else (None, {})
        if live.program is None:
            signature = None
        constants = self.weights.of_inputs(reading, program, roles, live.program is not None)
        outside: dict[int, Outside] = {
            position: (constant, None)
            for position, constant in zip(reading.inputs, constants, strict=True)
            if constant
        }
        observers, subgraphs = self._attributes(live, reading, outside, (*around, graph))
        self._read_nodes(graph, reading, outside, observers)
        self._readings[graph] = reading
        self.readings += 1
        surroundings = id(signature), *subgraphs.items(), version_of(self.partitions)
        if reading.snapshot is None or surroundings != reading.surroundings:
            nodes, ids = tuple(reading.nodes), reading.ids
            below = FrozenDict(subgraphs) if subgraphs else EMPTY
            snapshot = Graph(nodes, ids, below, signature, self._partitions(nodes, ids))
            reading.snapshot, reading.surroundings = self._shared(snapshot), surroundings
        tags = self.tags.get(graph) if self.tags else None
        return tags.on(reading.snapshot) if tags else reading.snapshot

    def _reading(self, graph: fx.Graph) -> Reading:
        """The last reading of `graph` if that still holds, else a fresh one to be filled."""
        live, last = list(graph.nodes), self._readings.pop(graph, None)
        if last is not None and last.holds_for(live):
            return last
        return Reading(live, self._identify(live) if self._identify else ())

    def _attributes(
        self,
        live: LiveGraph,
        reading: Reading,
        outside: dict[int, Outside],
        around: tuple[fx.Graph, ...],
    ) -> tuple[dict[int, dict[str, object]], dict[str, Graph]]:
        """Adds to `outside`. Gives the meta of observers by position, and the subgraphs."""
        observers: dict[int, dict[str, object]] = {}
        subgraphs: dict[str, Graph] = {}
        for position in reading.attributes:
            node = reading.live[position]
            value, owner = attribute(live.module, target := str(node.target))
            constant = None
            if isinstance(value, torch.Tensor):
                constant = self.weights.of_attribute(node, value, owner)
            elif (inner := live_graph_of(value)) and inner.graph not in around:
                if target not in subgraphs:
                    subgraphs[target] = self._graph(inner, None, around)
            elif node.op == "call_module" and value is not None:
                observers[position] = observer_meta(value)
            outside[position] = constant, "Module" if value is None else type(value).__name__
        return observers, subgraphs

    def _read_nodes(
        self,
        graph: fx.Graph,
        reading: Reading,
        outside: dict[int, Outside],
        observers: dict[int, dict[str, object]],
    ) -> None:
        """All of a fresh reading's nodes; else those that it cannot vouch for."""
        live, metas, nodes = reading.live, reading.metas, reading.nodes
        if observers:
            metas = metas.copy()
            for at, observed in observers.items():
                metas[at] = metas[at] | observed
        if not nodes:
            read = self._meta.read(metas, graph, reading.editable)
            outsides = map(outside.get, range(len(live)), repeat(NOTHING))
            reading.nodes, reading.snapshot = self._nodes.read(live, read, outsides), None
            reading.editable.seal()
        else:
            doubtful = [*reading.editable.volatile.union(observers)]
            if outside != reading.outside:
                doubtful += (at for at, _ in outside.items() ^ reading.outside.items())
            if doubtful:
                again = self._nodes.read(
                    [live[at] for at in doubtful],
                    self._meta.read([metas[at] for at in doubtful], graph, Editable()),
                    [outside.get(at, NOTHING) for at in doubtful],
                )
                for at, node in zip(doubtful, again, strict=True):
                    if node is not nodes[at]:
                        nodes[at], reading.snapshot = node, None
        reading.outside = outside

    def _delegate(self, live: LiveGraph, around: tuple[fx.Graph, ...]) -> Graph:
        if (graph := self._lowered.get(live.graph)) is not None:
            return graph
        graph = self._graph(replace(live, lowered=None), None, around)
        known = self.delegates.get(graph.ids[-1], {}) if graph.ids else {}
        if not known and len(tags := {n.tag for n in graph.nodes if n.operator and n.tag}) == 1:
            known = {"tag": tags.pop()}
        lowered = replace(read_lowered(live.lowered), **known)
        partitions = graph.partitions
        if lowered.tag is not None:
            partitions = FrozenDict({lowered.tag: Partition(lowered.round, lowered.backend)})
        graph = self._shared(replace(graph, lowered=lowered, partitions=partitions))
        self._lowered[live.graph] = graph
        return graph

    def _partitions(self, nodes: tuple[Node, ...], ids: tuple[int, ...]) -> FrozenDict[Partition]:
        """A tag that two rounds gave, as a stale one may be, is shown as the later round's."""
        found: dict[str, Partition] = {}
        if self.partitions and any(tags := list(map(_tag_of, nodes))):
            for key in sorted(self.partitions.keys() & zip(ids, tags, strict=True)):
                partition, other = self.partitions[key], found.get(key[1])
                if other is None or (partition.round or 0) > (other.round or 0):
                    found[key[1]] = partition
        return FrozenDict(found) if found else EMPTY

    def _shared(self, graph: Graph) -> Graph:
        key = (
            graph.nodes,
            graph.ids,
            tuple(graph.subgraphs.items()),
            id(graph.signature),
            graph.partitions,
            repr(graph.lowered),
        )
        known = self._graphs.get(key)
        return known or self._graphs.setdefault(key, self.weights.with_writes(graph))
