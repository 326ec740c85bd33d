"""Decides which groups are open, and folds what lies between the interesting parts."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from graphscope.drawing.scene.grouping import Group, Part, is_in_series, items_of, neighbours_group
from graphscope.drawing.scene.union import Item, Level
from graphscope.drawing.view import View

SMALL = 48
"""A graph of so few boxes is shown whole."""
SMALL_DIFF = 12
_SMALL_GROUP = 16
_MOST_CHILDREN = 24
_SHORTEST_RUN = 3
_SHORTEST_CLUTTER = 8
_CLUTTER = "clutter"
"""Marks loose ops and tiny partitions, which fold if many stand together."""


class Opened(NamedTuple):
    group: Group
    children: "list[Drawn]"


Drawn: TypeAlias = Item | Group | Opened
"""A bare group is folded."""


class _Choice(NamedTuple):
    """How `auto` would start a part. The user's clicks come on top of that."""

    part: Part
    is_open: bool = False


@dataclass(frozen=True)
class Folding:
    """What `auto` would do never depends on what the user did, so a click moves nothing else.

    Throughout, `whole` says that everything inside is to be open too.
    """

    level: Level
    view: View
    shown: Set[Item]
    """The changes that a diff opens on, with their neighbours."""
    revealed: Set[Item]
    """What must be drawn, whatever the user has closed."""

    def fold(self, parts: list[Part]) -> list[Drawn]:
        most = SMALL_DIFF if self.shown else SMALL
        is_small = self.view.expand == "auto" and len(items_of(parts)) <= most
        return self._arrange(parts, whole=is_small or self.view.expand == "all", by_user=False)

    def open(self, group: Group, whole: bool = False) -> Opened:
        """What a group that starts closed looks like once the user has opened it."""
        if group.kind == "run":
            return Opened(group, self._show_closed(group.children))
        is_small = self.view.expand == "auto" and len(group.items) <= _SMALL_GROUP
        if is_small and not _meets(group, self.shown):
            whole = True
        return Opened(group, self._arrange(group.children, whole=whole, by_user=True))

    def _arrange(self, parts: list[Part], *, whole: bool, by_user: bool) -> list[Drawn]:
        if whole:
            choices = [_Choice(part, self._opens_with_the_whole(part)) for part in parts]
        elif any(_meets(part, self.shown) for part in parts):
            choices = self._around_changes(parts)
        else:
            choices = self._overview(parts, by_user)
        drawn = []
        for choice in choices:
            drawn += self._show(choice, whole)
        return drawn

    def _opens_with_the_whole(self, part: Part) -> bool:
        return self.view.expand == "all" or not _is_list(part) or _meets(part, self.shown)

    def _show(self, choice: _Choice, whole: bool) -> list[Drawn]:
        """Applies what the user has opened, closed and revealed."""
        part = choice.part
        if isinstance(part, Item):
            return [part]
        if part.key in self.view.closed and not _meets(part, self.revealed):
            return [part]
        if part.kind == "run" and part.key in self.view.opened:
            return [self.open(part)]
        if part.kind == "run" and self._is_wanted(part):
            return self._split_run(part)
        if choice.is_open:
            return [Opened(part, self._arrange(part.children, whole=whole, by_user=False))]
        if self._is_wanted(part):
            return [self.open(part, whole)]
        return [part]

    def _show_closed(self, parts: list[Part]) -> list[Drawn]:
        drawn = []
        for part in parts:
            drawn += self._show(_Choice(part), whole=False)
        return drawn

    def _split_run(self, run: Group) -> list[Drawn]:
        """Takes out what the user wants to see, and folds the stretches between as shorter runs."""
        parts: list[Part] = []
        for is_wanted, stretch in groupby(run.children, self._is_wanted):
            members = list(stretch)
            parts += members if is_wanted else self._as_run(members)
        return self._show_closed(parts)

    def _is_wanted(self, part: Part) -> bool:
        """Whether it is, or holds, something that the user revealed or opened."""
        if _meets(part, self.revealed):
            return True
        opened = self.view.opened
        if not opened:
            return False
        if isinstance(part, Item):
            return any(level.key in opened for level in part.levels())
        if part.key in self.view.closed:
            return False
        if part.kind == "run":
            return any(map(self._is_wanted, part.children))
        return part.key in opened or any(key.startswith(f"{part.key}.") for key in opened)

    def _as_run(self, parts: list[Part]) -> list[Part]:
        """One group for all these parts, unless they are too few to be worth a fold."""
        if len(parts) == 1 or len(items_of(parts)) < _SHORTEST_RUN:
            return parts
        return [neighbours_group(self.level, "run", parts)]

    def _around_changes(self, parts: list[Part]) -> list[_Choice]:
        """Opens the parts with a change to show, and folds the stretches between them."""
        delegates = {level for item in self.shown for level in item.levels()}

        def keeps_own_fold(part: Part) -> bool:
            """A partition does so beside the delegate that it became."""
            if isinstance(part, Group) and part.kind == "partition":
                return part.items[0].taken_by in delegates
            return _is_list(part)

        choices = []
        stretch: list[Part] = []
        for part in _without_bands(parts):
            has_change = _meets(part, self.shown)
            if has_change or keeps_own_fold(part):
                choices += self._fold_stretch(stretch)
                choices.append(_Choice(part, has_change))
                stretch = []
            else:
                stretch.append(part)
        return choices + self._fold_stretch(stretch)

    def _fold_stretch(self, parts: list[Part]) -> list[_Choice]:
        """A series gets a fold of its own, which can then be named for it."""
        in_series = [index for index, part in enumerate(parts) if is_in_series(part)]
        pieces = [parts]
        if len(in_series) >= _SHORTEST_RUN:
            start = in_series[0]
            stop = in_series[-1] + 1
            pieces = [parts[:start], parts[start:stop], parts[stop:]]
        return [_Choice(part) for piece in pieces for part in self._as_run(piece)]

    def _overview(self, parts: list[Part], by_user: bool) -> list[_Choice]:
        """Opens the first of each series and the large groups, and folds the rest of a series."""
        total = len(items_of(parts))
        firsts, run_of = _find_series(parts)
        if not by_user:
            for part in parts:
                if part not in run_of and _is_clutter(part):
                    run_of[part] = _CLUTTER
        large_partitions = [part for part in parts if _is_large_partition(part)]

        def starts_open(part: Part) -> bool:
            if isinstance(part, Item) or _is_list(part) or self.view.expand == "none":
                return False
            if part.kind == "partition" and len(large_partitions) > 1:
                return False
            is_main = part in firsts or len(part.items) > max(SMALL, total // 3)
            return is_main and _is_brief(part)

        choices = []
        for run, stretch in groupby(parts, run_of.get):
            members = list(stretch)
            if run == _CLUTTER:
                folds = len(members) >= _SHORTEST_CLUTTER and 4 * len(items_of(members)) < total
            else:
                folds = run is not None
            if folds:
                choices += [_Choice(part) for part in self._as_run(members)]
            else:
                choices += [_Choice(part, starts_open(part)) for part in members]
        return choices


def _find_series(parts: list[Part]) -> tuple[set[Part], dict[Part, str]]:
    """The first group of each series, and the series for each part that folds into its rest.

    What stands between two groups of the rest folds with them.
    """
    positions: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        if isinstance(part, Group) and part.series is not None:
            positions.setdefault(part.series, []).append(index)
    firsts: set[Part] = set()
    run_of: dict[Part, str] = {}
    for series, indices in positions.items():
        first = parts[indices[0]]
        if len(indices) < _SHORTEST_RUN or first in run_of:
            continue
        firsts.add(first)
        if is_in_series(first):
            for part in parts[indices[1] : indices[-1] + 1]:
                run_of[part] = series
    return firsts, run_of


def _without_bands(parts: list[Part]) -> Iterator[Part]:
    """A band means nothing to the reader, so changes are not shown in one."""
    for part in parts:
        if isinstance(part, Group) and part.kind == "band":
            yield from _without_bands(part.children)
        else:
            yield part


def _meets(part: Part, items: Set[Item]) -> bool:
    """Whether it is, or holds, any of these items."""
    if isinstance(part, Item):
        return part in items
    return len(items) > 0 and not items.isdisjoint(part.items)


def _is_list(part: Part) -> bool:
    return isinstance(part, Group) and part.kind == "list"


def _is_large_partition(part: Part) -> bool:
    return isinstance(part, Group) and part.kind == "partition" and len(part.items) > SMALL


def _is_clutter(part: Part) -> bool:
    if isinstance(part, Group):
        return part.kind == "partition" and len(part.items) < _SHORTEST_CLUTTER
    return part.node.op not in ("placeholder", "output")


def _is_brief(group: Group) -> bool:
    """Whether opening it adds only a few boxes, given that a series folds."""
    if group.kind == "band":
        return len(group.items) <= SMALL
    unfolded = [child for child in group.children if not is_in_series(child)]
    return len(unfolded) <= _MOST_CHILDREN or 2 * len(items_of(unfolded)) < len(group.items)
