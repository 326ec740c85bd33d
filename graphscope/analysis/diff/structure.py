"""Matches nodes by their surroundings, growing outwards from pairs that are already known."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from itertools import islice, product

from graphscope.analysis.diff.likeness import compatible, family, label
from graphscope.model import Graph, Node

REACH = 4
"""How many unmatched nodes may lie between a known pair and the next one."""
MOST_RIVALS = 400
"""Beyond this many possible pairs among like neighbours, only the likeliest are tried."""
SAMPLE = 16
"""A node with more neighbours is judged by this many, since each of them may offer it anew."""


class Side:
    """One of the two graphs, with the partner of each node that has one so far."""

    def __init__(self, graph: Graph, partner: dict[str, str]) -> None:
        self.graph = graph
        self.nodes = graph.by_name
        self.partner = partner
        self.elsewhere: set[str] = set()
        """Nodes that were seen to move into a subgraph, and so have no partner here."""
        self._labels: dict[str, int] = {}
        self._inputs: dict[str, dict[str, int]] = {}
        self._users: dict[str, dict[str, int]] = {}

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.nodes)}

    @cached_property
    def futures(self) -> dict[str, int]:
        """A hash of everything downstream of each node; it tells identical twins apart."""
        readers: dict[str, list[tuple[int, int]]] = defaultdict(list)
        futures = {}
        for node in reversed(self.graph.nodes):
            future = futures[node.name] = hash((self.label(node.name), *sorted(readers[node.name])))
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
            slots = self._inputs[name] = {}
            for slot, operand in enumerate(self.nodes[name].operands):
                if operand in self.nodes:
                    slots.setdefault(operand, slot)
        return self._inputs[name]

    def users(self, name: str) -> Mapping[str, int]:
        if name not in self._users:
            self._users[name] = dict.fromkeys(self.graph.users[name], 0)
        return self._users[name]

    def partners(self, names: Iterable[str]) -> list[str]:
        return [self.partner[name] for name in islice(names, SAMPLE) if name in self.partner]

    def unmatched(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self.partner and name not in self.elsewhere]

    def nearby(self, name: str, step: Callable[[str], Iterable[str]]) -> dict[str, int]:
        """Unmatched nodes in one direction, with their distance."""
        distances: dict[str, int] = {}
        ring = [name]
        for distance in range(1, REACH + 1):
            most = SAMPLE if distance > 1 else None
            around = dict.fromkeys(other for each in ring for other in islice(step(each), most))
            ring = [other for other in self.unmatched(around) if other not in distances]
            distances.update(dict.fromkeys(ring, distance))
        return distances


class Growth:
    """Always takes the best-supported pair next, so weak evidence never outruns strong."""

    def __init__(self, old: Side, new: Side, accounted: Collection[str] = ()) -> None:
        self.old, self.new = old, new
        self.accounted = accounted
        """New nodes that were seen to come from another node: these need an exact likeness."""
        self.queue: list[tuple[float, int, str, str, int]] = []
        self.frontier: list[str] = []

    def run(self) -> None:
        old, new = self.old, self.new
        families = {family(old.nodes[name]) for name in old.unmatched(old.nodes)}
        if not any(family(new.nodes[name]) in families for name in new.unmatched(new.nodes)):
            return
        borders = dict.fromkeys(
            other
            for name in old.unmatched(old.nodes)
            for other in (*old.inputs(name), *old.users(name))
            if other in old.partner
        )
        for name in borders:
            self._offer_neighbours(name)
        self._settle()
        while self.frontier:
            frontier, self.frontier = self.frontier, []
            for name in frontier:
                self._offer_distant(name)
            self._settle()

    def _settle(self) -> None:
        while self.queue:
            cost, order, before, after, distance = heapq.heappop(self.queue)
            if before in self.old.partner or after in self.new.partner:
                continue
            support = self._support(before, after, distance)
            if support is None:
                continue
            if support < -cost:
                heapq.heappush(self.queue, (-support, order, before, after, distance))
                continue
            self.old.partner[before], self.new.partner[after] = after, before
            self._offer_neighbours(before)

    def _offer_neighbours(self, before: str) -> None:
        old, new, after = self.old, self.new, self.old.partner[before]
        self.frontier.append(before)
        for olds, news in (
            (old.inputs(before), new.inputs(after)),
            (old.users(before), new.users(after)),
        ):
            for pair in self._rivals(old.unmatched(olds), new.unmatched(news)):
                self._offer(*pair, 0)

    def _offer_distant(self, before: str) -> None:
        old, new, after = self.old, self.new, self.old.partner[before]
        for old_step, new_step in ((old.inputs, new.inputs), (old.users, new.users)):
            olds = old.nearby(before, old_step)
            news = new.nearby(after, new_step) if olds else {}
            for first, second in self._rivals(olds, news):
                if old.label(first) == new.label(second):
                    self._offer(first, second, olds[first] + news[second])

    def _rivals(self, olds: Collection[str], news: Collection[str]) -> Iterable[tuple[str, str]]:
        if not olds or not news:
            return
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for name in olds:
            groups[family(self.old.nodes[name])][0].append(name)
        for name in news:
            groups[family(self.new.nodes[name])][1].append(name)
        for firsts, seconds in groups.values():
            if len(firsts) * len(seconds) <= MOST_RIVALS:
                yield from product(firsts, seconds)
            else:
                by_future = {self.new.futures[name]: name for name in seconds}
                for name in firsts:
                    if self.old.futures[name] in by_future:
                        yield name, by_future[self.old.futures[name]]
                yield from zip(firsts, seconds, strict=False)

    def _offer(self, before: str, after: str, distance: int) -> None:
        if compatible(self.old.nodes[before], self.new.nodes[after]):
            support = self._support(before, after, distance)
            if support is not None:
                # Of equally good pairs the earliest goes first, which pairs twins in order.
                order = self.old.position[before] + self.new.position[after]
                heapq.heappush(self.queue, (-support, order, before, after, distance))

    def _support(self, before: str, after: str, distance: int) -> float | None:
        """How much speaks for the pair; None if too much speaks against it."""
        old, new = self.old, self.new
        first, second = old.nodes[before], new.nodes[after]
        alike = old.label(before) == new.label(after)
        inputs = self._overlap(old.inputs(before), new.inputs(after))
        users = self._overlap(old.users(before), new.users(after))
        operands = tuple(map(old.partner.get, first.operands[:SAMPLE]))
        same_operands = operands == second.operands[:SAMPLE]
        if after in self.accounted and not (alike and same_operands):
            return None
        if min(inputs, users) < 0 and not (alike and max(inputs, users) > 0):
            return None
        support = 6 * inputs + 4 * users + 2 * alike - distance + _kinship(first, second)
        if alike and same_operands and first.operands:
            support += 8
        support += self._slots(before, after)
        if not self.accounted and old.futures[before] == new.futures[after]:
            support += 2
        return support

    def _overlap(self, olds: Collection[str], news: Collection[str]) -> float:
        """From 1, the same neighbours, to below 0: both have known ones, and none in common."""
        known, known_new = self.old.partners(olds), self.new.partners(news)
        shared = max(sum(name in news for name in known), sum(name in olds for name in known_new))
        if not shared:
            return -0.25 if known and known_new else 0.0
        return shared / min(SAMPLE, max(len(olds), len(news)))

    def _slots(self, before: str, after: str) -> float:
        """Tie-breaks: read in the same position by a known user, and among like neighbours."""
        old, new = self.old, self.new
        support = 0.0
        for user in islice(old.users(before), 2):
            if user in old.partner:
                slot = old.inputs(user)[before]
                if new.nodes[old.partner[user]].operands[slot : slot + 1] == (after,):
                    support = 0.5
        for olds, news in (
            (old.inputs(before), new.inputs(after)),
            (old.users(before), new.users(after)),
        ):
            labels = sorted(map(old.label, islice(olds, SAMPLE)))
            support += labels == sorted(map(new.label, islice(news, SAMPLE)))
        return support


def _kinship(old: Node, new: Node) -> float:
    """What the two record of their own origin and result."""
    return (
        (old.type is not None and old.type == new.type)
        + (bool(old.module) and old.module == new.module)
        + (old.source is not None and old.source == new.source)
        + 4 * bool(old.constant and new.constant and old.constant.name == new.constant.name)
    )
