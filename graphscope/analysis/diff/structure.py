"""Matches nodes by their surroundings, growing outwards from pairs that are already known."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from graphscope.analysis.diff.likeness import compatible, label, operation
from graphscope.model import Graph, Node

REACH = 4
"""How many unmatched nodes may lie between a known pair and the next one."""
MOST_RIVALS = 400
"""Beyond this many possible pairs among like neighbours, only the likeliest are tried."""
SAMPLE = 16
"""A node with more neighbours is judged by this many, since each of them may offer it anew."""

# What each piece of evidence adds to the support of a pair.
_SAME_COMPUTATION = 8
_SHARED_INPUTS = 6
_SHARED_USERS = 4
_SAME_CONSTANT = 4
_SAME_LABEL = 2
_SAME_FUTURE = 2
_SAME_SLOT = 0.5
_NO_SHARED_NEIGHBOUR = -0.25


class MatchedGraph:
    """One of the two graphs, with the partner of each node that has one so far."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = graph.by_name
        self.partner: dict[str, str] = {}
        self.moved_inside: set[str] = set()
        """Nodes that were seen to move into a subgraph, and so have no partner here."""
        self._labels: dict[str, int] = {}
        self._inputs: dict[str, dict[str, int]] = {}
        self._users: dict[str, dict[str, None]] = {}

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.nodes)}

    @cached_property
    def futures(self) -> dict[str, int]:
        """A hash of everything downstream of each node; it tells identical twins apart."""
        readers: dict[str, list[tuple[int, int]]] = defaultdict(list)
        futures = {}
        for node in reversed(self.graph.nodes):
            future = hash((self.label(node.name), *sorted(readers[node.name])))
            futures[node.name] = future
            for slot, operand in enumerate(node.operands):
                readers[operand].append((future, slot))
        return futures

    def label(self, name: str) -> int:
        if name not in self._labels:
            self._labels[name] = label(self.nodes[name]) if name in self.nodes else 0
        return self._labels[name]

    def inputs(self, name: str) -> Mapping[str, int]:
        """Each with the first place that it has among the operands."""
        if name not in self._inputs:
            slots: dict[str, int] = {}
            for slot, operand in enumerate(self.nodes[name].operands):
                if operand in self.nodes:
                    slots.setdefault(operand, slot)
            self._inputs[name] = slots
        return self._inputs[name]

    def users(self, name: str) -> Collection[str]:
        """In graph order, and quick to search."""
        if name not in self._users:
            self._users[name] = dict.fromkeys(self.graph.users[name])
        return self._users[name]

    def partners(self, names: Iterable[str]) -> list[str]:
        return [self.partner[name] for name in islice(names, SAMPLE) if name in self.partner]

    def unmatched(self, names: Iterable[str]) -> list[str]:
        partner, moved = self.partner, self.moved_inside
        return [name for name in names if name not in partner and name not in moved]

    def by_operation(self, names: Iterable[str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in names:
            groups[operation(self.nodes[name])].append(name)
        return groups

    def nearby(self, name: str, neighbours: Callable[[str], Iterable[str]]) -> dict[str, int]:
        """Unmatched nodes in one direction, with their distance."""
        distances: dict[str, int] = {}
        ring = [name]
        for distance in range(1, REACH + 1):
            most = SAMPLE if distance > 1 else None
            around: dict[str, None] = {}
            for inner in ring:
                around.update(dict.fromkeys(islice(neighbours(inner), most)))
            ring = [other for other in self.unmatched(around) if other not in distances]
            distances.update(dict.fromkeys(ring, distance))
        return distances


def join(old: MatchedGraph, new: MatchedGraph, before: str, after: str) -> None:
    old.partner[before] = after
    new.partner[after] = before


class _Candidate(NamedTuple):
    """A pair that waits in the queue. The least is the best."""

    cost: float
    """Its support, negated, when that was last worked out."""
    order: int
    """Of equally good pairs the earliest goes first, which pairs twins in order."""
    before: str
    after: str
    distance: int


class Growth:
    """Always takes the best-supported pair next, so weak evidence never outruns strong."""

    def __init__(self, old: MatchedGraph, new: MatchedGraph, derived: Collection[str]) -> None:
        self.old = old
        self.new = new
        self.derived = derived
        """New nodes that were seen to come from another node: these need an exact likeness."""
        self.queue: list[_Candidate] = []
        self.frontier: list[str] = []
        """Matched nodes of the old graph whose distant neighbours have not been offered yet."""

    def run(self) -> None:
        old, new = self.old, self.new
        unmatched = old.unmatched(old.nodes)
        operations = {operation(old.nodes[name]) for name in unmatched}
        if not any(operation(new.nodes[name]) in operations for name in new.unmatched(new.nodes)):
            return
        border: dict[str, None] = {}
        for name in unmatched:
            for neighbour in (*old.inputs(name), *old.users(name)):
                if neighbour in old.partner:
                    border[neighbour] = None
        for name in border:
            self._offer_neighbours(name)
        self._join_candidates()
        while self.frontier:
            frontier = self.frontier
            self.frontier = []
            for name in frontier:
                self._offer_distant(name)
            self._join_candidates()

    def _join_candidates(self) -> None:
        while self.queue:
            candidate = heapq.heappop(self.queue)
            before, after = candidate.before, candidate.after
            if before in self.old.partner or after in self.new.partner:
                continue
            # Pairs that were joined since it was offered may have weakened it.
            support = self._support(before, after, candidate.distance)
            if support is None:
                continue
            if support < -candidate.cost:
                heapq.heappush(self.queue, candidate._replace(cost=-support))
            else:
                join(self.old, self.new, before, after)
                self._offer_neighbours(before)

    def _offer_neighbours(self, before: str) -> None:
        old, new = self.old, self.new
        after = old.partner[before]
        self.frontier.append(before)
        for old_neighbours, new_neighbours in ((old.inputs, new.inputs), (old.users, new.users)):
            olds = old.unmatched(old_neighbours(before))
            news = new.unmatched(new_neighbours(after))
            for first, second in self._possible_pairs(olds, news):
                self._offer(first, second, 0)

    def _offer_distant(self, before: str) -> None:
        old, new = self.old, self.new
        after = old.partner[before]
        for old_neighbours, new_neighbours in ((old.inputs, new.inputs), (old.users, new.users)):
            old_distances = old.nearby(before, old_neighbours)
            if not old_distances:
                continue
            new_distances = new.nearby(after, new_neighbours)
            for first, second in self._possible_pairs(old_distances, new_distances):
                if old.label(first) == new.label(second):
                    self._offer(first, second, old_distances[first] + new_distances[second])

    def _possible_pairs(
        self, olds: Collection[str], news: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        if not olds or not news:
            return
        new_groups = self.new.by_operation(news)
        for name, firsts in self.old.by_operation(olds).items():
            seconds = new_groups.get(name, [])
            if len(firsts) * len(seconds) <= MOST_RIVALS:
                yield from product(firsts, seconds)
                continue
            by_future = {self.new.futures[second]: second for second in seconds}
            for first in firsts:
                if self.old.futures[first] in by_future:
                    yield first, by_future[self.old.futures[first]]
            yield from zip(firsts, seconds, strict=False)

    def _offer(self, before: str, after: str, distance: int) -> None:
        if not compatible(self.old.nodes[before], self.new.nodes[after]):
            return
        support = self._support(before, after, distance)
        if support is not None:
            order = self.old.position[before] + self.new.position[after]
            heapq.heappush(self.queue, _Candidate(-support, order, before, after, distance))

    def _support(self, before: str, after: str, distance: int) -> float | None:
        """How much speaks for the pair; None if too much speaks against it."""
        old, new = self.old, self.new
        first, second = old.nodes[before], new.nodes[after]
        same_label = old.label(before) == new.label(after)
        inputs = self._overlap(old.inputs(before), new.inputs(after))
        users = self._overlap(old.users(before), new.users(after))
        operands = tuple(map(old.partner.get, first.operands[:SAMPLE]))
        same_computation = same_label and operands == second.operands[:SAMPLE]
        if after in self.derived and not same_computation:
            return None
        if min(inputs, users) < 0 and not (same_label and max(inputs, users) > 0):
            return None

        support = _SHARED_INPUTS * inputs + _SHARED_USERS * users
        if same_label:
            support += _SAME_LABEL
        support -= distance
        support += _kinship(first, second)
        if same_computation and first.operands:
            support += _SAME_COMPUTATION
        support += self._tie_break(before, after)
        if not self.derived and old.futures[before] == new.futures[after]:
            support += _SAME_FUTURE
        return support

    def _overlap(self, olds: Collection[str], news: Collection[str]) -> float:
        """From 1, the same neighbours, to below 0: both have known ones, and none in common."""
        partners_of_olds = self.old.partners(olds)
        partners_of_news = self.new.partners(news)
        shared = max(
            sum(name in news for name in partners_of_olds),
            sum(name in olds for name in partners_of_news),
        )
        if shared == 0:
            return _NO_SHARED_NEIGHBOUR if partners_of_olds and partners_of_news else 0.0
        return shared / min(SAMPLE, max(len(olds), len(news)))

    def _tie_break(self, before: str, after: str) -> float:
        """A pair gains if a known user reads it in one position, or its neighbours look alike."""
        old, new = self.old, self.new
        support = 0.0
        for user in islice(old.users(before), 2):
            if user in old.partner:
                slot = old.inputs(user)[before]
                new_operands = new.nodes[old.partner[user]].operands
                if slot < len(new_operands) and new_operands[slot] == after:
                    support = _SAME_SLOT
        for old_neighbours, new_neighbours in ((old.inputs, new.inputs), (old.users, new.users)):
            old_labels = sorted(map(old.label, islice(old_neighbours(before), SAMPLE)))
            new_labels = sorted(map(new.label, islice(new_neighbours(after), SAMPLE)))
            if old_labels == new_labels:
                support += 1
        return support


def _kinship(old: Node, new: Node) -> int:
    """The support from what the two record of their own origin and result."""
    support = 0
    if old.type is not None and old.type == new.type:
        support += 1
    if old.module and old.module == new.module:
        support += 1
    if old.source is not None and old.source == new.source:
        support += 1
    if old.constant and new.constant and old.constant.name == new.constant.name:
        support += _SAME_CONSTANT
    return support
