"""Writes each step to a journal as it begins and ends, so that a crash loses nothing."""

from dataclasses import replace

from graphscope.capture.steps.tree import StepTree
from graphscope.formats.gscope.journal import Journal
from graphscope.model import Graph, Lineage, Recording, Step


class Saving:
    """Knows what the journal already has, and gives it only what is new."""

    def __init__(self, journal: Journal, tree: StepTree) -> None:
        self._journal = journal
        self._tree = tree
        self._saved_graphs: set[Graph] = set()
        self._saved_parents: dict[int, int] = {}
        """For each node's id, how many parents it had when they were written."""
        self._saved_programs = 0
        self._saved_ptes = 0
        self._saved_metrics = 0

    def write(self, facts: Recording) -> None:
        """`facts` has what belongs to the whole trace, such as its versions and gaps."""
        draft = self._tree.draft
        steps = tuple(draft.steps[index] for index in sorted(draft.unsaved))
        new = replace(
            facts,
            steps=steps,
            lineage=self._new_lineage(steps),
            programs=tuple(draft.programs.all[self._saved_programs :]),
            ptes=tuple(draft.ptes[self._saved_ptes :]),
            metrics=tuple(draft.metrics[self._saved_metrics :]),
        )
        self._journal.add(new, running=[step.index for step in self._tree.calls.steps()])
        draft.unsaved.clear()
        self._saved_programs = len(draft.programs.all)
        self._saved_ptes = len(draft.ptes)
        self._saved_metrics = len(draft.metrics)

    def _new_lineage(self, steps: tuple[Step, ...]) -> Lineage:
        """The parents of those nodes of the steps' new graphs that have gained any."""
        lineage = self._tree.lineage
        new = {}
        for graph in self._new_graphs(steps):
            for id_ in graph.ids:
                parents = len(lineage.so_far.get(id_, ()))
                if parents > self._saved_parents.get(id_, 0):
                    self._saved_parents[id_] = parents
                    new[id_] = lineage.seen_parents(id_)
        return new

    def _new_graphs(self, steps: tuple[Step, ...]) -> list[Graph]:
        """The steps' graphs and subgraphs that no earlier line has."""
        new = []
        queue = [graph for step in steps for graph in (step.before, step.after) if graph]
        for graph in queue:
            if graph not in self._saved_graphs:
                self._saved_graphs.add(graph)
                new.append(graph)
                queue.extend(graph.subgraphs.values())
        return new
