"""Chooses the items worth showing: a diff's changes with their neighbours, or one node's."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from graphscope.drawing.disjoint_sets import DisjointSets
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
    """For one item of each rewrite that is shown, how often that rewrite occurs."""


class _Rewrite(NamedTuple):
    """A connected set of changed items, in topological order."""

    items: list[Item]
    repeats: int = 1


def on_changes(items: list[Item], modules: DrawnModules, repeats_once: bool) -> ShownChanges:
    """Shows as many changes as stay readable; the rest are left to the counts on the folds."""
    changed = [item for item in items if differs(item)]
    if not changed or (len(changed) > _MOST_SHOWN and _is_wholesale(changed, items)):
        return ShownChanges()
    users = users_of(items)
    in_use = [item for item in changed if item.inputs or item in users or not item.node.constant]
    if in_use and len(changed) - len(in_use) >= FEWEST_UNUSED:
        changed = in_use

    rewrites = _rewrites(changed, modules)
    if repeats_once and len(changed) >= _REPEATS_FROM and len(items) > _SMALL_GRAPH:
        rewrites = _once_each(rewrites)
    shown = _with_neighbours(_items_in(rewrites), users)
    most_shown = _MOST_SHOWN if repeats_once else _MOST_SHOWN_WITH_REPEATS
    if len(shown) > most_shown:
        rewrites = _sample(rewrites, users, scattered=4 * len(changed) < len(items))
        shown = _with_neighbours(_items_in(rewrites), users)
    return ShownChanges(shown, {_item_for_count(rewrite): rewrite.repeats for rewrite in rewrites})


def _items_in(rewrites: list[_Rewrite]) -> list[Item]:
    return [item for rewrite in rewrites for item in rewrite.items]


def _item_for_count(rewrite: _Rewrite) -> Item:
    """The box that shows how often a rewrite occurs: a changed op, if it has one."""
    for item in rewrite.items:
        if item.change and not item.dequantizes:
            return item
    return rewrite.items[0]


def _is_wholesale(changed: list[Item], items: list[Item]) -> bool:
    """Whether no part of the change is more telling than another."""
    if {item.change for item in items} in ({"added"}, {"removed"}):
        return True
    edited = [item for item in changed if item.change or item.rewired]
    return len(edited) > 0 and all(map(is_quiet, edited))


def _once_each(rewrites: list[_Rewrite]) -> list[_Rewrite]:
    """The first of each kind of rewrite, with the number of its kind."""
    alike: dict[Hashable, list[_Rewrite]] = {}
    for rewrite in rewrites:
        kinds = Counter(map(_kind, rewrite.items))
        alike.setdefault(frozenset(kinds.items()), []).append(rewrite)
    return [_Rewrite(copies[0].items, len(copies)) for copies in alike.values()]


def _sample(rewrites: list[_Rewrite], users: Users, *, scattered: bool) -> list[_Rewrite]:
    """The rewrites that say the most. `scattered` says that most of the graph is unchanged."""
    if not scattered:
        if not any(map(_came_or_went, _items_in(rewrites))):
            return []  # Much was edited in place, which the folded graph with counts shows best.
        delegates = []
        for rewrite in rewrites:
            new = [item for item in rewrite.items if _is_new_delegate(item)]
            delegates += [_Rewrite([item], rewrite.repeats) for item in new]
        if 0 < len(delegates) <= _FEW_DELEGATES and all(one.repeats == 1 for one in delegates):
            return delegates

    most_in_one = _MOST_SHOWN if scattered else _SAMPLE
    most_in_all = _MOST_SHOWN_SCATTERED if scattered else 3 * _SAMPLE
    shown: set[Item] = set()
    sample = []
    for rewrite in sorted(rewrites, key=_importance, reverse=True):
        core = _core(rewrite, most_in_one)
        more_shown = shown | _with_neighbours(core, users)
        if shown and len(more_shown) > most_in_all:
            break
        if core:
            shown = more_shown
            sample.append(_Rewrite(core, rewrite.repeats))
    return sample


def _importance(rewrite: _Rewrite) -> tuple[bool, int]:
    """Adding or removing nodes counts first, and then the number of nodes that were changed."""
    notable = [item for item in rewrite.items if not is_quiet(item)]
    return any(map(_came_or_went, rewrite.items)), rewrite.repeats * len(notable)


def _core(rewrite: _Rewrite, most: int) -> list[Item]:
    """The notable items of a rewrite. Of too many, a new delegate or else the first few."""
    notable = [item for item in rewrite.items if not is_quiet(item)]
    if len(notable) <= most:
        return notable
    for item in notable:
        if _is_new_delegate(item):
            return [item]
    came_or_went = [item for item in notable if _came_or_went(item)]
    return came_or_went[:_SAMPLE] if came_or_went else notable[:_SAMPLE]


def _came_or_went(item: Item) -> bool:
    return item.change in ("added", "removed")


def _is_new_delegate(item: Item) -> bool:
    return item.change == "added" and len(item.levels()) > 0


def differs(item: Item) -> bool:
    return item.rewired or has_change_inside(item)


def has_change_inside(item: Item) -> bool:
    """Whether its box has a change to show, not counting those of its edges."""
    if item.change:
        return True
    for link in item.rows:
        if link.change or differs(link.source):
            return True
    if item.dequantizes and any(map(has_change_inside, item.dequantizes)):
        return True
    return any(level.has_changes for level in item.inner)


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
    shown = {centre}
    above = [centre]
    below = [centre]
    for _ in range(3):
        above = [link.source for item in above for link in item.inputs]
        below = [user for item in below for user in users.get(item, ())]
        if len(shown) > 1 and len(shown.union(above, below)) > _MOST_IN_FOCUS:
            break
        shown.update(above, below)
    return shown


def _rewrites(changed: list[Item], modules: DrawnModules) -> list[_Rewrite]:
    """No rewrite reaches from one numbered module into the next.

    An item that only reads a new node in place of an old one is in no rewrite, but joins the two.
    """
    layer_of = {item: _layer(modules[item]) for item in changed if not _only_follows(item)}
    connected = DisjointSets(layer_of)
    for item in changed:
        links = [link for link in item.inputs if link.source in layer_of]
        if item in layer_of:
            neighbours = [item, *(link.source for link in links)]
        else:
            neighbours = [link.source for link in links if link.change]
        for other in neighbours[1:]:
            if layer_of[other] == layer_of[neighbours[0]]:
                connected.join(neighbours[0], other)
    return [_Rewrite(items) for items in connected.sets().values()]


def _only_follows(item: Item) -> bool:
    """Whether all that happened to it is that a node which it reads came or went."""
    if has_change_inside(item):
        return False
    return any(link.change and link.change == link.source.change for link in item.inputs)


@lru_cache(maxsize=4096)
def _layer(module: tuple[str, ...]) -> str:
    """The outermost numbered module of a stack; empty if it has none."""
    return next((name for name in module if series_of(name) is not None), "")


def _kind(item: Item) -> Hashable:
    """Equal for the same op changed in the same way; sizes and names may differ."""
    node = item.node
    op: Hashable = node.target
    if node.op != "call_function":
        op = node.operator or node.op
    fields = [change.name for change in item.fields]
    constants = [(link.change, _kind(link.source)) for link in item.rows]
    subgraphs = [count_level(level)._replace(nodes=0) for level in item.inner]
    return item.change, op, tuple(fields), tuple(constants), tuple(subgraphs)


def _with_neighbours(items: list[Item], users: Users) -> set[Item]:
    """A badge is part of an edge, so what is on its other side is a neighbour too."""
    shown = set(items)
    for item in items:
        for source, _ in item.inputs:
            shown.add(source)
            if source.dequantizes:
                shown.update(link.source for link in source.inputs)
        for reader in _nearest(users.get(item, [])):
            shown.add(reader)
            if reader.dequantizes:
                shown.update(_nearest(users.get(reader, [])))
    return shown


def _nearest(readers: list[Item]) -> list[Item]:
    """If a value is read by every layer, only its readers in the first layer."""
    if len(readers) <= _MOST_READERS:
        return readers
    layer = _layer(readers[0].node.module)
    return [reader for reader in readers[:_MOST_READERS] if _layer(reader.node.module) == layer]
