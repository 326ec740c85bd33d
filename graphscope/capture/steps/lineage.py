"""Gives live nodes their ids, and notes which node each new one was made from."""

import itertools
import operator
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


class _StepNotes:
    """What is noted of the edits since a step last began or ended."""

    def __init__(self) -> None:
        self.inserted: WeakSet[fx.Node] = WeakSet()
        """The new nodes of finished graphs that have not yet helped to replace another."""
        self.replacements: WeakKeyDictionary[fx.Node, int] = WeakKeyDictionary()
        """For a node that was replaced, the id of the node that took its place."""
        self.moved: set[int] = set()
        """The nodes that live on in a partition's graph."""
        self.node_lists: WeakKeyDictionary[fx.Graph, list[ref[fx.Node]]] = WeakKeyDictionary()
        """The nodes of the graphs whose generated code Dynamo runs."""


class LiveLineage:
    """Is told of every node that is created, copied, retraced, replaced or erased."""

    def __init__(self) -> None:
        self.so_far: dict[int, dict[int, None]] = {}
        """The parents of every node, in the order in which they were seen."""
        self.graph_facts: WeakKeyDictionary[fx.Graph, Any] = WeakKeyDictionary()
        """What the recorder knows of a graph. A copy that is made between steps inherits it."""
        self.is_between_steps = True
        self.interpreting: list[list[fx.Node]] = []
        """For each node that an interpreter is running, the nodes that were created meanwhile."""
        self._ids: dict[int, int] = {}
        """By address, since a weak reference to each node would burden the collector."""
        self.forget = self._ids.pop
        """To be called with the address of every new node, in any thread: it may be reused."""
        self._serials = itertools.count(1)
        self._in_snapshots: set[int] = set()
        self._last_identified: list[int] = []
        self._retraces: WeakKeyDictionary[fx.Graph, WeakSet[fx.Graph]] = WeakKeyDictionary()
        """For each graph, those into which it is being retraced."""
        self._last_retrace: Callable[[], fx.Graph | None] = lambda: None
        self._output_ids: WeakKeyDictionary[fx.Graph, int] = WeakKeyDictionary()
        """For a retrace, the id that its output node is to have."""
        self._notes: _StepNotes | None = None

    # Ids

    def id_of(self, node: fx.Node) -> int:
        id_ = self._ids.get(address(node))
        if id_ is None:
            if node.op == "output" and node.graph in self._output_ids:
                id_ = self._output_ids[node.graph]
            else:
                id_ = next(self._serials)
            self._ids[address(node)] = id_
        return id_

    def output_id(self, graph: fx.Graph) -> int | None:
        """The id of the output node, which a graph shares with its copies and retraces."""
        return self.id_of(graph._root.prev) if _is_finished(graph) else None

    def identify(self, nodes: list[fx.Node]) -> tuple[int, ...]:
        """The ids for a snapshot of one graph."""
        ids: list[Any] = list(map(self._ids.get, map(address, nodes)))
        if None in ids:
            ids = [self.id_of(node) for node in nodes]
        if ids != self._last_identified:
            if len(set(ids)) < len(ids):
                ids = self._distinct_ids(nodes)
            self._in_snapshots.update(ids)
            self._last_identified = ids
        return tuple(ids)

    def _distinct_ids(self, nodes: list[fx.Node]) -> list[int]:
        """Of several copies of a node in one graph, the first keeps the id."""
        ids: dict[int, None] = {}
        for node in nodes:
            id_ = self.id_of(node)
            if id_ in ids:
                shared, id_ = id_, next(self._serials)
                self._ids[address(node)] = id_
                self._link(id_, shared)
            ids[id_] = None
        return list(ids)

    # Parents

    def recorded(self) -> Lineage:
        """The parents of the nodes in snapshots, leaving out nodes that no snapshot saw."""
        found = {id_: self.seen_parents(id_) for id_ in self.so_far if id_ in self._in_snapshots}
        return {id_: parents for id_, parents in found.items() if parents}

    def seen_parents(self, child: int) -> tuple[int, ...]:
        """A parent that no snapshot saw gives its place to its own, so the first stays first."""
        parents = []
        visited = {child}
        stack = list(reversed(self.so_far[child]))
        while stack:
            id_ = stack.pop()
            if id_ in visited:
                continue
            visited.add(id_)
            if id_ in self._in_snapshots:
                parents.append(id_)
            else:
                stack += reversed(self.so_far.get(id_, {}))
        return tuple(parents)

    def has_origin(self, node: fx.Node) -> bool:
        id_ = self.id_of(node)
        return id_ in self.so_far or id_ in self._in_snapshots

    def same(self, node: fx.Node, source: fx.Node) -> None:
        """`node` is a copy of `source`, and so shares its id."""
        self._ids[address(node)] = self.id_of(source)

    def derived(self, node: fx.Node, source: fx.Node) -> None:
        """`node` was made from `source`."""
        self._link(self.id_of(node), self.id_of(source))

    def _link(self, child: int, parent: int) -> None:
        if child != parent:
            self.so_far.setdefault(child, {})[parent] = None

    # Edits and copies

    def step_boundary(self) -> None:
        """A step begins or ends. Edits before and after it have nothing to do with each other."""
        self._notes = None

    def _step_notes(self) -> _StepNotes:
        if self._notes is None:
            self._notes = _StepNotes()
        return self._notes

    @untraced
    def created(self, node: fx.Node) -> None:
        """For a node that is not yet in its graph, and that no interpreter is making."""
        if _is_finished(node.graph):
            self._step_notes().inserted.add(node)

    @untraced
    def copied(self, source: fx.Node, copy: fx.Node) -> None:
        graph = copy.graph
        if copy._next is not graph._root and _is_finished(graph):
            # It was pasted into a finished graph, as a pattern's replacement is: one more node.
            if source.graph is graph:
                self.derived(copy, source)
            return
        self._ids[address(copy)] = self.id_of(source)
        if graph._len == 1:
            self._inherit_facts(source.graph, graph)

    def copied_graph(self, source: fx.Graph, copy: fx.Graph) -> None:
        if _is_finished(source) and _is_finished(copy):
            self.same(copy._root.prev, source._root.prev)

    def fused(self, graph: fx.Graph, inputs: Iterable[fx.Node]) -> None:
        """A partition was copied into a graph of its own, with a new placeholder for each input."""
        new_placeholders = []
        for node in graph.nodes:
            if address(node) in self._ids:
                self._step_notes().moved.add(self.id_of(node))
            elif node.op == "placeholder":
                new_placeholders.append(node)
        for placeholder, source in zip(new_placeholders, inputs, strict=False):
            self.derived(placeholder, source)

    def replaced(self, old: fx.Node, new: fx.Node) -> None:
        """`new` takes over the users of `old`, helped by the nodes that were inserted for it."""
        notes = self._step_notes()
        notes.replacements[old] = self.id_of(new)
        queue = [new]
        for node in queue:
            self.derived(node, old)
            notes.inserted.discard(node)
            for operand in node.all_input_nodes:
                if operand in notes.inserted and operand is not old and old not in operand.users:
                    queue.append(operand)

    def erasing(self, node: fx.Node) -> None:
        """A node that is erased along with a replaced one has gone into the same replacement."""
        notes = self._notes
        if notes is None or node.users or node not in notes.replacements:
            return
        if self.id_of(node) in notes.moved:
            return
        replacement = notes.replacements[node]
        self._link(replacement, self.id_of(node))
        for operand in node.all_input_nodes:
            notes.replacements.setdefault(operand, replacement)

    # Retraces

    @untraced
    def interpreted(self, node: fx.Node, result: object) -> None:
        """An interpreter has run `node`. What a tracer created meanwhile was made from it."""
        made = self.interpreting.pop()
        if len(made) == 1 and made[0].target is node.target and made[0].graph is not node.graph:
            # Nearly every node of every pass is retraced as it is.
            (retrace,) = made
            self._ids.setdefault(address(retrace), self.id_of(node))
            if retrace.graph is not self._last_retrace():
                self._note_retrace(node.graph, retrace.graph)
        elif made:
            self._made_from(node, [new for new in made if address(new) not in self._ids])
        elif node.op == "output":
            # A tracer creates its output after the interpreter has finished.
            for graph in self._retraces.pop(node.graph, ()):
                self._output_ids[graph] = self.id_of(node)
        elif node.op in ("placeholder", "get_attr") or node.target is operator.getitem:
            self._made_earlier(node, _traced_node(result))

    def traced_line(self, graph: fx.Graph, position: int, new: fx.Node) -> None:
        """A tracer created `new` while it ran the generated code of the node at `position`."""
        node_lists = self._step_notes().node_lists
        if graph not in node_lists:
            node_lists[graph] = [ref(node) for node in graph.nodes]
        nodes = node_lists[graph]
        if position < len(nodes) and new.op != "placeholder":
            node = nodes[position]()
            if node is not None:
                self._made_from(node, [new])

    def _made_from(self, node: fx.Node, made: list[fx.Node]) -> None:
        """The last of `made` that has the node's operator keeps its id. The others derive."""
        if not made:
            return
        retrace = next((new for new in reversed(made) if _is_retrace(new, node)), None)
        if retrace is not None:
            self.same(retrace, node)
        others = [new for new in made if new is not retrace]

        # A tracer creates a `get_attr` only when a node reads it.
        new_reads = [new for new in others if new.op == "get_attr"]
        if new_reads:
            old_reads = [operand for operand in node.all_input_nodes if operand.op == "get_attr"]
            if len(new_reads) == len(old_reads):
                for new, old in zip(new_reads, old_reads, strict=True):
                    self.same(new, old)

        for new in others:
            if address(new) not in self._ids:
                self.derived(new, node)
        if node.op != "output":
            self._note_retrace(node.graph, made[-1].graph)

    def _made_earlier(self, node: fx.Node, traced: fx.Node | None) -> None:
        """A tracer creates inputs before the interpreter starts, and `getitem`s with their op."""
        if traced is None or traced.graph is node.graph:
            return
        if node.target is operator.getitem:
            if traced.target is operator.getitem:
                self.same(traced, node)
        elif traced.op in ("placeholder", "get_attr"):
            if traced.op == node.op and address(traced) not in self._ids:
                self.same(traced, node)
            elif node.op == "get_attr":
                self.derived(traced, node)

    def _note_retrace(self, source: fx.Graph, graph: fx.Graph) -> None:
        if graph is self._last_retrace():
            return
        self._last_retrace = ref(graph)
        retraces = self._retraces.setdefault(source, WeakSet())
        if graph not in retraces and graph is not source:
            retraces.add(graph)
            self._inherit_facts(source, graph)

    def _inherit_facts(self, source: fx.Graph, graph: fx.Graph) -> None:
        if self.is_between_steps and source in self.graph_facts:
            self.graph_facts.setdefault(graph, self.graph_facts[source])


def _is_finished(graph: fx.Graph) -> bool:
    return graph._root._prev.op == "output"


def _is_retrace(new: fx.Node, old: fx.Node) -> bool:
    """Whether it is the same operator in another graph, whatever the overload or dialect."""
    if new.op != old.op or new.graph is old.graph:
        return False
    if new.target is old.target or new.op in ("placeholder", "output", "get_attr"):
        return True
    if new.op == "call_function":
        return describe(new.target).operator.name == describe(old.target).operator.name
    return new.target == old.target


def _traced_node(value: object) -> fx.Node | None:
    """The node that stands for `value` in the graph that is being traced, if any is."""
    if isinstance(value, fx.Proxy):
        return value.node
    if not isinstance(value, torch.Tensor):
        return None
    mode = proxy_tensor.get_proxy_mode()
    if mode is None:
        return None
    if isinstance(value, FunctionalTensor):
        value = torch._from_functional_tensor(value.elem)
    slot: Any = mode.tracer.tensor_tracker.get(value)
    return None if slot is None else slot.proxy.node
