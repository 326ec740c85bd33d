"""What to leave in float in all graphs of a lowering, as an edit and in words."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphscope.analysis.facts.fixes import AccuracySearch, FixFacts, Score
from graphscope.analysis.wording import counted, listed
from graphscope.experiments.improve.accuracy.float_ops import STEP, Conversion, float_ops_edit
from graphscope.experiments.improve.accuracy.float_weights import (
    QuantizedModel,
    float_weights_edit,
)
from graphscope.experiments.improve.accuracy.graph_search import GraphSearch
from graphscope.experiments.improve.accuracy.watch import Quantized
from graphscope.experiments.improve.edit import Edit, Uses
from graphscope.experiments.improve.problem import Problem
from graphscope.verify.accuracy.float_search import Point
from graphscope.verify.accuracy.groups import Group


@dataclass(frozen=True, eq=False)
class Choice:
    points: Mapping[GraphSearch, Point]
    owners: Mapping[Quantized, str | None]
    """The graphs of the user's program, as `Own` names them."""

    @property
    def groups(self) -> frozenset[Group]:
        return frozenset(group for point in self.points.values() for group in point.in_float)

    @property
    def score(self) -> float:
        """What the trials promise: that of the worst graph."""
        return min(point.score for point in self.points.values())

    def edit(self, quantized: Sequence[Quantized], given: Collection[str]) -> Edit:
        """`quantized` is all that the lowering quantized. `given` is as `likest` takes it."""
        names: dict[Any, dict[Any, None]] = {graph.origin: {} for graph in quantized}
        for search, point in self.points.items():
            origin = search.quantized.origin
            for group in point.in_float:
                names[origin] |= dict.fromkeys(_names_in_code(origin, group))
        ops = {key: list(own) for key, own in names.items() if isinstance(key, Conversion)}
        weights = {key: list(own) for key, own in names.items() if isinstance(key, QuantizedModel)}
        owners: dict[object, str | None] = {own.origin: name for own, name in self.owners.items()}
        edits = []
        uses = Uses()
        if any(weights.values()):
            edits.append(float_weights_edit(weights, owners, given, uses))
        if any(ops.values()):
            edits.append(float_ops_edit(ops, owners, given, uses))
        intercepts = tuple(intercept for edit in edits for intercept in edit.intercepts)
        return Edit("\n\n".join(edit.code for edit in edits), intercepts, uses)

    def facts(
        self, problem: Problem, code: str, before: Score, after: Score, is_cut_short: bool
    ) -> FixFacts:
        assert problem.target is not None
        worst = min(self.points, key=GraphSearch.first_score)
        found = AccuracySearch(
            by_metric=problem.metric is not None,
            target=problem.target,
            before=before,
            after=after,
            layers=len(self._all_groups),
            in_float=tuple(self._names()),
            points=worst.curve(self.points[worst]),
            without_weights=sum(not group.weights for group in self._all_groups),
            plotted=self._graph_name(worst),
        )
        edited = [search.quantized for search, point in self.points.items() if point.in_float]
        steps = (STEP,) if any(isinstance(graph.origin, Conversion) for graph in edited) else ()
        sentences = [self._effect(problem, found), _verdict(problem, found, is_cut_short)]
        message = " ".join(sentence for sentence in (*sentences, self._count()) if sentence)
        return FixFacts("accuracy", message, code, steps, found)

    def leaving(self, join: Callable[[Sequence[str]], str] = listed) -> str:
        """`Leaving the layers a and b in float`."""
        edited = [search for search, point in self.points.items() if point.in_float]
        if len(edited) == 1:
            layers = join(self._names(with_place=False)) + self._place(edited[0])
        else:
            layers = join(self._names())
        return f"Leaving the {'layer' if len(self.groups) == 1 else 'layers'} {layers} in float"

    @property
    def _all_groups(self) -> list[Group]:
        return [group for search in self.points for group in search.groups]

    def _names(self, with_place: bool = True) -> list[str]:
        """Of the layers in float. Those with weights come first."""
        names: dict[Group, str] = {}
        for search, point in self.points.items():
            place = self._place(search) if with_place else ""
            names |= {group: search.names[group] + place for group in point.in_float}
        return [names[group] for group in sorted(names, key=lambda group: not group.weights)]

    def _place(self, search: GraphSearch) -> str:
        name = self._graph_name(search)
        return "" if name is None else f" of {name}"

    def _graph_name(self, search: GraphSearch) -> str | None:
        if len(self.owners) == 1:
            return None
        name = self.owners[search.quantized]
        if name and list(self.owners.values()).count(name) == 1:
            return name
        return f"graph {list(self.owners).index(search.quantized) + 1}"

    def _effect(self, problem: Problem, found: AccuracySearch) -> str:
        what = "the metric" if found.by_metric else "the output"
        if found.before.worst:
            what = "the worst method"
        before, after = shown(problem, found.before), shown(problem, found.after)
        return f"{self.leaving()} takes {what} from {before} to {after}, {measured(found.after)}."

    def _count(self) -> str | None:
        weighted = {group for group in self._all_groups if group.weights}
        if not weighted:
            return None
        left = len(weighted - self.groups)
        verb = "stays" if left == 1 else "stay"
        return f"{left} of {counted(len(weighted), 'layer')} with weights {verb} quantized."


def _verdict(problem: Problem, found: AccuracySearch, is_cut_short: bool) -> str | None:
    misses = f"misses the target of {problem.written(found.target)}"
    if found.is_reached:
        return "The search was cut short, so fewer layers might do." if is_cut_short else None
    if is_cut_short:
        return f"That {misses}, but the search was cut short, so another set might reach it."
    return f"That is the best that was found, and {misses}."


def _names_in_code(origin: Conversion | QuantizedModel, group: Group) -> list[Any]:
    if isinstance(origin, Conversion):
        return [name for node in group.nodes for name in origin.ops[node]]
    assert group.module is not None
    return list(origin.weights[group.module])


def shown(problem: Problem, score: Score) -> str:
    value = problem.written(score.value)
    return f"{value} ({score.worst})" if score.worst else value


def measured(score: Score) -> str:
    if score.in_runtime:
        return "measured in ExecuTorch's runtime"
    return "measured in PyTorch and not in the runtime"
