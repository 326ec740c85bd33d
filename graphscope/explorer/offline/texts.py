"""The half of a page that is text: each step's code, and what is known of its nodes."""

from functools import cache

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.text import code_of
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.offline.facts import Facts
from graphscope.explorer.offline.pool import NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.shortcut import Shortcut
from graphscope.explorer.offline.steps import level_on_show, methods_of, modes_of
from graphscope.explorer.step_graphs import Mode, StepGraphs
from graphscope.model import Graph


class Texts:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._facts = Facts(content)
        self.pools = {
            "texts": Pool(),
            "lines": Pool(NUMBERED_NAMES),
            "listings": Pool(),
            **self._facts.pools,
        }
        self._listings = Shortcut(self._add_listing)
        self._code_of = cache(code_of)
        self._add_line = cache(self.pools["lines"].add)

    def add(self, index: int) -> None:
        """Each step gets the next record in `texts`."""
        graphs = StepGraphs(self._content.analysis, index)
        listings = []
        for method in methods_of(graphs):
            listings.append(
                {mode: self._listing(graphs, mode, method) for mode in modes_of(graphs)}
            )
        nodes = self.pools["graphs"].add(self._facts.of_step(graphs))
        self.pools["texts"].add({"step": index, "listings": listings, "nodes": nodes})

    def _listing(self, graphs: StepGraphs, mode: Mode, method: str | None) -> int:
        return self._listings.take(level_on_show(graphs, mode, method), graphs.shown(mode, method))

    def _add_listing(self, shown: Graph | Diff) -> int:
        lines = list(map(self._add_line, pictures.lines(shown, self._code_of)))
        return self.pools["listings"].add(differences(lines))
