"""Records what a partitioner is asked outside its round: `ops_to_not_decompose` and its filter."""

from dataclasses import dataclass, replace
from typing import Any

from torch import fx

from graphscope.capture.frontends.refusals import node_among_arguments
from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.hooks.install import follow
from graphscope.capture.snapshot.cache import Reading
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.failures import failure_of
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.programs import TrackedGraph, part, with_part
from graphscope.capture.steps.requests import CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Graph, Node


def _is_in_partitioner(tree: StepTree) -> bool:
    return tree.calls.innermost_of("tagging", "query") is not None


def begin_query(tree: StepTree, call: HookedCall) -> Request | None:
    if _is_in_partitioner(tree):
        return None
    name = f"{type(call.instance).__name__}.{call.name}"
    return call.step(name, "query", handler=_Query())


class _Query(Handler):
    def returned(self, result: Any) -> None:
        match result:
            case [_ops, node_filter] if callable(node_filter):
                follow(node_filter, begin_filter, f"{self.step.name} filter")


def begin_filter(tree: StepTree, call: HookedCall) -> Request | None:
    """The filter is called for one node after another. A run of such calls is one step."""
    node = node_among_arguments(call)
    if node is None or _is_in_partitioner(tree):
        return None
    run = tree.state(_Runs).current
    if run is None or run.fx_graph is not node.graph or run.name != call.name:
        run = _begin_run(tree, call, node.graph)
    if run is None:
        return None
    return CallRequest(_FilterCall(tree, run, node), hides_inner_calls=True)


@dataclass(eq=False)
class _Run:
    """The step for the calls of one filter on the nodes of one graph.

    The caller edits the graph between the calls, and those edits are no part of the step.
    """

    tree: StepTree
    index: int
    name: str
    fx_graph: fx.Graph
    graph: TrackedGraph
    edited: dict[str, Node]
    """By name, the nodes that the filter edited, as they were before."""
    has_added_or_removed: bool = False
    seconds: float = 0.0

    def finish(self) -> None:
        tree, graph = self.tree, self.graph
        tree.state(_Runs).current = None
        tree.draft.amend(self.index, seconds=self.seconds)
        if not (self.edited or self.has_added_or_removed):
            return
        tree.tracker.read(graph, graph.live)
        tree.draft.amend(self.index, after=graph.snapshot)
        tree.pass_on(self.index, [graph.live], [graph])
        if not self.has_added_or_removed:
            tree.draft.amend(self.index, before=self._without_its_edits())

    def _without_its_edits(self) -> Graph:
        now = part(self.graph.snapshot, self.graph.branch)
        nodes = []
        for node in now.nodes:
            if node.name in self.edited:
                nodes.append(replace(self.edited[node.name], constant=node.constant))
            else:
                nodes.append(node)
        return with_part(self.graph.snapshot, self.graph.branch, replace(now, nodes=tuple(nodes)))


@dataclass
class _Runs:
    current: _Run | None = None


def _begin_run(tree: StepTree, call: HookedCall, fx_graph: fx.Graph) -> _Run | None:
    """None if the graph is only a helper of the running step."""
    tree.finish_pending()
    if tree.calls.innermost is None:
        tree.add_unattributed_steps([LiveGraph(fx_graph, fx_graph.owning_module)])
    request = StepRequest(call.name, "query", fx_graph, callee=call.function.callee)
    graphs = tree.tracker.read_given(request)
    if not graphs:
        return None
    (graph,) = graphs
    step = tree.add_step(request, graphs, graph.snapshot)
    tree.draft.amend(step.index, after=graph.snapshot)
    run = _Run(tree, step.index, call.name, fx_graph, graph, edited={})
    tree.state(_Runs).current = run
    tree.before_next_step(run.finish)
    return run


class _FilterCall(Handler):
    """A snapshot for each call would take quadratic time, so only the node's area is read."""

    def __init__(self, tree: StepTree, run: _Run, node: fx.Node) -> None:
        self._tree = tree
        self._run = run
        self._node = node
        self._reading = Reading([node, *node.all_input_nodes, *node.users], ())
        self._before = tree.reader.read_nodes(self._reading)
        self._graph_size = len(run.fx_graph.nodes)
        self._start = tree.clock

    def ended(self, error: BaseException | None) -> None:
        tree, run = self._tree, self._run
        run.seconds += tree.clock - self._start
        if len(run.fx_graph.nodes) != self._graph_size:
            run.has_added_or_removed = True
        if not tree.reader.is_current(self._reading):
            after = tree.reader.read_nodes(Reading(self._reading.live, ()))
            for old, new in zip(self._before, after, strict=True):
                if new is not old:
                    run.edited.setdefault(new.name, old)
        if error is not None:
            failure = failure_of(error, run.graph.snapshot, tree.lineage.id_of(self._node))
            tree.draft.amend(run.index, error=failure)
