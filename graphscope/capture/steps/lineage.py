"""Gives live nodes their ids, and notes which node each new one was made from."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

import torch
from torch import fx
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental import proxy_tensor

from graphscope.capture.snapshot.operators import describe
from graphscope.capture.steps.untraced import untraced
from graphscope.model import Lineage

address = object.__hash__
"""Unique like `id`, but without the low bits, which are all alike and would collide in a dict."""


class LiveLineage:
    """Told of every node that is created, copied, retraced, replaced or erased."""

    def __init__(self) -> None:
        self.sources: WeakKeyDictionary[fx.Graph, Any] = WeakKeyDictionary()
        """Anything that the recorder knows of a graph. It is handed on to a copy."""
        self.hands_on = True
        self._ids: dict[int, int] = {}
        """By address, since a weak reference to each node would burden the collector."""
        self.forget = self._ids.pop
        """To be called with the address of every new node, in any thread: it may be reused."""
        self._serials = itertools.count(1)
        self.so_far: dict[int, dict[int, None]] = {}
        """The parents of every node, in the order in which they were seen."""
        self._seen: set[int] = set()
        self._last_ids: list[int] = []
        self.hands: list[list[fx.Node]] = []
        """For each node that an interpreter has in hand, the nodes created meanwhile."""
        self._retraces: WeakKeyDictionary[fx.Graph, WeakSet[fx.Graph]] = WeakKeyDictionary()
        self._last_retrace: Callable[[], fx.Graph | None] = lambda: None
        self._outputs: WeakKeyDictionary[fx.Graph, int] = WeakKeyDictionary()
        self._inserted: WeakSet[fx.Node] = WeakSet()
        self._heirs: WeakKeyDictionary[fx.Node, int] = WeakKeyDictionary()
        self._listed: WeakKeyDictionary[fx.Graph, list[ref[fx.Node]]] = WeakKeyDictionary()
        self._moved: set[int] = set()
        """The nodes that live on in a partition's graph."""
        self._written = False
        """Whether the last four may hold anything."""

    def id_of(self, node: fx.Node) -> int:
        known = self._ids.get(address(node))
        if known is None:
            retraced = self._outputs.get(node.graph) if node.op == "output" else None
            known = self._ids[address(node)] = retraced or next(self._serials)
        return known

    def output_id(self, graph: fx.Graph) -> int | None:
        """The id of the output node, which a graph shares with its copies and retraces."""
        return self.id_of(graph._root.prev) if _is_complete(graph) else None

    def identify(self, nodes: list[fx.Node]) -> tuple[int, ...]:
        """The ids for a snapshot of one graph. Of several copies of a node, the first keeps it."""
        ids: list[Any] = list(map(self._ids.get, map(address, nodes)))
        if None in ids:
            ids = [id_ or self.id_of(node) for id_, node in zip(ids, nodes, strict=True)]
        if ids == self._last_ids:
            return tuple(ids)
        if len(set(ids)) < len(ids):
            times: Counter[int] = Counter()
            for position, (node, shared) in enumerate(zip(nodes, tuple(ids), strict=True)):
                times[shared] += 1
                if times[shared] > 1:
                    ids[position] = self._ids[address(node)] = next(self._serials)
                    self._link(ids[position], shared)
        self._seen.update(ids)
        self._last_ids = ids
        return tuple(ids)

    def recorded(self) -> Lineage:
        """The parents of the nodes in snapshots, leaving out nodes that no snapshot saw."""
        found = {id_: self.seen_parents(id_) for id_ in self.so_far if id_ in self._seen}
        return {id_: parents for id_, parents in found.items() if parents}

    def step_boundary(self) -> None:
        """A step begins or ends: edits before and after it have nothing to do with each other."""
        if self._written:
            self._inserted.clear()
            self._heirs.clear()
            self._moved.clear()
            self._listed.clear()
            self._written = False

    @untraced
    def created(self, node: fx.Node) -> None:
        """For a node that is not yet in its graph, and that no interpreter is making."""
        if _is_complete(node.graph):
            self._inserted.add(node)
            self._written = True

    @untraced
    def copied(self, source: fx.Node, copy: fx.Node) -> None:
        graph = copy.graph
        if copy._next is not graph._root and _is_complete(graph):
            # Pasted into a finished graph, as a pattern's replacement is: one more node.
            if source.graph is graph:
                self.derived(copy, source)
            return
        self._ids[address(copy)] = self._ids.get(address(source)) or self.id_of(source)
        if self.hands_on and graph._len == 1:
            self._hand_on(source.graph, graph)

    def copied_graph(self, source: fx.Graph, copy: fx.Graph) -> None:
        if (output := self.output_id(source)) and _is_complete(copy):
            self._ids[address(copy._root.prev)] = output

    def has_origin(self, node: fx.Node) -> bool:
        return (id_ := self.id_of(node)) in self.so_far or id_ in self._seen

    def same(self, node: fx.Node, source: fx.Node) -> None:
        """For a copy that a tool made field by field."""
        self._ids[address(node)] = self.id_of(source)

    def derived(self, node: fx.Node, source: fx.Node) -> None:
        self._link(self.id_of(node), self.id_of(source))

    def fused(self, graph: fx.Graph, inputs: Iterable[fx.Node]) -> None:
        """A partition was copied into a graph of its own, with a new placeholder for each input."""
        self._written = True
        self._moved.update(filter(None, map(self._ids.get, map(address, graph.nodes))))
        new = [
            node
            for node in graph.nodes
            if node.op == "placeholder" and address(node) not in self._ids
        ]
        for placeholder, source in zip(new, inputs, strict=False):
            self.derived(placeholder, source)

    def replaced(self, old: fx.Node, new: fx.Node) -> None:
        """`new` takes over the users of `old`, helped by the nodes that were inserted for it."""
        self._heirs[old], self._written = self.id_of(new), True
        queue = [new]
        for node in queue:
            self.derived(node, old)
            self._inserted.discard(node)
            queue += [
                operand
                for operand in node.all_input_nodes
                if operand in self._inserted and old not in operand.users and operand is not old
            ]

    def erasing(self, node: fx.Node) -> None:
        """A node that is erased along with a replaced one has gone into the same replacement."""
        heir = self._heirs.get(node) if self._heirs else None
        if heir is not None and not node.users and self.id_of(node) not in self._moved:
            self._link(heir, self.id_of(node))
            for operand in node.all_input_nodes:
                self._heirs.setdefault(operand, heir)

    @untraced
    def put_down(self, node: fx.Node, result: object) -> None:
        """An interpreter has run `node`. What a tracer created meanwhile was made from it."""
        made = self.hands.pop()
        if (
            len(made) == 1
            and (new := made[0]).target is node.target
            and new.graph is not node.graph
        ):
            self._ids.setdefault(address(new), self._ids.get(address(node)) or self.id_of(node))
            if new.graph is not self._last_retrace():
                self._note_retrace(node.graph, new.graph)
        elif made:
            self._settle(node, [new for new in made if address(new) not in self._ids])
        elif node.op == "output":
            # A tracer creates its output after the interpreter has finished.
            for graph in self._retraces.pop(node.graph, ()):
                self._outputs[graph] = self.id_of(node)
        elif node.op in ("placeholder", "get_attr") or node.target is operator.getitem:
            self._settle_earlier(node, _traced_node(result))

    def rerun(self, graph: fx.Graph, position: int, new: fx.Node) -> None:
        """A tracer created `new` while it ran the generated code of the node at `position`."""
        nodes = self._listed.get(graph)
        if nodes is None:
            nodes = self._listed[graph] = list(map(ref, graph.nodes))
            self._written = True
        if position < len(nodes) and (node := nodes[position]()) and new.op != "placeholder":
            self._settle(node, [new])

    def _settle(self, node: fx.Node, made: list[fx.Node]) -> None:
        source = self.id_of(node)
        same = next((new for new in reversed(made) if _is_retrace(new, node)), None)
        if same is not None:
            self._ids[address(same)] = source
        if len(made) > (same is not None):
            # A tracer creates a `get_attr` only when a node reads it.
            reads = [new for new in made if new.op == "get_attr" and new is not same]
            old_reads = [operand for operand in node.all_input_nodes if operand.op == "get_attr"]
            if len(reads) == len(old_reads):
                for new, old in zip(reads, old_reads, strict=True):
                    self._ids[address(new)] = self.id_of(old)
            for new in made:
                if address(new) not in self._ids:
                    self._link(self.id_of(new), source)
        if made and node.op != "output":
            self._note_retrace(node.graph, made[-1].graph)

    def _settle_earlier(self, node: fx.Node, traced: fx.Node | None) -> None:
        """A tracer creates inputs before the interpreter starts, and `getitem`s with their op."""
        if traced is None or traced.graph is node.graph:
            return
        if node.target is operator.getitem:
            if traced.target is operator.getitem:
                self._ids[address(traced)] = self.id_of(node)
        elif traced.op in ("placeholder", "get_attr"):
            if traced.op == node.op and address(traced) not in self._ids:
                self._ids[address(traced)] = self.id_of(node)
            elif node.op == "get_attr":
                self.derived(traced, node)

    def _note_retrace(self, source: fx.Graph, graph: fx.Graph) -> None:
        if graph is self._last_retrace():
            return
        self._last_retrace = ref(graph)
        retraces = self._retraces.get(source)
        if retraces is None:
            retraces = self._retraces[source] = WeakSet()
        if graph not in retraces and graph is not source:
            retraces.add(graph)
            if self.hands_on:
                self._hand_on(source, graph)

    def _hand_on(self, source: fx.Graph, graph: fx.Graph) -> None:
        if (known := self.sources.get(source)) is not None:
            self.sources.setdefault(graph, known)

    def _link(self, child: int, parent: int) -> None:
        if child != parent:
            self.so_far.setdefault(child, {})[parent] = None

    def seen_parents(self, child: int) -> tuple[int, ...]:
        """An unseen parent gives its place to its own parents, so the first stays first."""
        found, stack = {child: None}, [*reversed(self.so_far[child])]
        while stack:
            if (current := stack.pop()) not in found:
                found[current] = None
                stack += () if current in self._seen else reversed(self.so_far.get(current, {}))
        return tuple(id_ for id_ in found if id_ in self._seen and id_ != child)


def _is_complete(graph: fx.Graph) -> bool:
    return graph._root._prev.op == "output"


def _is_retrace(new: fx.Node, old: fx.Node) -> bool:
    """Whether it is the same operator in another graph, whatever the overload or dialect."""
    if new.op != old.op or new.graph is old.graph:
        return False
    if new.target is old.target or new.op in ("placeholder", "output", "get_attr"):
        return True
    if new.op == "call_function":
        return describe(new.target)[1].name == describe(old.target)[1].name
    return new.target == old.target


def _traced_node(value: object) -> fx.Node | None:
    """The node that stands for `value` in the graph that is being traced, if any is."""
    if isinstance(value, fx.Proxy):
        return value.node
    if not isinstance(value, torch.Tensor) or (mode := proxy_tensor.get_proxy_mode()) is None:
        return None
    if isinstance(value, FunctionalTensor):
        value = torch._from_functional_tensor(value.elem)
    slot: Any = mode.tracer.tensor_tracker.get(value)
    return None if slot is None else slot.proxy.node
