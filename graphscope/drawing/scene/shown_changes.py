"""Chooses the items worth showing: a diff's changes with their neighbours, or one node's."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from graphscope.drawing.scene.counts import count_level
from graphscope.drawing.scene.drawn_modules import DrawnModules, series_of
from graphscope.drawing.scene.grouping import FEWEST_UNUSED
from graphscope.drawing.scene.inlining import users_of
from graphscope.drawing.scene.union import Item

_SMALL_GRAPH = 48
_REPEATS_FROM = 12
"""In a smaller graph, or with fewer changed boxes, every repeat is shown."""
_MOST_SHOWN = 64
_MOST_SHOWN_SCATTERED = 72
_MOST_SHOWN_WITH_REPEATS = 2000
_SAMPLE = 5
"""The boxes that stand for a change to much of the graph."""
_FEW_DELEGATES = 4
_MOST_READERS = 6
_MOST_IN_FOCUS = 40

Users = Mapping[Item, list[Item]]


class ShownChanges(NamedTuple):
    shown: Set[Item] = frozenset()
    repeats: Mapping[Item, int] = {}
    """For the first item of a rewrite that is shown once, how often it occurs."""


Rewrite = list[Item]
"""A connected set of changed items, in topological order."""


def on_changes(items: list[Item], modules: DrawnModules, repeats_once: bool) -> ShownChanges:
    """Shows as many changes as stay readable; the rest are left to the counts on the folds."""
    changed = [item for item in items if differs(item)]
    if not changed or (len(changed) > _MOST_SHOWN and _is_wholesale(changed, items)):
        return ShownChanges()
    users = users_of(items)
    in_use = [i for i in changed if i.inputs or i in users or not i.node.constant]
    if in_use and len(changed) - len(in_use) >= FEWEST_UNUSED:
        changed = in_use
    rewrites = _rewrites(changed, modules)

    def shown_by(chosen: list[tuple[Rewrite, int]]) -> set[Item]:
        return _ringed([item for rewrite, _ in chosen for item in rewrite], users)

    chosen = [(rewrite, 1) for rewrite in rewrites]
    if repeats_once and len(changed) >= _REPEATS_FROM and len(items) > _SMALL_GRAPH:
        chosen = _once(rewrites)
    if len(shown_by(chosen)) > (_MOST_SHOWN if repeats_once else _MOST_SHOWN_WITH_REPEATS):
        chosen = _sample(chosen, users, scattered=4 * len(changed) < len(items))
    repeats = {
        next((item for item in rewrite if item.change and not item.dequantizes), rewrite[0]): count
        for rewrite, count in chosen
        if count > 1
    }
    return ShownChanges(shown_by(chosen), repeats)


def _is_wholesale(changed: list[Item], items: list[Item]) -> bool:
    """Whether no part of the change is more telling than another."""
    if len(changed) == len(items) and {item.change for item in items} in ({"added"}, {"removed"}):
        return True
    return all(is_quiet(item) for item in changed if item.change or item.rewired) and any(
        item.change for item in changed
    )


def _once(rewrites: list[Rewrite]) -> list[tuple[Rewrite, int]]:
    alike: dict[Hashable, list[Rewrite]] = {}
    for rewrite in rewrites:
        alike.setdefault(frozenset(Counter(map(_kind, rewrite)).items()), []).append(rewrite)
    return [(copies[0], len(copies)) for copies in alike.values()]


def _sample(
    chosen: list[tuple[Rewrite, int]], users: Users, *, scattered: bool
) -> list[tuple[Rewrite, int]]:
    """The rewrites that say the most. Of one that is too large, its start."""

    def weight(choice: tuple[Rewrite, int]) -> tuple[bool, int]:
        rewrite, count = choice
        reshapes = any(item.change in ("added", "removed") for item in rewrite)
        return reshapes, count * sum(not is_quiet(item) for item in rewrite)

    if not scattered and not any(weight(choice)[0] for choice in chosen):
        return []  # Much was edited and nothing reshaped: the overview shows that best.
    made = [(i, n) for rewrite, n in chosen for i in rewrite if i.change == "added" and i.levels()]
    if not scattered and 0 < len(made) <= _FEW_DELEGATES and all(n == 1 for _, n in made):
        return [([item], 1) for item, _ in made]
    shown: set[Item] = set()
    sample = []
    for rewrite, count in sorted(chosen, key=weight, reverse=True):
        core = [item for item in rewrite if not is_quiet(item)]
        if len(core) > (_MOST_SHOWN if scattered else _SAMPLE):
            reshaping = [item for item in core if item.change in ("added", "removed")]
            delegates = [item for item in reshaping if item.change == "added" and item.levels()]
            core = delegates[:1] or (reshaping or core)[:_SAMPLE]
        ring = _ringed(core, users)
        if shown and len(shown | ring) > (_MOST_SHOWN_SCATTERED if scattered else 3 * _SAMPLE):
            break
        if core:
            shown |= ring
            sample.append((core, count))
    return sample


def differs(item: Item) -> bool:
    return item.rewired or has_change_inside(item)


def has_change_inside(item: Item) -> bool:
    """Whether its box has a change to show, apart from those of its edges."""
    return bool(
        item.change
        or (item.rows and any(change or differs(source) for source, change in item.rows))
        or (item.dequantizes and any(map(has_change_inside, item.dequantizes)))
        or (item.inner and any(level.subject for level in item.inner))
    )


def is_quiet(item: Item) -> bool:
    """Whether it only took part in what a step does wholesale: a new dialect, or a first tag."""
    if item.change != "changed":
        return False
    kinds = {change.field for change in item.fields}
    if "tag" in kinds and item.old is not None and item.old.tag is None:
        kinds -= {"tag", "meta"}  # a partitioner leaves its own notes with the tag
    return kinds <= {"dialect"}


def around(centre: Item, items: list[Item]) -> set[Item]:
    """What feeds `centre` and what it feeds, for three steps or until that is too much."""
    users = users_of(items)
    shown, above, below = {centre}, [centre], [centre]
    for _ in range(3):
        above = [link.source for item in above for link in item.inputs]
        below = [user for item in below for user in users.get(item, ())]
        if len(shown) > 1 and len(shown.union(above, below)) > _MOST_IN_FOCUS:
            break
        shown.update(above, below)
    return shown


def _rewrites(changed: list[Item], modules: DrawnModules) -> list[Rewrite]:
    """None reaches from one numbered module into the next."""
    roots = {item: item for item in changed}

    def root(item: Item) -> Item:
        while roots[item] is not item:
            roots[item] = roots[roots[item]]
            item = roots[item]
        return item

    layers = {item: _layer(modules[item]) for item in changed if not _only_follows(item)}
    for item in changed:
        joined = [s for s, change in item.inputs if s in layers and (change or item in layers)]
        if item in layers:
            joined = [item, *(source for source in joined if layers[source] == layers[item])]
        for other in joined[1:]:
            if layers[other] == layers[joined[0]]:
                roots[root(other)] = root(joined[0])
    rewrites: dict[Item, Rewrite] = {}
    for item in layers:
        rewrites.setdefault(root(item), []).append(item)
    return list(rewrites.values())


def _only_follows(item: Item) -> bool:
    """Whether all that happened to it is that a node which it reads came or went."""
    return not has_change_inside(item) and any(
        change and change == source.change for source, change in item.inputs
    )


@lru_cache(maxsize=4096)
def _layer(module: tuple[str, ...]) -> str:
    return next((name for name in module if series_of(name) is not None), "")


def _kind(item: Item) -> Hashable:
    """Equal for the same op changed in the same way; sizes and names may differ."""
    node = item.node
    return (
        item.change,
        node.target if node.op == "call_function" else node.operator or node.op,
        tuple([change.name for change in item.fields]) if item.fields else (),
        tuple([(change, _kind(source)) for source, change in item.rows]) if item.rows else (),
        tuple([count_level(level)[1:] for level in item.inner]) if item.inner else (),
    )


def _ringed(core: list[Item], users: Users) -> set[Item]:
    """A badge is part of an edge, so the ring goes on past it."""
    ring = set(core)
    for item in core:
        for source, _ in item.inputs:
            ring.add(source)
            if source.dequantizes:
                ring.update(link.source for link in source.inputs)
        for reader in _nearest(users.get(item, [])):
            ring.add(reader)
            if reader.dequantizes:
                ring.update(_nearest(users.get(reader, [])))
    return ring


def _nearest(readers: list[Item]) -> list[Item]:
    """Of a value that every layer reads, the readers in the first."""
    if len(readers) <= _MOST_READERS:
        return readers
    layer = _layer(readers[0].node.module)
    return [reader for reader in readers[:_MOST_READERS] if _layer(reader.node.module) == layer]
