"""Takes a snapshot of a live graph, sharing with earlier ones whatever has not changed."""

import operator
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.delegates import read_lowered
from graphscope.capture.glance import Glance, parts_of
from graphscope.capture.meta import Fault, MetaReader
from graphscope.capture.nodes import NodeReader
from graphscope.capture.quantization import observer_meta
from graphscope.capture.subjects import Body, body_of, require_bodies
from graphscope.capture.weights import Weights, attribute, lifted_inputs
from graphscope.model import (
    EMPTY,
    FrozenDict,
    Graph,
    Node,
    NotFoundError,
    Partition,
    Signature,
    Spec,
)
from graphscope.model.collector import collector_paused

GLANCES = 8
_tag_of = operator.attrgetter("tag")


def snapshot(x: object, method: str | None = None) -> Graph:
    """A snapshot of any live graph. A program of several methods gives all, or the one named."""
    bodies = require_bodies(x)
    if method is not None:
        if None in bodies and method == "forward":
            bodies = {method: bodies[None]}
        if method not in bodies:
            names = ", ".join(repr(name or "forward") for name in bodies)
            raise NotFoundError(f"no method named {method!r}; this program has {names}")
        bodies = {method: bodies[method]}
    faults: dict[str, Exception] = {}
    camera = Camera(faults.__setitem__)
    graph = camera.join({name: camera.read(body) for name, body in bodies.items()})
    assert graph is not None
    for what, error in faults.items():
        warnings.warn(f"graphscope: {what} failed: {error!r}", RuntimeWarning, stacklevel=2)
    return graph


class Camera:
    """Takes the snapshots of one recording. It holds live graphs until `let_go`."""

    def __init__(
        self, fault: Fault, identify: Callable[[list[fx.Node]], tuple[int, ...]] | None = None
    ) -> None:
        self.partitions: dict[tuple[int, str], Partition] = {}
        """For a node's id and tag, the round that gave it the tag."""
        self.delegates: dict[int, dict[str, Any]] = {}
        """For the id of a partition's output node, the fields of Lowered that its round knows."""
        self._identify = identify
        self._meta = MetaReader(fault)
        self._weights = Weights()
        self._nodes = NodeReader()
        self._glances: dict[fx.Graph, Glance] = {}
        self._graphs: dict[Hashable, Graph] = {}
        self._signatures: dict[Hashable, Signature] = {}
        self._lowered: weakref.WeakKeyDictionary[fx.Graph, Graph] = weakref.WeakKeyDictionary()

    def read(self, body: Body, weights: ExportedProgram | None = None) -> Graph:
        """`weights` is the program that holds the constants of a bare graph."""
        # A tracer may be active, and would record each look at a tensor.
        with torch._C.DisableTorchFunction(), collector_paused():
            return self._graph(body, weights, ())

    def read_node(self, node: fx.Node) -> Node:
        """One node, without its constant or its module: the same object while it is unchanged."""
        with torch._C.DisableTorchFunction():
            return self._nodes.read(node, self._meta.read(node.meta, node.graph)[0], None, None)

    def join(self, methods: dict[str | None, Graph]) -> Graph | None:
        """One graph for a program of any number of methods."""
        if len(methods) <= 1:
            return next(iter(methods.values()), None)
        return self._shared(
            Graph((), subgraphs=FrozenDict({str(k): v for k, v in methods.items()}))
        )

    def let_go(self) -> None:
        self._glances.clear()

    def reread_delegates(self) -> None:
        """A delegate's graph is read once, and again only after this call."""
        self._lowered.clear()

    def _graph(
        self, body: Body, weights: ExportedProgram | None, around: tuple[fx.Graph, ...]
    ) -> Graph:
        if body.lowered is not None:
            return self._delegate(body, around)
        graph = body.graph
        glance, fresh = self._glance(graph)
        live, ids, nodes = glance.parts, glance.ids, glance.nodes
        program = body.program or weights
        lifted = lifted_inputs(program) if program else {}
        subgraphs: dict[str, Graph] = {}
        for position in (
            range(glance.size) if fresh else sorted(glance.volatile.union(glance.outside))
        ):
            node = live[position]
            op, meta, constant, module_class = node.op, node.meta, None, None
            if op == "placeholder":
                node_id = ids[position] if ids else None
                constant = self._weights.of_input(node, node_id, lifted, body.program is not None)
            elif op == "get_attr" or op == "call_module":
                value, owner = attribute(body.module, target := str(node.target))
                module_class = type(value).__name__ if value is not None else "Module"
                if isinstance(value, torch.Tensor):
                    constant = self._weights.of_attribute(node, value, owner)
                elif (inner := body_of(value)) and inner.graph not in (*around, graph):
                    if target not in subgraphs:
                        subgraphs[target] = self._graph(inner, None, (*around, graph))
                elif op == "call_module" and value is not None:
                    meta = meta | observer_meta(value)
            if fresh:
                read, seen = self._meta.read(meta, graph)
                nodes.append(self._nodes.read(node, read, constant, module_class))
                glance.note(position, meta.get("val"), seen)
                if op in ("placeholder", "get_attr", "call_module"):
                    glance.outside.append(position)
            elif (
                op == "call_module"
                or position in glance.volatile
                or constant is not nodes[position].constant
            ):
                read, _ = self._meta.read(meta, graph)
                nodes[position] = self._nodes.read(node, read, constant, module_class)
        self._glances[graph] = glance
        signature = self._signature(body.program) if body.program else None
        below = FrozenDict(subgraphs) if subgraphs else EMPTY
        return self._shared(
            Graph(tuple(nodes), ids, below, signature, self._partitions(nodes, ids))
        )

    def _glance(self, graph: fx.Graph) -> tuple[Glance, bool]:
        """The last reading of `graph` if that still holds, else a fresh one to be filled."""
        live = list(graph.nodes)
        parts, last = parts_of(live), self._glances.pop(graph, None)
        if last is not None and last.holds_for(parts):
            return last, False
        if len(self._glances) >= GLANCES:
            del self._glances[next(iter(self._glances))]
        return Glance(parts, len(live), self._identify(live) if self._identify else ()), True

    def _delegate(self, body: Body, around: tuple[fx.Graph, ...]) -> Graph:
        if (graph := self._lowered.get(body.graph)) is not None:
            return graph
        graph = self._graph(replace(body, lowered=None), None, around)
        known = self.delegates.get(graph.ids[-1], {}) if graph.ids else {}
        if not known and len(tags := {n.tag for n in graph.nodes if n.operator and n.tag}) == 1:
            known = {"tag": tags.pop()}
        lowered = replace(read_lowered(body.lowered), **known)
        partitions = graph.partitions
        if lowered.tag is not None:
            partitions = FrozenDict({lowered.tag: Partition(lowered.round, lowered.backend)})
        graph = self._shared(replace(graph, lowered=lowered, partitions=partitions))
        self._lowered[body.graph] = graph
        return graph

    def _signature(self, program: ExportedProgram) -> Signature:
        signature = program.graph_signature
        sides = tuple(
            tuple([(spec.kind._name_, spec.arg.name, spec.target) for spec in specs])
            for specs in (signature.input_specs, signature.output_specs)
        )
        if sides not in self._signatures:
            inputs, outputs = (
                tuple(Spec(kind.lower(), name or None, target) for kind, name, target in side)
                for side in sides
            )
            self._signatures[sides] = Signature(inputs, outputs)
        return self._signatures[sides]

    def _partitions(self, nodes: list[Node], ids: tuple[int, ...]) -> FrozenDict[Partition]:
        """A tag that two rounds gave, as a stale one may be, is shown as the later round's."""
        found: dict[str, Partition] = {}
        if self.partitions:
            for key in sorted(self.partitions.keys() & zip(ids, map(_tag_of, nodes), strict=True)):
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
        return self._graphs.setdefault(key, graph)
