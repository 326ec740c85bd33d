"""The search for fewer delegates, a smaller file or arena, and less time, with the same results."""

from collections.abc import Sequence

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.execute.errors import UnrunnableError
from graphscope.experiments.improve.calls import calls_of
from graphscope.experiments.improve.remedies.choosing import Choice
from graphscope.experiments.improve.remedies.edge_programs import before_partitioning
from graphscope.experiments.improve.remedies.screening import (
    WatchedEdges,
    changing,
    written_elsewhere,
)
from graphscope.experiments.improve.remedies.table import Remedy, remedies
from graphscope.experiments.improve.search import Search

_NOT_TRIED = "No edit for delegation, size or time was tried"


class Remedies:
    def __init__(self) -> None:
        self._watched = WatchedEdges()

    def watching(self) -> Sequence[Intercept]:
        return before_partitioning(self._watched.watch)

    def run(self, search: Search) -> None:
        if self._watched.failure is not None:
            search.note(f"{_NOT_TRIED}: copying the edge program raised {self._watched.failure}")
            return
        if not self._watched.edges or not search.before.managers:
            search.note(f"{_NOT_TRIED}: lower(program) finishes no ExecuTorch program.")
            return
        try:
            calls = calls_of(search.problem, search.before.managers, self._watched.edges)
        except UnrunnableError as error:
            search.note(f"{_NOT_TRIED}, since results could not be compared: {error}.")
            return
        if candidates := self._candidates(search):
            Choice(search, calls, candidates).make()

    def _candidates(self, search: Search) -> list[Remedy]:
        edges, self._watched.edges = self._watched.edges, []
        table = remedies(written_elsewhere(edges))
        candidates = changing(search, edges, table)
        if not candidates:
            names = ", ".join(remedy.name for remedy in table)
            search.note(f"No edit for delegation, size or time changes the graph. Tried: {names}.")
        return candidates
