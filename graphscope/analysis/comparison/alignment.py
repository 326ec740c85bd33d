"""Aligns the steps of two recordings, and finds where their graphs first differ."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison import delegates
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair, paired_results
from graphscope.analysis.comparison.scales import without_scales
from graphscope.analysis.comparison.sides import A_AND_B, Sides
from graphscope.analysis.comparison.steps import StepPair, paired_children, paired_stages
from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.facts.delegation import keeps_no_passes
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.programs import part
from graphscope.analysis.timeline import Boundary, Timeline
from graphscope.model import Graph, Recording, Step, Summary
from graphscope.model.traits import UNLIFTS


@dataclass(frozen=True, slots=True)
class Aligned:
    a: Step | None
    b: Step | None
    parent: int | None
    """The position of the pair around this one."""


class _PairedSteps(Analysis):
    """A model that began with the same weights in both runs is expected to keep them the same."""

    def __init__(
        self,
        steps: tuple[Step, ...],
        with_other_weights: Container[int],
        one_sided: Mapping[int, Timeline],
    ) -> None:
        """`one_sided` gives, for a step that only one run has, that run: it knows the lineage."""
        # Rules judge a lowering, which these steps are not.
        super().__init__(Recording(steps, summary=Summary((), ())))
        self._with_other_weights = with_other_weights
        self._one_sided = one_sided
        self._with_weights = Timeline(self.recording, same_weights=True)

    def has_other_weights(self, index: int) -> bool:
        return self.around(index)[-1].index in self._with_other_weights

    def between_at(self, index: int, before: Graph | None, after: Graph | None) -> Diff:
        timeline = self if self.has_other_weights(index) else self._with_weights
        return timeline.between(before, after)

    def diff(self, index: int) -> Diff:
        step = self.steps[index]
        if index in self._one_sided:
            return self._one_sided[index].between(step.before, step.after or step.before)
        return self.between_at(index, step.before, step.after or step.before)


class Alignment:
    """Its methods that take a `method` look at that method's share of each step alone."""

    def __init__(self, a: Analysis, b: Analysis, sides: Sides = A_AND_B) -> None:
        self.a, self.b = a, b
        self.sides = sides
        self.results = paired_results(a.methods, b.methods)
        self.pairs: list[Aligned] = []
        self._add(paired_stages(a, b, self.results), None)

    def side(self, name: str) -> Analysis:
        return self.a if name == "A" else self.b

    def _add(self, pairs: Iterable[StepPair], parent: int | None) -> None:
        for a, b in pairs:
            self.pairs.append(Aligned(a, b, parent))
            inside_a = self.a.children(a.index) if a else ()
            inside_b = self.b.children(b.index) if b else ()
            self._add(paired_children(inside_a, inside_b), len(self.pairs) - 1)

    @cached_property
    def analysis(self) -> _PairedSteps:
        """A step for each pair, from A's result to B's; a step of one side shows its own edit."""
        numbered = enumerate(self.pairs)
        steps = tuple(_as_step(position, pair, self.sides) for position, pair in numbered)
        with_other_weights: set[int] = set()
        for results in self.results:
            for method in results.methods:
                if method.has_other_weights:
                    with_other_weights.update(self.stages_of_method(method))
        one_sided = {
            position: self.a if pair.a else self.b
            for position, pair in enumerate(self.pairs)
            if not (pair.a and pair.b)
        }
        return _PairedSteps(steps, with_other_weights, one_sided)

    @cached_property
    def positions(self) -> dict[str, dict[int, int]]:
        """For the sides A and B, the position of each step's pair."""
        numbered = list(enumerate(self.pairs))
        return {
            "A": {pair.a.index: position for position, pair in numbered if pair.a},
            "B": {pair.b.index: position for position, pair in numbered if pair.b},
        }

    @cached_property
    def first_difference(self) -> int | None:
        """The position of the first innermost pair whose results differ."""
        return self.first_difference_among(self.analysis.boundaries)

    def first_difference_among(
        self, boundaries: Iterable[Boundary], method: MethodPair | None = None
    ) -> int | None:
        for step, side in boundaries:
            if side == "after" and self._differs(step.index, method):
                return self._outermost_cause(step.index, method)
        return None

    def first_rewrite_among(
        self, boundaries: Sequence[Boundary], method: MethodPair | None = None
    ) -> int | None:
        """It passes over `module()`, which only changes how weights are read, if it can."""
        rewrites = (pair for pair in boundaries if not self._only_unlifts(pair[0].index))
        position = self.first_difference_among(rewrites, method)
        return self.first_difference_among(boundaries, method) if position is None else position

    def diff(self, position: int, method: MethodPair | None = None) -> Diff:
        """From A to B. For a step that only A has, that is its edit undone."""
        a, b = self.pairs[position].a, self.pairs[position].b
        if a and b:
            return self._between(position, a.after, b.after or a.after, method)
        only = a or b
        assert only is not None
        given, left = only.before, only.after or only.before
        if a:
            return self._between(position, left, given, method)
        return self._between(position, given, left, method)

    def _between(
        self, position: int, in_a: Graph | None, in_b: Graph | None, method: MethodPair | None
    ) -> Diff:
        if method is not None:
            in_a, in_b = _share(in_a, method.a), _share(in_b, method.b)
        diff = self.analysis.between_at(position, in_a, in_b)
        return without_scales(diff) if self.analysis.has_other_weights(position) else diff

    def _only_unlifts(self, position: int) -> bool:
        pair = self.pairs[position]
        if pair.a and pair.b:
            return False
        timeline, step = (self.a, pair.a) if pair.a else (self.b, pair.b)
        return step is not None and UNLIFTS in timeline.traits(step.index)

    def boundaries_in(self, stages: Iterable[int]) -> list[Boundary]:
        """Those of these outermost pairs, and of all pairs inside them."""
        found: list[Boundary] = []
        for position in stages:
            start = self.analysis.boundary(position, "before")
            end = self.analysis.boundary(position, "after")
            found += self.analysis.boundaries[start : end + 1]
        return found

    def stages_of(self, results: ResultPair) -> list[int]:
        """The positions of the outermost pairs that led to these results."""
        a, b = results.a, results.b
        return self._positions_of(a.stages if a else (), b.stages if b else ())

    def stages_of_method(self, method: MethodPair) -> list[int]:
        a, b = method.a, method.b
        return self._positions_of(a.owner.stages if a else (), b.owner.stages if b else ())

    @cached_property
    def other_stages(self) -> list[int]:
        """The positions of the outermost pairs that led to no result."""
        taken = {position for results in self.results for position in self.stages_of(results)}
        return [step.index for step in self.analysis.children(None) if step.index not in taken]

    def _positions_of(self, in_a: Iterable[Step], in_b: Iterable[Step]) -> list[int]:
        positions = {self.positions["A"][step.index] for step in in_a}
        positions.update(self.positions["B"][step.index] for step in in_b)
        return sorted(positions)

    def _outermost_cause(self, position: int, method: MethodPair | None) -> int:
        """A skipped pass lacks its inner steps. Where inputs differ, the stage made them so."""
        for outer in self.analysis.ancestors(position):
            around = self.pairs[outer.index]
            if around.a and around.b and around.a.skipped != around.b.skipped:
                return outer.index
        pair = self.pairs[position]
        if pair.parent is not None and self.inputs_differ(position, method):
            return self._outermost_cause(pair.parent, method)
        return position

    def inputs_differ(self, position: int, method: MethodPair | None = None) -> bool:
        a, b = self.pairs[position].a, self.pairs[position].b
        return bool(a and b and self._between(position, a.before, b.before, method))

    def made_other_bytes(self, position: int) -> bool:
        """Whether it is a backend's step whose bytes differ, although its graphs do not."""
        a, b = self.pairs[position].a, self.pairs[position].b
        if a is None or b is None or a.before is None or b.before is None:
            return False
        made = delegates.made_by(self.a, a), delegates.made_by(self.b, b)
        if not delegates.have_other_bytes(*made):
            return False
        if self.analysis.has_other_weights(position) and not delegates.knows_weights(a.before):
            return False
        if delegates.unseen_by_diff(a.before) != delegates.unseen_by_diff(b.before):
            return False
        # Unlike `diff`, these keep the scales, which are part of the bytes.
        between = partial(self.analysis.between_at, position)
        return not (between(a.before, b.before) or between(a.after, b.after))

    @cached_property
    def file_side(self) -> str | None:
        """The side that is a file without passes, if the other is a recording."""
        if keeps_no_passes(self.a) == keeps_no_passes(self.b):
            return None
        return "A" if keeps_no_passes(self.a) else "B"

    def _are_alike_in_kind(self, pair: Aligned) -> bool:
        """That a file lacks a step says nothing, and the instructions of a `.pte` are no graph."""
        file = self.a if self.file_side == "A" else self.b
        return pair.a is not None and pair.b is not None and not file.recording.ptes

    def _differs(self, position: int, method: MethodPair | None) -> bool:
        pair = self.pairs[position]
        if self.file_side is not None and not self._are_alike_in_kind(pair):
            return False
        if method and not (_is_on(pair.a, method.a) and _is_on(pair.b, method.b)):
            return False
        if pair.a and pair.b:
            if _error_type(pair.a) != _error_type(pair.b) or self.diff(position, method):
                return True
            return self.made_other_bytes(position)
        timeline, step = (self.a, pair.a) if pair.a else (self.b, pair.b)
        assert step is not None
        if step.error is not None:
            return True
        if method is None or not timeline.changed(step.index):
            return timeline.changed(step.index)
        facts = method.a if pair.a else method.b
        return bool(timeline.between(_share(step.before, facts), _share(step.after, facts)))


def _is_on(step: Step | None, facts: MethodFacts | None) -> bool:
    """False only if the step works on another of its program's methods."""
    if step is None or facts is None or not facts.owner.prefix:
        return True
    return step.method == facts.owner.method or step.method not in facts.owner.result.graph.methods


def _share(graph: Graph | None, facts: MethodFacts | None) -> Graph | None:
    """One method's share of a graph. A graph that does not hold that method is taken whole."""
    return graph if facts is None else part(graph, facts.owner.method).graph or graph


def _error_type(step: Step) -> str | None:
    return step.error.root.type if step.error else None


def _as_step(position: int, pair: Aligned, sides: Sides) -> Step:
    a, b = pair.a, pair.b
    if a and b:
        name = a.name if a.name == b.name else f"{a.name} | {b.name}"
        if a.skipped != b.skipped:
            name += f" (skipped {sides.place(a.skipped)})"
        step = replace(b, name=name, before=a.after, after=b.after, error=b.error or a.error)
    else:
        only = a or b
        assert only is not None
        step = replace(only, name=f"{only.name} (only {sides.place(a is not None)})")
    return replace(step, index=position, parent=pair.parent, refusals=())
