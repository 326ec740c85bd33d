"""Works out what one level of a picture holds, before any box is made."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from graphscope.drawing.scene.counts import count_level
from graphscope.drawing.scene.drawn_modules import drawn_modules
from graphscope.drawing.scene.folding import SMALL, Folding
from graphscope.drawing.scene.grouping import grouped
from graphscope.drawing.scene.inlining import far_reaching, inline
from graphscope.drawing.scene.shown_changes import ShownChanges, around, on_changes
from graphscope.drawing.scene.union import Item, Level, merge
from graphscope.drawing.view import View


class PathIndex:
    """Some paths, by the subgraphs that they lead through. A level looks only at its own."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)
        self._by_prefix: dict[str, set[str]] = {}
        for path in self.paths:
            prefix = ""
            for name in path.split("/")[:-1]:
                prefix += f"{name}/"
                self._by_prefix.setdefault(prefix, set()).add(path)

    def held_by(self, subgraph: Level) -> list[str]:
        before = self._by_prefix.get(subgraph.before, set())
        after = self._by_prefix.get(subgraph.after, set())
        return [path for path in before | after if subgraph.holds(path)]


@dataclass(frozen=True)
class Settings:
    """What holds for every level of one picture."""

    view: View
    is_small: bool
    """Whether the picture has so few nodes that its subgraphs start open."""
    wanted: tuple[str, ...]
    """The paths that must be drawn."""
    tracked: PathIndex
    """Those, and the paths that have a mark."""


def settings_for(level: Level, view: View) -> Settings:
    wanted = view.reveal if view.focus is None else (*view.reveal, view.focus)
    marked = [path for path, _ in view.marks]
    is_small = count_level(level).nodes <= SMALL
    return Settings(view, is_small, wanted, PathIndex([*wanted, *marked]))


class LevelPlan:
    """The items of one level, their groups, and how those are to be folded."""

    def __init__(self, level: Level, settings: Settings) -> None:
        view = settings.view
        self.level = level
        self.settings = settings
        merged, self.unnamed_subgraphs = merge(level)
        self.items = inline(merged, view)
        self.holders = _holders(merged, settings.tracked)
        modules = drawn_modules(self.items)

        self.changes = ShownChanges()
        if level.has_changes and not level.change and view.expand == "auto" and view.focus is None:
            self.changes = on_changes(self.items, modules, view.repeats_once)

        if view.focus is not None and view.focus in self.holders:
            revealed = around(self.holders[view.focus][0], self.items)
            self._keep_only(revealed)
            modules = {}
        else:
            revealed = {item for path in settings.wanted for item in self.holders.get(path, ())}
        self.parts = grouped(level, self.items, modules)
        self.folding = Folding(level, view, self.changes.shown, revealed)

    @cached_property
    def far_reaching(self) -> dict[Item, int]:
        return far_reaching(self.items)

    def _keep_only(self, kept: set[Item]) -> None:
        self.items = [item for item in self.items if item in kept]
        for item in self.items:
            item.inputs = [link for link in item.inputs if link.source in kept]


def _holders(items: list[Item], tracked: PathIndex) -> dict[str, list[Item]]:
    """For each tracked path in or under this level, the items in whose boxes it is drawn.

    A removed node may have left its path to another. It then comes last.
    """
    holders: dict[str, list[Item]] = {}
    if not tracked.paths:
        return holders
    for item in items:
        paths = [item.path] if item.path in tracked.paths else []
        for subgraph in item.inner:
            paths += tracked.held_by(subgraph)
        for path in paths:
            holders.setdefault(path, []).append(_outermost_owner(item))
    for its_holders in holders.values():
        its_holders.sort(key=lambda holder: holder.change == "removed")
    return holders


def _outermost_owner(item: Item) -> Item:
    while item.owner is not None:
        item = item.owner
    return item
