"""Finds the step at which two lowerings of one model began to differ in some respect."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from graphscope.analysis.comparison.alignment import Aligned, Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.model import Graph, Step

Feature = Callable[[Graph], object]
Features = Callable[[Graph], Mapping[str, object]]
"""One for each module, say."""


class Onset:
    """It looks only at the steps that led to these results, or to one `method` of them.

    Its answers are positions of pairs of steps.
    """

    def __init__(
        self, alignment: Alignment, results: ResultPair, method: MethodPair | None = None
    ) -> None:
        self._alignment = alignment
        self._method = method
        stages = alignment.stages_of_method(method) if method else alignment.stages_of(results)
        self.boundaries = alignment.boundaries_in(stages)
        others = (pair for pair in results.methods if method and pair is not method)
        self._other_methods = {pair.method for pair in others}

    @cached_property
    def first_difference(self) -> int | None:
        return self._alignment.first_rewrite_among(self.boundaries, self._method)

    def since(self, feature: Feature) -> int | None:
        """The first innermost pair from which on the two graphs differ in this."""
        began = None
        for step, pair in self._pairs():
            graphs = _graphs_to_compare(pair)
            if graphs and feature(graphs[0]) != feature(graphs[1]):
                began = step.index if began is None else began
            elif _ends_a_stage_of_both(pair):
                began = None
        return self.first_difference if began is None else began

    def of_each(self, features: Features, before: int | None = None) -> set[int]:
        """The pairs from which on one of these differs, and the `lone_passes` that add to that."""
        causes: dict[str, list[int]] = {}
        for step, pair in self._pairs():
            if before is not None and step.index >= before:
                break
            if (graphs := _graphs_to_compare(pair)) is None:
                continue
            first, second = map(features, graphs)
            differing = {key for key in {*first, *second} if first.get(key) != second.get(key)}
            if _ends_a_stage_of_both(pair):
                causes = {key: causes[key] for key in differing if key in causes}
            for key in differing:
                if key not in causes:
                    causes[key] = [step.index]
                elif step.index in self.lone_passes and causes[key][-1] < step.index:
                    causes[key].append(step.index)
        return {position for positions in causes.values() for position in positions}

    def _pairs(self) -> Iterator[tuple[Step, Aligned]]:
        """As they end, so the innermost first. A backend's own steps are left out."""
        alignment = self._alignment
        for step, side in self.boundaries:
            is_own = side == "after" and step.method not in self._other_methods
            if is_own and not alignment.analysis.backend_of(step.index):
                yield step, alignment.pairs[step.index]

    @cached_property
    def lone_passes(self) -> set[int]:
        """The steps that only one side has, within a stage that both have."""
        alignment, found = self._alignment, set()
        for step, pair in self._pairs():
            stage = alignment.pairs[alignment.analysis.around(step.index)[-1].index]
            if stage.a and stage.b and not (pair.a and pair.b):
                found.add(step.index)
        return found


def _graphs_to_compare(pair: Aligned) -> tuple[Graph, Graph] | None:
    """The results of both sides. For a step that only one side has, its own two graphs."""
    if pair.a and pair.b and pair.a.after and pair.b.after:
        return pair.a.after, pair.b.after
    only = pair.a or pair.b
    if only is None or only.before is None or only.after is None:
        return None
    return only.before, only.after


def _ends_a_stage_of_both(pair: Aligned) -> bool:
    return pair.parent is None and bool(pair.a and pair.a.after and pair.b and pair.b.after)
