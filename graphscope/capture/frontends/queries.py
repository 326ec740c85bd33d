"""Records what a partitioner is asked outside its round: `ops_to_not_decompose` and its filter."""

from dataclasses import replace
from typing import Any

from torch import fx

from graphscope.capture.hooks.calls import Hooked
from graphscope.capture.snapshot.last_reading import Glance
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.failures import failure_of
from graphscope.capture.steps.programs import Strand, grafted, part
from graphscope.capture.steps.tree import Frame, Journal
from graphscope.model import Node


def _is_in_partitioner(journal: Journal) -> bool:
    return any(frame.kind in ("tagging", "query") for frame in journal.frames)


def begin_query(journal: Journal, call: Hooked) -> Frame | None:
    if _is_in_partitioner(journal):
        return None
    name = f"{type(call.args[0]).__name__}.{call.name}"
    frame = journal.open(call.frame(name, "query"))

    def returned(result: Any) -> None:
        if isinstance(result, tuple | list) and len(result) == 2 and callable(check := result[1]):
            call.follow(getattr(check, "__func__", check), f"{name} filter", begin_filter)

    frame.returned = returned
    return frame


def begin_filter(journal: Journal, call: Hooked) -> Frame | None:
    """The filter is called for one node after another: a run of such calls is one step."""
    node = next((value for value in call.values if isinstance(value, fx.Node)), None)
    if node is None or _is_in_partitioner(journal):
        return None
    run = journal.unfinished
    if not (isinstance(run, _Run) and run.graph is node.graph and run.name == call.name):
        journal.settle()
        body = live_graph_of(node.graph)
        if journal.innermost is None and body is not None:
            journal.look_for_changes([body])
        strands = journal.strands_of({None: body}, Frame()) if body else None
        if not strands:
            return None
        run = journal.unfinished = _Run(journal, call.name, strands[0])
    return journal.aside(run.frame_for(node))


class _Run:
    """The caller edits the graph between the calls, so each is watched by itself.

    A snapshot for each would take quadratic time: only the node and its neighbours are read.
    """

    def __init__(self, journal: Journal, name: str, strand: Strand) -> None:
        self.name, self.graph = name, strand.body.graph
        self._journal, self._strand = journal, strand
        self._index = journal.add(name, "query", [strand], strand.graph).index
        self._as_before: dict[str, Node] = {}
        self._reshaped = False
        self._seconds = 0.0
        journal.amend(self._index, after=strand.graph)

    def frame_for(self, node: fx.Node) -> Frame:
        read = self._journal.camera.read_nodes
        near = [node, *node.all_input_nodes, *node.users]
        glance = Glance(near, ())
        olds, size, start = read(glance), len(self.graph.nodes), self._journal.clock
        frame = Frame(opaque=True)

        def ended() -> None:
            self._seconds += self._journal.clock - start
            self._reshaped |= size != len(self.graph.nodes)
            if not self._journal.camera.is_current(glance):
                for old, new in zip(olds, read(Glance(near, ())), strict=True):
                    if new is not old:
                        self._as_before.setdefault(new.name, old)
            if frame.error is not None:
                failure = failure_of(
                    frame.error, self._strand.graph, self._journal.genealogy.id_of(node)
                )
                self._journal.amend(self._index, error=failure)

        frame.ended = ended
        return frame

    def finish(self) -> None:
        journal, strand = self._journal, self._strand
        journal.amend(self._index, seconds=self._seconds)
        if not (self._as_before or self._reshaped):
            return
        journal.read(strand, strand.body)
        journal.amend(self._index, after=strand.graph)
        journal.leave([strand.body], [strand])
        if not self._reshaped:
            now = part(strand.graph, strand.branch)
            nodes = tuple(
                replace(old, constant=node.constant)
                if (old := self._as_before.get(node.name))
                else node
                for node in now.nodes
            )
            before = grafted(strand.graph, strand.branch, replace(now, nodes=nodes))
            journal.amend(self._index, before=before)
