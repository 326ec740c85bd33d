"""Gives the step of an export that raised its graph so far, and its blockers."""

import sys
from contextlib import ExitStack

import torch

from graphscope.capture.frontends.failed_export.blockers import blockers_of
from graphscope.capture.frontends.failed_export.call import export_call
from graphscope.capture.frontends.failed_export.graph_so_far import GraphSoFar
from graphscope.capture.frontends.failed_export.watch import Watch
from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.steps.failures import chain
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Blocker, Graph
from graphscope.model.blocker import RAISED


class Exporting(Handler):
    def __init__(self, tree: StepTree, call: HookedCall) -> None:
        self._tree = tree
        self._call = call
        self._watch = Watch()
        self._watching = ExitStack()
        self._handled = sys.exc_info()[1]

    def began(self) -> None:
        self._watching.enter_context(self._watch.watching())

    def ended(self, error: BaseException | None) -> None:
        self._watching.close()
        if not isinstance(error, Exception):
            return
        draft, index = self._tree.draft, self.step.index
        draft.amend(index, blockers=(Blocker(RAISED),))
        call = export_call(self._call.args, self._call.kwargs)
        if call is None:
            return
        with torch._C.DisableTorchFunction():
            graph = GraphSoFar(self._watch, call)
            if graph.nodes:
                draft.amend(index, after=self._snapshot(graph))
            blockers = blockers_of(chain(error, self._handled), self._watch, call, graph)
        draft.amend(index, blockers=tuple(blockers))

    def clean_up(self) -> None:
        self._watching.close()

    def _snapshot(self, graph: GraphSoFar) -> Graph:
        lineage, reader = self._tree.lineage, self._tree.reader
        for node, copy in graph.copies.items():
            lineage.same(copy, node)
        for copy, (role, tensor) in graph.weights.items():
            reader.weights.lift(copy, lineage.id_of(copy), role, tensor)
        return reader.read(graph.live)
