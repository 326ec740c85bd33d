"""Everything that is worked out about one recording, each part once and only when asked for."""

from dataclasses import replace
from functools import cached_property

from graphscope.analysis import rules
from graphscope.analysis.facts import compiles, constants, delegation
from graphscope.analysis.facts.accuracy import NamedLayer, layers
from graphscope.analysis.facts.by_source import SourceLine, by_source
from graphscope.analysis.facts.memory import Peak, peaks
from graphscope.analysis.facts.size import NamedPart, parts
from graphscope.analysis.facts.timing import Timed, timing
from graphscope.analysis.history.history import Histories, History, Place
from graphscope.analysis.history.node_index import NodeIndex
from graphscope.analysis.reports import compile_cards, question_cards, tables
from graphscope.analysis.reports.overlays import Overlay, overlays
from graphscope.analysis.reports.overview import overview
from graphscope.analysis.reports.parts import Card, Overview
from graphscope.analysis.timeline import Side, Timeline
from graphscope.model import Finding, NotFoundError, Recording, Summary
from graphscope.model.collector import collector_paused


class Analysis(Timeline):
    @cached_property
    def _rule_results(self) -> rules.RuleResults:
        return rules.results(self)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._rule_results.findings

    @cached_property
    def gaps(self) -> tuple[str, ...]:
        """What could not be recorded or worked out, each once."""
        of_steps = (gap for step in self.steps for gap in step.gaps)
        return tuple(dict.fromkeys((*self.recording.gaps, *of_steps, *self._rule_results.gaps)))

    @cached_property
    def delegates(self) -> tuple[delegation.Delegate, ...]:
        return delegation.delegates(self)

    @cached_property
    def not_delegated(self) -> tuple[delegation.LeftOut, ...]:
        return delegation.not_delegated(self)

    @cached_property
    def constants(self) -> tuple[constants.HeldConstant, ...]:
        return constants.constants(self)

    @cached_property
    def by_source(self) -> tuple[SourceLine, ...]:
        return by_source(self, self.not_delegated)

    @cached_property
    def accuracy(self) -> tuple[NamedLayer, ...]:
        return layers(self)

    @cached_property
    def size(self) -> tuple[NamedPart, ...]:
        return parts(self, self.recording.ptes[-1]) if self.recording.ptes else ()

    @cached_property
    def memory(self) -> tuple[Peak, ...]:
        return peaks(self.recording.ptes[-1]) if self.recording.ptes else ()

    @cached_property
    def timing(self) -> tuple[Timed, ...]:
        return timing(self)

    @cached_property
    def saved(self) -> list[compiles.SavedTensor]:
        return compiles.saved(self)

    @cached_property
    def overlays(self) -> dict[str, Overlay]:
        return overlays(self, self.not_delegated)

    @cached_property
    def answers(self) -> tuple[Card, ...]:
        """To the five questions."""
        return (
            question_cards.delegation(self, self.by_source),
            question_cards.accuracy(self, self.accuracy),
            question_cards.size(self.size),
            question_cards.memory(self, self.memory),
            question_cards.time(self, self.timing),
        )

    @cached_property
    def overview(self) -> Overview:
        """Beside other cards, those of the five questions are shown only with an answer."""
        others = tuple(compile_cards.cards(self))
        shown = (card for card in self.answers if card.headline or (self.steps and not others))
        return overview(self, self.findings, (*shown, *others))

    def tables(self) -> tuple[tables.Table, ...]:
        """Those on delegates are left out where the overview does not ask about them either."""
        delegates = (
            tables.delegates_table(self, self.delegates),
            tables.not_delegated_table(self, self.not_delegated),
        )
        asked = self.delegates or self.rounds or not any(compile_cards.cards(self))
        findings = tables.findings_table(self, self.findings)
        return findings, *(delegates if asked else ()), tables.constants_table(self.constants)

    def settled(self) -> Recording:
        """The recording together with its counts and findings, as a file keeps it."""
        with collector_paused():
            counts = tuple(self.counts(step.index) for step in self.steps)
            summary = Summary(counts, self.findings, self._rule_results.gaps)
            return replace(self.recording, summary=summary)

    def history(self, index: int, path: str, side: Side | None = None) -> History:
        """With no `side`, of the node in the step's `after`, or else of one that it removed."""
        id_, side = self._identify(index, path, side)
        return self.histories.of(id_, self.boundary(index, side))

    def follow(
        self, index: int, path: str, to_index: int, side: Side | None = None
    ) -> Place | None:
        """Where a node, or what stands in for it, is in another step; None if nowhere."""
        target, nodes = self.steps[to_index], self.node_index
        id_, side = self._identify(index, path, side)
        if found := nodes.find(target.after, id_):
            return Place(to_index, found.path, "after")
        line = self.history(index, path, side).line
        sides: tuple[Side, ...] = ("after", "before")
        for where, graph in zip(sides, (target.after, target.before), strict=True):
            for other in line:
                if found := nodes.find(graph, other):
                    return Place(to_index, found.path, where)
        return None

    def _identify(self, index: int, path: str, side: Side | None) -> tuple[int, Side]:
        step = self.steps[index]
        sides: tuple[Side, ...] = (side,) if side else ("after", "before")
        for where in sides:
            graph = step.after if where == "after" else step.before
            if graph and (found := graph.locate(path)):
                id_ = self.node_index.id_of(found[0], found[1].name)
                if id_ is not None:
                    return id_, where
        raise NotFoundError(f"step {index} ({step.name}) has no node {path!r}")

    @cached_property
    def node_index(self) -> NodeIndex:
        return NodeIndex(self)

    @cached_property
    def histories(self) -> Histories:
        return Histories(self.node_index)
