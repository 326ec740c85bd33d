"""Aligns the steps of two recordings, and finds where their graphs first differ."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.operators import is_operator
from graphscope.analysis.reports.tables import Cell, Table
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Recording, Step, Summary

Pair: TypeAlias = tuple[Step | None, Step | None]


@dataclass(frozen=True, slots=True)
class Aligned:
    a: Step | None
    b: Step | None
    parent: int | None
    """The position of the pair around this one."""


class Comparison:
    def __init__(self, a: Analysis, b: Analysis) -> None:
        self.a, self.b = a, b
        self.pairs: list[Aligned] = []
        self._align(a.children(None), b.children(None), None)

    def _align(self, firsts: Sequence[Step], seconds: Sequence[Step], parent: int | None) -> None:
        for a, b in _paired(firsts, seconds, (_by_name, _by_role)):
            self.pairs.append(Aligned(a, b, parent))
            self._align(
                self.a.children(a.index) if a else (),
                self.b.children(b.index) if b else (),
                len(self.pairs) - 1,
            )

    @cached_property
    def analysis(self) -> Analysis:
        """A step for each pair, from A's result to B's; a step of one side shows its own edit."""
        steps = tuple(_as_step(index, pair) for index, pair in enumerate(self.pairs))
        same_weights = _digests(self.a) == _digests(self.b)
        # Rules judge a lowering, which these steps are not.
        return Analysis(Recording(steps, summary=Summary((), ())), same_weights=same_weights)

    @cached_property
    def first_difference(self) -> int | None:
        """The position of the first innermost pair whose results differ."""
        for step, side in self.analysis.boundaries:
            if side == "after" and self.differs(step.index):
                # Where the inputs already differ, the stage around the step made them so.
                position = step.index
                while (parent := self.pairs[position].parent) is not None:
                    if not self._inputs_differ(self.pairs[position]):
                        break
                    position = parent
                return position
        return None

    def differs(self, position: int) -> bool:
        pair = self.pairs[position]
        if pair.a and pair.b:
            errors = [step.error and step.error.root.type for step in (pair.a, pair.b)]
            return errors[0] != errors[1] or self.analysis.changed(position)
        timeline, step = (self.a, pair.a) if pair.a else (self.b, pair.b)
        return step is not None and (step.error is not None or timeline.changed(step.index))

    def _inputs_differ(self, pair: Aligned) -> bool:
        return bool(pair.a and pair.b and self.analysis.between(pair.a.before, pair.b.before))

    def delegation_table(self) -> Table:
        """The operators that the two lowerings delegate differently, counted by kind."""
        a, b = _placement(self.a), _placement(self.b)
        rows = tuple(
            (Cell(name), Cell(_where(a, name)), Cell(_where(b, name)))
            for name in sorted({name for name, _ in (*a, *b)})
            if a[name, None] != b[name, None] or _is_delegated(a, name) != _is_delegated(b, name)
        )
        return Table("Delegated differently", ("operator", "A", "B"), rows)


def _by_name(step: Step) -> Hashable:
    return step.kind, step.name, step.method


def _by_role(step: Step) -> Hashable:
    """Another partitioner's round is still that round; another pass is not that pass."""
    if step.kind in ("round", "tagging", "preprocess"):
        return step.kind, step.method
    return step.kind, step.name.rpartition(".")[2]


def _paired(
    firsts: Sequence[Step], seconds: Sequence[Step], keys: Sequence[Callable[[Step], Hashable]]
) -> Iterator[Pair]:
    if not keys or not firsts or not seconds:
        yield from ((step, None) for step in firsts)
        yield from ((None, step) for step in seconds)
        return
    matcher = SequenceMatcher(None, [*map(keys[0], firsts)], [*map(keys[0], seconds)], False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag == "equal":
            yield from zip(firsts[i:i_end], seconds[j:j_end], strict=True)
        else:
            yield from _paired(firsts[i:i_end], seconds[j:j_end], keys[1:])


def _as_step(index: int, pair: Aligned) -> Step:
    a, b = pair.a, pair.b
    if a and b:
        name = a.name if a.name == b.name else f"{a.name} | {b.name}"
        step = replace(b, name=name, before=a.after, after=b.after, error=b.error or a.error)
    else:
        only = a or b
        assert only is not None
        step = replace(only, name=f"{only.name} (only in {'A' if a else 'B'})")
    return replace(step, index=index, parent=pair.parent, refusals=())


def _digests(timeline: Timeline) -> list[str | None]:
    """Two runs that began with the same weights are expected to keep them the same."""
    first = next((s.before or s.after for s in timeline.children(None) if s.after), None)
    return [node.constant.digest for _, node in first.walk() if node.constant] if first else []


def _placement(timeline: Timeline) -> Counter[tuple[str, str | None]]:
    """How many nodes of each operator end up in each backend, or outside all (None)."""
    counts: Counter[tuple[str, str | None]] = Counter()

    def visit(graph: Graph, backend: str | None) -> None:
        backend = graph.lowered.backend if graph.lowered else backend
        for node in graph.nodes:
            if is_operator(node) and node.operator and not node.operator.name.startswith("memory."):
                counts[node.operator.name, backend] += 1
        for subgraph in graph.subgraphs.values():
            visit(subgraph, backend)

    # Before `to_executorch` rewrites what is left outside, if the lowering had rounds at all.
    ends = [step for step in timeline.children(None) if step.after]
    rounds = [step for step in timeline.steps if step.delegates]
    last = timeline.around(rounds[-1].index)[-1:] if rounds else ends[-1:]
    for step in last:
        if step.after:
            visit(step.after, None)
    return counts


def _is_delegated(counts: Counter[tuple[str, str | None]], name: str) -> bool:
    return any(operator == name and backend for operator, backend in counts)


def _where(counts: Counter[tuple[str, str | None]], name: str) -> str:
    places = [
        f"{count} in {backend}" if backend else f"{count} not delegated"
        for (operator, backend), count in counts.items()
        if operator == name
    ]
    return ", ".join(places) or "none"
