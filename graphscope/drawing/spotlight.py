"""Chooses the items worth showing: a diff's changes with their neighbours, or one node's."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from graphscope.drawing.inlining import users_of
from graphscope.drawing.union import Item

_MOST_LIT = 90
_MOST_LIT_WITH_REPEATS = 2000
_MOST_LIT_AS_SAMPLE = 30
"""When not all the changes would fit."""
_FEW_DELEGATES = 2
_REPEATS_FROM = 24
"""With fewer changed boxes than this, all are shown."""
_MOST_IN_FOCUS = 40
_NUMBER = re.compile(r"\d+")

Users = Mapping[Item, list[Item]]


class Spotlight(NamedTuple):
    lit: Collection[Item] = ()
    repeats: Mapping[Item, int] = {}
    """For the first item of a rewrite that is shown once, how often it occurs."""


def on_changes(items: list[Item], repeats_once: bool) -> Spotlight:
    """Lights as many changes as stay readable; the rest are left to the counts on the folds."""
    changed = [item for item in items if differs(item)]
    users = users_of(items) if changed else {}
    rewrites = _rewrites(changed, users)
    alike: dict[Hashable, list[list[Item]]] = {}
    for rewrite in rewrites:
        once = repeats_once and len(changed) >= _REPEATS_FROM
        alike.setdefault(_likeness(rewrite) if once else rewrite[0], []).append(rewrite)
    chosen = [(copies[0], len(copies)) for copies in alike.values()]
    chosen.sort(key=lambda choice: all(map(is_quiet, choice[0])))
    if all(map(is_quiet, changed)) and len(changed) > _MOST_LIT:
        return Spotlight()
    everything = _ringed([item for rewrite, _ in chosen for item in rewrite], users)
    fits = len(everything) <= (_MOST_LIT if repeats_once else _MOST_LIT_WITH_REPEATS)
    most = len(everything) if fits else _MOST_LIT_AS_SAMPLE
    lit: set[Item] = set()
    repeats = {}
    for rewrite, count in chosen:
        loud = [item for item in rewrite if not is_quiet(item)]
        made = [item for item in loud if item.change == "added" and item.levels()]
        # Of a rewrite too large to show whole, what says the most.
        for core in (rewrite if fits else loud, made if len(made) <= _FEW_DELEGATES else []):
            if core and len(core) <= most and len(lit | (ring := _ringed(core, users))) <= most:
                lit |= ring
                if count > 1:
                    repeats[next((i for i in core if not i.dequantizes), core[0])] = count
                break
    return Spotlight(lit, repeats)


def differs(item: Item) -> bool:
    if item.change or item.rewired:
        return True
    if item.inner and any(level.subject for level in item.inner):
        return True
    return any(differs(row.source) for row in item.rows) or any(map(differs, item.dequantizes))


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


def _rewrites(changed: list[Item], users: Users) -> list[list[Item]]:
    """Connected sets of changes. None reaches from one numbered module into the next."""
    roots = {item: item for item in changed}

    def root(item: Item) -> Item:
        while roots[item] is not item:
            roots[item] = roots[roots[item]]
            item = roots[item]
        return item

    layers: dict[Item, str] = {}
    for item in changed:
        layer = _layer(item.node.module)
        if not item.node.module:
            inner = (n.module for level in item.levels() for n in level.graph.nodes if n.module)
            nearby = (layers[link.source] for link in item.inputs if link.source in layers)
            after = (user.node.module for user in users.get(item, ()))
            module = next(inner, None)
            layer = _layer(module) if module else next(nearby, None) or _layer(next(after, ()))
        layers[item] = layer
        for source, _ in item.inputs:
            if layers.get(source) == layer:
                roots[root(item)] = root(source)
    rewrites: dict[Item, list[Item]] = {}
    for item in changed:
        rewrites.setdefault(root(item), []).append(item)
    return list(rewrites.values())


@lru_cache(maxsize=4096)
def _layer(module: tuple[str, ...]) -> str:
    return next((name for name in module if name[-1:].isdigit()), "")


@lru_cache(maxsize=4096)
def _place(module: tuple[str, ...]) -> str:
    """Where in its layer a node is; outside the numbered modules, all places are alike."""
    return _NUMBER.sub("", module[-1]) if _layer(module) else ""


def _likeness(rewrite: list[Item]) -> Hashable:
    """The same ops changed in the same way at the same place; sizes and names may differ."""
    kinds = Counter(
        (
            member.change,
            member.node.target if member.node.op == "call_function" else member.node.op,
            _place(member.node.module) if member is item else "",
            tuple(change.name for change in member.fields),
        )
        for item in rewrite
        for member in (item.members() if item.rows or item.dequantizes else (item,))
    )
    return frozenset(kinds.items())


def _ringed(core: list[Item], users: Users) -> set[Item]:
    """A badge is part of an edge, so the ring goes on past it."""
    ring = set(core)
    for item in core:
        # The change to a node that only follows a replaced input is on its way in.
        readers = users.get(item, []) if item.change or item.rows or item.dequantizes else []
        for source, _ in item.inputs:
            ring.add(source)
            if source.dequantizes:
                ring.update(link.source for link in source.inputs)
        for reader in _first_few(readers):
            ring.add(reader)
            if reader.dequantizes:
                ring.update(_first_few(users.get(reader, [])))
    return ring


def _first_few(readers: list[Item]) -> Iterable[Item]:
    return readers[:6]
