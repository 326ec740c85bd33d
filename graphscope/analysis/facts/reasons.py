"""Why a round left a node out: in its partitioner's words, or as far as was seen."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Step, TensorType, ValueType
from graphscope.plugins.registry import backends_in

NO_REASON = "no reason given"
NOT_THERE = "not in the graph in this round"


@dataclass(frozen=True, slots=True)
class Reason:
    text: str
    is_stated: bool = False
    """Whether the partitioner gave it."""


class RoundReasons:
    """Reads each round's reasons once, and follows a later node back to its own."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._by_round: dict[int, dict[int, Reason]] = {}

    def of(self, round_: Step, graph: Graph, node: Node) -> Reason:
        if round_.index not in self._by_round:
            self._by_round[round_.index] = self._by_id(round_)
        reasons = self._by_round[round_.index]
        ids = ids_of(graph, (node.name,))
        if earlier := origins(ids, self._timeline.lineage or {}, reasons):
            return reasons[earlier[0]]
        return Reason(NOT_THERE if reasons and ids else NO_REASON)

    def _by_id(self, round_: Step) -> dict[int, Reason]:
        reasons: dict[int, Reason] = {}
        for step in self._timeline.children(round_.index):
            if step.kind == "tagging" and step.after is not None:
                reasons.update(self._of_tagging(step, step.after))
        return reasons

    def _of_tagging(self, step: Step, graph: Graph) -> Iterator[tuple[int, Reason]]:
        refusals: dict[str, list[str]] = defaultdict(list)
        for refusal in step.refusals:
            refusals[refusal.node].append(refusal.reason)
        verdicts = {verdict.node: verdict.reason for verdict in step.verdicts}
        for prefix, level in outside_delegates(graph):
            for id_, name in names_by_id(level).items():
                said = dict.fromkeys(refusals.get(prefix + name, ()))
                text = "; ".join(self._corrected(words, level, name) for words in said)
                if text:
                    yield id_, Reason(text, is_stated=True)
                else:
                    yield id_, Reason(verdicts.get(prefix + name, NO_REASON))

    def _corrected(self, words: str, graph: Graph, name: str) -> str:
        """Some refusals blame the dtype of an operand that has another fault."""
        if words not in self._type_refusals:
            return words
        for input_name in graph.by_name[name].inputs:
            operand = graph.by_name.get(input_name)
            if operand and (fault := _shape_fault(operand.type)):
                return fault
        return words

    @cached_property
    def _type_refusals(self) -> set[str]:
        backends = backends_in(self._timeline.recording)
        return {words for backend in backends for words in backend.type_refusals}


def _shape_fault(type_: ValueType | None) -> str | None:
    shape = type_.shape if isinstance(type_, TensorType) else ()
    if str(type_).startswith("Sym"):
        return "a size is symbolic (inferred)"
    if any(re.search(r"\bu\d", str(size)) for size in shape):
        return "a size depends on data (inferred)"
    if 0 in shape:
        return "a tensor is empty (inferred)"
    return None


def outside_delegates(graph: Graph, prefix: str = "") -> Iterator[tuple[str, Graph]]:
    """Yields a graph and its branches, each with the prefix of its nodes' paths."""
    yield prefix, graph
    for name, subgraph in graph.subgraphs.items():
        if subgraph.lowered is None:
            yield from outside_delegates(subgraph, f"{prefix}{name}/")
