"""Writes each step to a journal as it begins and ends, so that a crash loses nothing."""

from dataclasses import replace

from graphscope.capture.steps.tree import StepTree
from graphscope.formats.gscope.journal import Journal
from graphscope.model import Graph, Lineage, Recording


class Saving:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._graphs: set[Graph] = set()
        self._parents: dict[int, int] = {}
        """For each id, how many parents it had when they were written."""
        self._programs = self._ptes = self._metrics = 0

    def write(self, tree: StepTree, facts: Recording) -> Recording:
        """Gives what it wrote. `facts` has what belongs to the whole trace."""
        steps = tuple(tree.steps[index] for index in sorted(tree.amended))
        tree.amended.clear()
        graphs = [graph for step in steps for graph in (step.before, step.after) if graph]
        new = replace(
            facts,
            steps=steps,
            lineage=self._new_lineage(tree, graphs),
            programs=tuple(tree.programs.all[self._programs :]),
            ptes=tuple(tree.ptes[self._ptes :]),
            metrics=tuple(tree.metrics[self._metrics :]),
        )
        self._programs, self._ptes = len(tree.programs.all), len(tree.ptes)
        self._metrics = len(tree.metrics)
        self._journal.add(new, [call.index for call in tree.calls if call.index is not None])
        return new

    def _new_lineage(self, tree: StepTree, graphs: list[Graph]) -> Lineage:
        found, so_far = {}, tree.lineage.so_far
        for graph in graphs:
            if graph not in self._graphs:
                self._graphs.add(graph)
                graphs += graph.subgraphs.values()
                for id_ in graph.ids:
                    if (count := len(so_far.get(id_, ()))) > self._parents.get(id_, 0):
                        self._parents[id_], found[id_] = count, tree.lineage.seen_parents(id_)
        return found
