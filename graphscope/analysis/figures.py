"""The figures of each method of each result. Cards, reports and comparisons only format them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from graphscope.analysis.facts import delegation
from graphscope.analysis.facts.accuracy import (
    NamedLayer,
    finished_accuracy,
    last_accuracy,
    layers_of,
)
from graphscope.analysis.facts.by_source import DelegationRow, by_source
from graphscope.analysis.facts.delegation import LeftOut, count_ops
from graphscope.analysis.facts.memory import Peak, Scratch, peaks, scratch_of
from graphscope.analysis.facts.reasons import RoundReasons, outside_delegates
from graphscope.analysis.facts.results import Owner, Result, owners
from graphscope.analysis.facts.size import NamedPart, parts
from graphscope.analysis.facts.timing import MethodTimes, times_by_method
from graphscope.analysis.operators import delegates_in, op_name
from graphscope.analysis.programs import part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Accuracy, Check, Graph

_MADE_BY_TO_EXECUTORCH = ("view", "et_view", "copy_", "et_copy_index")


@dataclass(frozen=True, slots=True)
class Figures:
    """The numbers of one method of one program's result. None is unknown."""

    model: str | None
    method: str
    delegates: int | None
    ops_delegated: int | None
    ops_outside: int | None
    bytes: int | None
    """Of the program's files, which its methods share."""
    arena_bytes: int | None
    """Of all its planned arenas."""
    scratch_bytes: int | None
    """What its delegates need beside the arenas."""
    sqnr: float | None
    """Of its worst output, in dB: that of the finished program, or else of the quantized graph."""
    seconds: float | None
    """Of one run."""
    ticks: int | None = None
    """In place of `seconds`, where the rate of the device's ticks is unknown."""


class ResultFacts:
    """What the methods of one result have in common, each part worked out when it is asked for."""

    def __init__(self, timeline: Timeline, result: Result) -> None:
        self._timeline = timeline
        self.result = result

    @cached_property
    def parts(self) -> tuple[NamedPart, ...]:
        return parts(self.result, self._timeline.recording.lineage)

    @cached_property
    def counted_bytes(self) -> int:
        """Of the files that were found."""
        return sum(part.bytes for part in self.result.pte.parts) if self.result.pte else 0

    @property
    def bytes(self) -> int | None:
        pte = self.result.pte
        return None if pte is None or pte.missing else self.counted_bytes

    @cached_property
    def has_ptd(self) -> bool:
        return any(row.part.file for row in self.parts)

    @cached_property
    def parts_by_method(self) -> dict[str | None, list[NamedPart]]:
        """A part is under each method that reads it, and under None if no method does."""
        by_method: dict[str | None, list[NamedPart]] = defaultdict(list)
        for row in self.parts:
            for method in self.methods_of(row) or (None,):
                by_method[method].append(row)
        return dict(by_method)

    def methods_of(self, row: NamedPart) -> set[str]:
        return {self.result.method_of(path) for path in (*row.part.nodes, *row.part.delegates)}

    @cached_property
    def times(self) -> dict[str, MethodTimes]:
        return times_by_method(self._timeline, self.result)


class MethodFacts:
    """What is known of one owner: its figures, and the rows behind them."""

    def __init__(
        self, timeline: Timeline, owner: Owner, shared: ResultFacts, reasons: RoundReasons
    ) -> None:
        self._timeline = timeline
        self._reasons = reasons
        self.owner = owner
        self.shared = shared

    @cached_property
    def figures(self) -> Figures:
        is_counted = self._is_lowered() and not delegation.may_hide_delegates(
            self._timeline, self.owner
        )
        return Figures(
            model=self.owner.model,
            method=self.owner.method,
            delegates=len(delegates_in(self.owner.graph)) if is_counted else None,
            ops_delegated=_ops_delegated(self.owner.graph) if is_counted else None,
            ops_outside=self._ops_outside() if is_counted else None,
            bytes=self.shared.bytes,
            arena_bytes=self._arena_bytes(),
            scratch_bytes=self.scratch.bytes if self.scratch and self.scratch.is_known else None,
            sqnr=self._sqnr(),
            seconds=self.times.seconds,
            ticks=self.times.ticks,
        )

    @cached_property
    def left_out(self) -> tuple[LeftOut, ...] | None:
        """None if no partitioner is known to have run."""
        return delegation.left_out(self._timeline, self._reasons, self.owner)

    @cached_property
    def by_source(self) -> tuple[DelegationRow, ...]:
        return by_source(self._timeline, self.owner, self.left_out or ())

    @cached_property
    def accuracy(self) -> Accuracy | None:
        return last_accuracy(self._timeline, self.owner)

    @cached_property
    def finished_accuracy(self) -> Check | None:
        return finished_accuracy(self._timeline, self.owner)

    @cached_property
    def layers(self) -> Sequence[NamedLayer]:
        return layers_of(self._timeline, self.accuracy) if self.accuracy else ()

    @cached_property
    def peaks(self) -> tuple[Peak, ...]:
        return peaks(self.owner.plan) if self.owner.plan else ()

    @cached_property
    def scratch(self) -> Scratch | None:
        return scratch_of(self.owner.plan) if self.owner.plan else None

    @property
    def ram_bytes(self) -> int | None:
        """The arenas, and what the file states that its delegates need beside them."""
        arenas = self._arena_bytes()
        return None if arenas is None or self.scratch is None else arenas + self.scratch.bytes

    @cached_property
    def times(self) -> MethodTimes:
        return self.shared.times.get(self.owner.method, MethodTimes())

    def _sqnr(self) -> float | None:
        measured = self.finished_accuracy or self.accuracy
        return None if measured is None else measured.sqnr

    def _is_lowered(self) -> bool:
        """Whether it came far enough for its delegates to be counted, even if there are none."""
        if self.left_out is not None or self.owner.result.pte:
            return True
        return self.owner.result.step.error is None and delegation.is_edge(self.owner.graph)

    def _ops_outside(self) -> int | None:
        """They are counted as the partitioners left them, before `to_executorch` rewrites them."""
        owner, step = self.owner, self.owner.result.step
        if self.left_out is None:
            _, given = part(step.before, owner.method)
            graph = given if owner.result.pte and given else owner.graph
            return sum(count_ops(level) for _, level in outside_delegates(graph))
        if delegation.has_unplaced_delegate(owner.graph):
            return None
        if owner.result.is_bare_file and _was_rewritten(owner.graph):
            return None
        return len(self.left_out)

    def _arena_bytes(self) -> int | None:
        plan = self.owner.plan
        return None if plan is None else sum(arena.bytes for arena in plan.arenas)


def method_facts(timeline: Timeline) -> tuple[MethodFacts, ...]:
    """One for each owner."""
    reasons = RoundReasons(timeline)
    shared: dict[Result, ResultFacts] = {}
    found = []
    for owner in owners(timeline):
        if owner.result not in shared:
            shared[owner.result] = ResultFacts(timeline, owner.result)
        found.append(MethodFacts(timeline, owner, shared[owner.result], reasons))
    return tuple(found)


def result_facts(methods: Iterable[MethodFacts]) -> list[ResultFacts]:
    """Those of these methods, each once."""
    return list(dict.fromkeys(method.shared for method in methods))


def _ops_delegated(graph: Graph, is_inside: bool = False) -> int | None:
    """None if a delegate's ops were not recorded."""
    if graph.lowered and delegation.hides_its_ops(graph):
        return None
    is_inside = is_inside or graph.lowered is not None
    total = count_ops(graph) if is_inside else 0
    for subgraph in graph.subgraphs.values():
        count = _ops_delegated(subgraph, is_inside)
        if count is None:
            return None
        total += count
    return total


def _was_rewritten(graph: Graph) -> bool:
    """Whether a file has views, writes or jumps, so that its calls are not the graph's ops."""
    return any(
        op_name(node) in _MADE_BY_TO_EXECUTORCH or delegation.is_control_flow(node)
        for node in graph.nodes
    )
