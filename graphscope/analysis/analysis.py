"""Everything that is worked out about one recording, each part once and only when asked for."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

from graphscope.analysis import rules
from graphscope.analysis.facts import compiles, delegation
from graphscope.analysis.facts.constants import ConstantRow, all_constants
from graphscope.analysis.facts.runtime_log import LogIndex
from graphscope.analysis.figures import MethodFacts, method_facts, result_facts
from graphscope.analysis.history.history import Histories, History, Place
from graphscope.analysis.history.node_index import NodeIndex
from graphscope.analysis.reports import tables
from graphscope.analysis.reports.bug_report import Advice, bug_reports
from graphscope.analysis.reports.overlays import Overlay, overlays
from graphscope.analysis.reports.overview import overview
from graphscope.analysis.reports.parts import Overview, Section
from graphscope.analysis.reports.sections import sections
from graphscope.analysis.rules.shrinkable import shrinkable, urgency
from graphscope.analysis.timeline import Side, Timeline
from graphscope.model import Finding, NotFoundError, Recording, Summary
from graphscope.model.collector import collector_paused

_SIDES: tuple[Side, ...] = ("after", "before")


class Analysis(Timeline):
    def __init__(
        self,
        recording: Recording,
        same_weights: bool = False,
        installed_rules: Callable[[], rules.InstalledRules] | None = None,
    ) -> None:
        """Without `installed_rules`, only the built-in rules are applied."""
        super().__init__(recording, same_weights)
        self._installed_rules = installed_rules

    @cached_property
    def _rule_results(self) -> rules.RuleResults:
        return rules.results(self, self._installed_rules() if self._installed_rules else None)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._rule_results.findings

    @cached_property
    def recorded_gaps(self) -> tuple[str, ...]:
        """What could not be recorded, each once."""
        of_steps = (gap for step in self.steps for gap in step.gaps)
        return tuple(dict.fromkeys((*self.recording.gaps, *of_steps)))

    @cached_property
    def gaps(self) -> tuple[str, ...]:
        """What could not be recorded or worked out, each once."""
        return tuple(dict.fromkeys((*self.recorded_gaps, *self._rule_results.gaps)))

    @property
    def internal_errors(self) -> tuple[str, ...]:
        """The gaps where a rule, an instrument, a hook or a reader raised."""
        return (*self.recording.internal_errors, *self._rule_results.gaps)

    @cached_property
    def methods(self) -> tuple[MethodFacts, ...]:
        """The figures and the facts of each method of each result."""
        return method_facts(self)

    @cached_property
    def delegates(self) -> tuple[delegation.PlacedDelegate, ...]:
        return delegation.delegates(facts.owner for facts in self.methods)

    @cached_property
    def not_delegated(self) -> tuple[delegation.LeftOut, ...]:
        return tuple(op for facts in self.methods for op in facts.left_out or ())

    @cached_property
    def constants(self) -> tuple[ConstantRow, ...]:
        return all_constants(shared.result for shared in result_facts(self.methods))

    @cached_property
    def log_index(self) -> LogIndex:
        return LogIndex(facts.owner for facts in self.methods)

    @cached_property
    def saved(self) -> list[compiles.SavedTensor]:
        return compiles.saved(self)

    @cached_property
    def overlays(self) -> dict[int, dict[str, Overlay]]:
        """By the step that they were measured on, and then by topic."""
        return overlays(self, self.not_delegated)

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        return sections(self, self.methods, self.overlays)

    @cached_property
    def overview(self) -> Overview:
        by_rank = sorted(self.findings, key=lambda found: rules.rank(found.rule, found.severity))
        return overview(self, by_rank, self.sections, self.model_of)

    def model_of(self, index: int) -> str | None:
        """The model that a step worked on. None unless that is just one of several."""
        models = self._models_by_stage.get(self.around(index)[-1].index, set())
        return next(iter(models)) if len(models) == 1 else None

    @cached_property
    def _models_by_stage(self) -> dict[int, set[str]]:
        models: dict[int, set[str]] = defaultdict(set)
        for section in self.sections:
            if section.model is not None:
                for index in section.steps:
                    models[index].add(section.model)
        has_several = len({section.model for section in self.sections}) > 1
        return models if has_several else {}

    def tables(self) -> list[tables.Table]:
        """Those on delegates are left out where the overview does not ask about them either."""
        shown = []
        cards = (card for section in self.sections for card in section.cards)
        if not self.steps or any(card.topic == "delegation" for card in cards):
            shown.append(tables.delegates_table(self, self.delegates, self.methods))
            shown.append(tables.not_delegated_table(self, self.methods))
        return [*shown, tables.constants_table(self.constants, self.delegates)]

    def bug_reports(self, findings: Iterable[Finding]) -> dict[Finding, str]:
        by_urgency = sorted(self.findings, key=urgency)
        advice = {
            finding: Advice(rules.advice_on(finding), shrinkable(self, finding, by_urgency))
            for finding in findings
        }
        return bug_reports(self, advice)

    def with_summary(self) -> Recording:
        """The recording together with its counts and findings, as a file keeps it."""
        with collector_paused():
            counts = tuple(self.counts(step.index) for step in self.steps)
            results = self._rule_results
            summary = Summary(counts, results.findings, results.gaps, results.own_rules)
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
        for where, graph in zip(_SIDES, (target.after, target.before), strict=True):
            for other in line:
                if found := nodes.find(graph, other):
                    return Place(to_index, found.path, where)
        return None

    def _identify(self, index: int, path: str, side: Side | None) -> tuple[int, Side]:
        step = self.steps[index]
        for where in (side,) if side else _SIDES:
            graph = step.after if where == "after" else step.before
            if graph and (located := graph.locate(path)):
                level, node = located
                id_ = self.node_index.id_of(level, node.name)
                if id_ is not None:
                    return id_, where
        raise NotFoundError(f"step {index} ({step.name}) has no node {path!r}")

    @cached_property
    def node_index(self) -> NodeIndex:
        return NodeIndex(self)

    @cached_property
    def histories(self) -> Histories:
        return Histories(self.node_index)
