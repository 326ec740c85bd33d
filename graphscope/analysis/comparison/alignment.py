"""Aligns the steps of two recordings, and finds where their graphs first differ."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.pairing import ResultPair, paired_results
from graphscope.analysis.facts.delegation import keeps_no_passes
from graphscope.analysis.timeline import Boundary, Timeline
from graphscope.model import Recording, Step, Summary
from graphscope.model.identity import stable_name
from graphscope.model.traits import UNLIFTS

StepKey = Callable[[Step], Hashable]


class StepPair(NamedTuple):
    a: Step | None
    b: Step | None


@dataclass(frozen=True, slots=True)
class Aligned:
    a: Step | None
    b: Step | None
    parent: int | None
    """The position of the pair around this one."""


class Alignment:
    def __init__(self, a: Analysis, b: Analysis) -> None:
        self.a, self.b = a, b
        self.results = paired_results(a.methods, b.methods)
        self.pairs: list[Aligned] = []
        self._add(_paired_stages(a, b, self.results), None)

    def _add(self, pairs: Iterable[StepPair], parent: int | None) -> None:
        for a, b in pairs:
            self.pairs.append(Aligned(a, b, parent))
            inside_a = self.a.children(a.index) if a else ()
            inside_b = self.b.children(b.index) if b else ()
            self._add(_paired(inside_a, inside_b), len(self.pairs) - 1)

    @cached_property
    def analysis(self) -> Analysis:
        """A step for each pair, from A's result to B's; a step of one side shows its own edit."""
        steps = tuple(_as_step(position, pair) for position, pair in enumerate(self.pairs))
        same_weights = _digests(self.a) == _digests(self.b)
        # Rules judge a lowering, which these steps are not.
        return Analysis(Recording(steps, summary=Summary((), ())), same_weights=same_weights)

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

    def first_difference_among(self, boundaries: Iterable[Boundary]) -> int | None:
        for step, side in boundaries:
            if side == "after" and self._differs(step.index):
                return self._outermost_cause(step.index)
        return None

    def first_rewrite_among(self, boundaries: Sequence[Boundary]) -> int | None:
        """It passes over `module()`, which only changes how weights are read, if it can."""
        rewrites = (pair for pair in boundaries if not self._only_unlifts(pair[0].index))
        position = self.first_difference_among(rewrites)
        return self.first_difference_among(boundaries) if position is None else position

    def _only_unlifts(self, position: int) -> bool:
        pair = self.pairs[position]
        if pair.a and pair.b:
            return False
        timeline, step = (self.a, pair.a) if pair.a else (self.b, pair.b)
        return step is not None and UNLIFTS in timeline.traits(step.index)

    def boundaries_of(self, results: ResultPair) -> list[Boundary]:
        """Those of the pairs of steps that led to these results."""
        found: list[Boundary] = []
        for position in self.stages_of(results):
            start = self.analysis.boundary(position, "before")
            end = self.analysis.boundary(position, "after")
            found += self.analysis.boundaries[start : end + 1]
        return found

    def stages_of(self, results: ResultPair) -> list[int]:
        """The positions of the outermost pairs that led to these results."""
        positions: set[int] = set()
        for side, result in (("A", results.a), ("B", results.b)):
            if result is not None:
                positions.update(self.positions[side][stage.index] for stage in result.stages)
        return sorted(positions)

    def _outermost_cause(self, position: int) -> int:
        """Where the inputs already differ, the stage around the step made them so."""
        pair = self.pairs[position]
        if pair.parent is None or not (pair.a and pair.b):
            return position
        if self.analysis.between(pair.a.before, pair.b.before):
            return self._outermost_cause(pair.parent)
        return position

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

    def _differs(self, position: int) -> bool:
        pair = self.pairs[position]
        if self.file_side is not None and not self._are_alike_in_kind(pair):
            return False
        if pair.a and pair.b:
            return _error_type(pair.a) != _error_type(pair.b) or self.analysis.changed(position)
        timeline, step = (self.a, pair.a) if pair.a else (self.b, pair.b)
        return step is not None and (step.error is not None or timeline.changed(step.index))


def _error_type(step: Step) -> str | None:
    return step.error.root.type if step.error else None


def _paired_stages(a: Analysis, b: Analysis, results: Sequence[ResultPair]) -> list[StepPair]:
    """The outermost steps: those of each pair of results first, and then what is left."""
    free_a, free_b = dict.fromkeys(a.children(None)), dict.fromkeys(b.children(None))
    partners: dict[Step, Step] = {}

    def match(in_a: Iterable[Step], in_b: Iterable[Step], keys: Sequence[StepKey]) -> None:
        firsts = [step for step in in_a if step in free_a]
        seconds = [step for step in in_b if step in free_b]
        for first, second in _paired(firsts, seconds, keys):
            if first and second:
                partners[first] = second
                del free_a[first], free_b[second]

    classes: dict[Step, str | None] = {}
    for pair in results:
        if pair.a and pair.b:
            match(pair.a.stages, pair.b.stages, _KEYS)
        for result in (pair.a, pair.b):
            if result is not None:
                classes.update(dict.fromkeys(result.stages, result.kind.name))
    match(free_a, free_b, [lambda step: (classes.get(step), _by_name(step))])
    return _in_order(a.children(None), b.children(None), partners)


def _in_order(
    firsts: Sequence[Step], seconds: Sequence[Step], partners: dict[Step, Step]
) -> list[StepPair]:
    """A's order. A step that only B has stands before B's next step that has a partner."""
    paired_in_b = set(partners.values())
    before: dict[Step, list[StepPair]] = {}
    waiting: list[StepPair] = []
    for step in seconds:
        if step in paired_in_b:
            before[step], waiting = waiting, []
        else:
            waiting.append(StepPair(None, step))
    pairs = []
    for step in firsts:
        if step in partners:
            pairs += before[partners[step]]
        pairs.append(StepPair(step, partners.get(step)))
    if not _ends_by_raising(waiting):
        return pairs + waiting
    reached = max((count for count, pair in enumerate(pairs, 1) if pair.b), default=0)
    return pairs[:reached] + waiting + pairs[reached:]


def _ends_by_raising(only_b: Sequence[StepPair]) -> bool:
    """Then these come before the steps that only A has, since B never got as far as those."""
    return any(pair.b and pair.b.error for pair in only_b[-1:])


def _by_name(step: Step) -> Hashable:
    return step.kind, stable_name(step), step.method


def _by_role(step: Step) -> Hashable:
    """Another partitioner's round is still that round; another pass is not that pass."""
    if step.kind in ("round", "tagging", "preprocess"):
        return step.kind, step.method
    return step.kind, stable_name(step).rpartition(".")[2]


_KEYS = (_by_name, _by_role)


def _paired(
    firsts: Sequence[Step], seconds: Sequence[Step], keys: Sequence[StepKey] = _KEYS
) -> Iterator[StepPair]:
    """Pairs steps by the first key, and those that are left between two pairs by the next."""
    if not keys or not firsts or not seconds:
        only_a = [StepPair(step, None) for step in firsts]
        only_b = [StepPair(None, step) for step in seconds]
        yield from only_b + only_a if _ends_by_raising(only_b) else only_a + only_b
        return
    key, *later_keys = keys
    # Runs that begin alike pair up from the start, though a later repeat may match for longer.
    common = 0
    for first, second in zip(firsts, seconds, strict=False):
        if key(first) != key(second):
            break
        yield StepPair(first, second)
        common += 1
    firsts, seconds = firsts[common:], seconds[common:]
    matcher = SequenceMatcher(a=list(map(key, firsts)), b=list(map(key, seconds)), autojunk=False)
    for tag, a_start, a_end, b_start, b_end in matcher.get_opcodes():
        run_a, run_b = firsts[a_start:a_end], seconds[b_start:b_end]
        if tag == "equal":
            yield from map(StepPair, run_a, run_b)
        else:
            yield from _paired(run_a, run_b, later_keys)


def _as_step(position: int, pair: Aligned) -> Step:
    a, b = pair.a, pair.b
    if a and b:
        name = a.name if a.name == b.name else f"{a.name} | {b.name}"
        step = replace(b, name=name, before=a.after, after=b.after, error=b.error or a.error)
    else:
        only = a or b
        assert only is not None
        step = replace(only, name=f"{only.name} (only in {'A' if a else 'B'})")
    return replace(step, index=position, parent=pair.parent, refusals=())


def _digests(timeline: Timeline) -> list[str | None]:
    """Two runs that began with the same weights are expected to keep them the same."""
    for stage in timeline.children(None):
        if stage.after:
            first = stage.before or stage.after
            return [node.constant.digest for _, node in first.walk() if node.constant]
    return []
