"""What stayed outside the delegates, gathered by the line of the model that it comes from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.facts.delegation import NO_REASON, NOT_THERE, LeftOut, between_delegates
from graphscope.analysis.facts.modules import source_of
from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph


@dataclass(frozen=True, slots=True)
class SourceLine:
    source: str | None
    rows: tuple[LeftOut, ...]
    splits: int
    """How often these ops part two delegates."""

    @property
    def modules(self) -> list[str]:
        return list(dict.fromkeys(row.node.module[-1] for row in self.rows if row.node.module))

    @property
    def reasons(self) -> list[str]:
        """The commonest first. Of each op, the last round's that says anything."""
        return [reason for reason, _ in Counter(map(last_reason, self.rows)).most_common()]


def last_reason(row: LeftOut) -> str:
    stated = (reason for reason, own in zip(row.reasons, row.stated, strict=True) if own)
    seen = (reason for reason in row.reasons if reason not in (NO_REASON, NOT_THERE))
    return [NO_REASON, *seen, *stated][-1]


def by_source(timeline: Timeline, left_out: Sequence[LeftOut]) -> tuple[SourceLine, ...]:
    """The lines that part the most delegates come first. Ops with no line go by their operator."""
    gaps = cache(_gaps)
    groups: dict[tuple[str | None, object], list[LeftOut]] = defaultdict(list)
    for row in left_out:
        source = row.node.source
        groups[source_of(row.node), source.file if source else row.node.target].append(row)

    def splits(rows: list[LeftOut]) -> int:
        graphs = ((timeline.steps[row.step].after, row.path) for row in rows)
        places = filter(None, (after.locate(path) for after, path in graphs if after))
        return len({(g, gaps(g)[node.name]) for g, node in places if node.name in gaps(g)})

    lines = (SourceLine(key[0], tuple(rows), splits(rows)) for key, rows in groups.items())
    return tuple(sorted(lines, key=lambda line: (-line.splits, -len(line.rows))))


def _gaps(graph: Graph) -> dict[str, int]:
    """For each node between two delegates, how many delegates have run before it."""
    between, calls, found = between_delegates(graph), 0, {}
    for node in graph.nodes:
        calls += is_delegate_call(node)
        if node.name in between:
            found[node.name] = calls
    return found
