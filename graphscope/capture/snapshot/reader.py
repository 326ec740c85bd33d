"""Takes a snapshot of a live graph, sharing with earlier ones whatever has not changed."""

import operator
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.snapshot.cache import Editable, Reading, version_of
from graphscope.capture.snapshot.delegates import DelegateOrigin, read_lowered
from graphscope.capture.snapshot.meta import MetaReader, ReportGap
from graphscope.capture.snapshot.nodes import NOTHING, NodeReader, Outside
from graphscope.capture.snapshot.quantization import read_observer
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


class _Attributes(NamedTuple):
    """What a graph's `get_attr` and `call_module` nodes name. The first two are by position."""

    outside: dict[int, Outside]
    observer_meta: dict[int, dict[str, object]]
    subgraphs: dict[str, Graph]


class SnapshotReader:
    """Takes the snapshots of one recording. It holds live graphs until `let_go`."""

    def __init__(
        self,
        report_gap: ReportGap,
        identify: Callable[[list[fx.Node]], tuple[int, ...]] | None = None,
    ) -> None:
        # What front ends know of the graphs, and snapshots are to show.
        self.partitions: dict[tuple[int, str], Partition] = {}
        """For a node's id and tag, the round that gave it the tag."""
        self.delegate_origins: dict[int, DelegateOrigin] = {}
        """By the id of a partition's output node."""
        self.tags: weakref.WeakKeyDictionary[fx.Graph, Tags] = weakref.WeakKeyDictionary()
        """The tags that a live graph is shown with, although they are not in its meta."""
        self.weights = Weights()

        self.readings = 0
        """How many graphs have been read."""
        self._identify = identify
        self._meta = MetaReader(report_gap)
        self._nodes = NodeReader()
        self._signatures = SignatureReader()
        self._last_readings: dict[fx.Graph, Reading] = {}
        """The latest last."""
        self._graphs: dict[Hashable, Graph] = {}
        self._delegates: weakref.WeakKeyDictionary[fx.Graph, Graph] = weakref.WeakKeyDictionary()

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
        subgraphs = FrozenDict({str(name): graph for name, graph in methods.items()})
        return self._shared(Graph((), subgraphs=subgraphs))

    def let_go(self, but_since: int | None = None) -> None:
        """Drops the live graphs, except those that were read since `readings` had that value.

        One that is held past its end grows old for the collector, and brings on a full collection.
        """
        kept = 0 if but_since is None else self.readings - but_since
        while len(self._last_readings) > kept:
            oldest = next(iter(self._last_readings))
            del self._last_readings[oldest]

    def forget_delegates(self) -> None:
        """A delegate's graph is read once, and again only after this call."""
        self._delegates.clear()

    def _graph(
        self, live: LiveGraph, weights: ExportedProgram | None, around: tuple[fx.Graph, ...]
    ) -> Graph:
        """`around` has the graphs that hold this one, and that it may hold in turn."""
        if live.lowered is not None:
            return self._delegate(live, around)
        reading = self._reading(live.graph)
        program = live.program or weights
        declared = self._signatures.read(program) if program else None
        roles = declared.roles if declared else {}
        signature = declared.signature if declared and live.program else None

        constants = self.weights.of_inputs(reading, program, roles, live.program is not None)
        outside, observer_meta, subgraphs = self._attributes(live, reading, (*around, live.graph))
        for position, constant in constants.items():
            outside[position] = Outside(constant)
        self._read_nodes(live.graph, reading, outside, observer_meta)
        self._last_readings[live.graph] = reading
        self.readings += 1

        surroundings = id(signature), *subgraphs.items(), version_of(self.partitions)
        if reading.snapshot is None or surroundings != reading.surroundings:
            graph = Graph(
                tuple(reading.nodes),
                reading.ids,
                FrozenDict(subgraphs) if subgraphs else EMPTY,
                signature,
                self._partitions(reading),
            )
            reading.snapshot = self._shared(graph)
            reading.surroundings = surroundings
        if self.tags and live.graph in self.tags:
            return self.tags[live.graph].on(reading.snapshot)
        return reading.snapshot

    def _reading(self, graph: fx.Graph) -> Reading:
        """The last reading of `graph` if that still holds, else a fresh one to be filled."""
        nodes = list(graph.nodes)
        last = self._last_readings.pop(graph, None)
        if last is not None and last.holds_for(nodes):
            return last
        return Reading(nodes, self._identify(nodes) if self._identify else ())

    def _attributes(
        self, live: LiveGraph, reading: Reading, around: tuple[fx.Graph, ...]
    ) -> _Attributes:
        found = _Attributes({}, {}, {})
        for position in reading.attributes:
            node = reading.live[position]
            target = str(node.target)
            value, owner = attribute(live.module, target)
            constant = None
            if isinstance(value, torch.Tensor):
                constant = self.weights.of_attribute(node, value, owner)
            elif (inner := live_graph_of(value)) and inner.graph not in around:
                if target not in found.subgraphs:
                    found.subgraphs[target] = self._graph(inner, None, around)
            elif node.op == "call_module" and value is not None:
                found.observer_meta[position] = read_observer(value)
            class_name = "Module" if value is None else type(value).__name__
            found.outside[position] = Outside(constant, class_name)
        return found

    def _read_nodes(
        self,
        graph: fx.Graph,
        reading: Reading,
        outside: dict[int, Outside],
        observer_meta: dict[int, dict[str, object]],
    ) -> None:
        """Reads all nodes of a fresh reading, and of an old one those that may have changed."""
        metas = reading.metas
        if observer_meta:
            metas = metas.copy()
            for position, observed in observer_meta.items():
                metas[position] = metas[position] | observed

        if not reading.nodes:
            read_metas = self._meta.read(metas, graph, reading.editable)
            outsides = map(outside.get, range(len(metas)), repeat(NOTHING))
            reading.nodes = self._nodes.read(reading.live, read_metas, outsides)
            reading.snapshot = None
            reading.editable.note_state()
        elif doubtful := _doubtful_positions(reading, outside, observer_meta):
            nodes = self._nodes.read(
                [reading.live[position] for position in doubtful],
                self._meta.read([metas[position] for position in doubtful], graph, Editable()),
                [outside.get(position, NOTHING) for position in doubtful],
            )
            for position, node in zip(doubtful, nodes, strict=True):
                if node is not reading.nodes[position]:
                    reading.nodes[position] = node
                    reading.snapshot = None
        reading.outside = outside

    def _delegate(self, live: LiveGraph, around: tuple[fx.Graph, ...]) -> Graph:
        if live.graph not in self._delegates:
            graph = self._graph(replace(live, lowered=None), None, around)
            lowered = read_lowered(live.lowered, self._origin_of(graph))
            partitions = graph.partitions
            if lowered.tag is not None:
                partitions = FrozenDict({lowered.tag: Partition(lowered.round, lowered.backend)})
            graph = replace(graph, lowered=lowered, partitions=partitions)
            self._delegates[live.graph] = self._shared(graph)
        return self._delegates[live.graph]

    def _origin_of(self, delegate: Graph) -> DelegateOrigin:
        """If its round was not recorded, its ops may still agree on its tag."""
        if delegate.ids and delegate.ids[-1] in self.delegate_origins:
            return self.delegate_origins[delegate.ids[-1]]
        tags = {node.tag for node in delegate.nodes if node.operator and node.tag}
        return DelegateOrigin(tag=tags.pop() if len(tags) == 1 else None)

    def _partitions(self, reading: Reading) -> FrozenDict[Partition]:
        """A tag that two rounds gave, as a stale one may be, is shown as the later round's."""
        if not self.partitions:
            return EMPTY
        tagged_nodes = zip(reading.ids, map(_tag_of, reading.nodes), strict=True)
        found: dict[str, Partition] = {}
        for id_, tag in sorted(self.partitions.keys() & tagged_nodes):
            partition = self.partitions[id_, tag]
            if tag not in found or (partition.round or 0) > (found[tag].round or 0):
                found[tag] = partition
        return FrozenDict(found) if found else EMPTY

    def _shared(self, graph: Graph) -> Graph:
        """The same object for equal graphs."""
        key = (
            graph.nodes,
            graph.ids,
            tuple(graph.subgraphs.items()),
            id(graph.signature),
            graph.partitions,
            repr(graph.lowered),
        )
        shared = self._graphs.get(key)
        if shared is None:
            shared = self._graphs[key] = self.weights.with_writes(graph)
        return shared


def _doubtful_positions(
    reading: Reading, outside: dict[int, Outside], observer_meta: dict[int, dict[str, object]]
) -> list[int]:
    """The nodes that may have changed although the reading holds."""
    positions = reading.editable.volatile.union(observer_meta)
    if outside != reading.outside:
        positions.update(position for position, _ in outside.items() ^ reading.outside.items())
    return list(positions)
