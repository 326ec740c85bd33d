"""Records what a partitioner is asked outside its round: `ops_to_not_decompose` and its filter."""

from dataclasses import replace
from typing import Any

from torch import fx

from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.hooks.install import follow
from graphscope.capture.snapshot.cache import Reading
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.failures import failure_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.programs import Method, grafted, part
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Node


def _is_in_partitioner(tree: StepTree) -> bool:
    return any(opened.kind in ("tagging", "query") for opened in tree.calls)


def begin_query(tree: StepTree, call: Hooked) -> OpenCall | None:
    if _is_in_partitioner(tree):
        return None
    name = f"{type(call.args[0]).__name__}.{call.name}"
    opened = tree.open(call.step(name, "query"))

    def returned(result: Any) -> None:
        if isinstance(result, tuple | list) and len(result) == 2 and callable(check := result[1]):
            follow(check, Hook("", name + " filter", begin_filter))

    opened.returned = returned
    return opened


def begin_filter(tree: StepTree, call: Hooked) -> OpenCall | None:
    """The filter is called for one node after another: a run of such calls is one step."""
    node = next((value for value in call.values if isinstance(value, fx.Node)), None)
    if node is None or _is_in_partitioner(tree):
        return None
    run = tree.unfinished
    if not (isinstance(run, _Run) and run.graph is node.graph and run.name == call.name):
        tree.settle()
        live = live_graph_of(node.graph)
        if tree.innermost is None and live is not None:
            tree.look_for_changes([live])
        methods = tree.methods_of({None: live}, OpenCall()) if live else None
        if not methods:
            return None
        run = tree.unfinished = _Run(tree, call.name, methods[0])
    return tree.aside(run.call_for(node))


class _Run:
    """The caller edits the graph between the calls, so each is watched by itself.

    A snapshot for each would take quadratic time: only the node and its neighbours are read.
    """

    def __init__(self, tree: StepTree, name: str, method: Method) -> None:
        self.name, self.graph = name, method.live.graph
        self._tree, self._method = tree, method
        self._index = tree.add(
            OpenCall(name=name, kind="query", methods=[method]), method.graph
        ).index
        self._as_before: dict[str, Node] = {}
        self._reshaped = False
        self._seconds = 0.0
        tree.amend(self._index, after=method.graph)

    def call_for(self, node: fx.Node) -> OpenCall:
        read = self._tree.reader.read_nodes
        near = [node, *node.all_input_nodes, *node.users]
        reading = Reading(near, ())
        olds, size, start = read(reading), len(self.graph.nodes), self._tree.clock
        opened = OpenCall(opaque=True)

        def ended() -> None:
            self._seconds += self._tree.clock - start
            self._reshaped |= size != len(self.graph.nodes)
            if not self._tree.reader.is_current(reading):
                for old, new in zip(olds, read(Reading(near, ())), strict=True):
                    if new is not old:
                        self._as_before.setdefault(new.name, old)
            if opened.error is not None:
                failure = failure_of(
                    opened.error, self._method.graph, self._tree.lineage.id_of(node)
                )
                self._tree.amend(self._index, error=failure)

        opened.ended = ended
        return opened

    def finish(self) -> None:
        tree, method = self._tree, self._method
        tree.amend(self._index, seconds=self._seconds)
        if not (self._as_before or self._reshaped):
            return
        tree.read(method, method.live)
        tree.amend(self._index, after=method.graph)
        tree.leave(self._index, [method.live], [method])
        if not self._reshaped:
            now = part(method.graph, method.branch)
            nodes = tuple(
                replace(old, constant=node.constant)
                if (old := self._as_before.get(node.name))
                else node
                for node in now.nodes
            )
            before = grafted(method.graph, method.branch, replace(now, nodes=nodes))
            tree.amend(self._index, before=before)
