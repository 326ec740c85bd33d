"""Decides which groups are open, and folds what lies between the interesting parts."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from graphscope.drawing.scene.grouping import Group, Part, items_of, segment
from graphscope.drawing.scene.union import Item, Level
from graphscope.drawing.view import View

SMALL = 48
"""A graph of so few boxes is shown whole."""
SMALL_DIFF = 12
_SMALL_GROUP = 16
_MOST_CHILDREN = 24
_SHORTEST_RUN = 3
_SHORTEST_CLUTTER = 8


class Opened(NamedTuple):
    group: Group
    children: "list[Drawn]"


Drawn: TypeAlias = Item | Group | Opened
"""A bare group is folded."""


@dataclass(frozen=True)
class Folding:
    """What `auto` would do never depends on what the user did, so a click moves nothing else."""

    level: Level
    view: View
    shown: Set[Item]
    revealed: Set[Item]

    def fold(self, parts: list[Part]) -> list[Drawn]:
        size = len(items_of(parts))
        small = self.view.expand == "auto" and size <= (SMALL_DIFF if self.shown else SMALL)
        return self._arrange(parts, whole=small or self.view.expand == "all", asked=False)

    def open(self, group: Group, whole: bool = False) -> Opened:
        """What the user gets who opens a group that starts closed."""
        if group.kind == "run":
            return Opened(group, [d for p in group.children for d in self._show(p, False, False)])
        small = len(group.items) <= _SMALL_GROUP and self.view.expand == "auto"
        whole = whole or (small and not _meets(group, self.shown))
        return Opened(group, self._arrange(group.children, whole=whole, asked=True))

    def _arrange(self, parts: list[Part], *, whole: bool, asked: bool) -> list[Drawn]:
        if whole:
            every = self.view.expand == "all"
            plan = [(p, every or not _is_aside(p) or _meets(p, self.shown)) for p in parts]
        elif any(_meets(part, self.shown) for part in parts):
            plan = list(self._around_changes(parts))
        else:
            plan = list(self._overview(parts, asked))
        return [drawn for part, is_open in plan for drawn in self._show(part, is_open, whole)]

    def _show(self, part: Part, is_open: bool, whole: bool) -> Iterator[Drawn]:
        if isinstance(part, Item):
            yield part
            return
        asked = part.key in self.view.opened
        if part.key in self.view.closed and not _meets(part, self.revealed):
            yield part
        elif part.kind == "run" and asked:
            yield self.open(part)
        elif part.kind == "run" and self._is_forced(part):
            for forced, run in groupby(part.children, self._is_forced):
                for child in run if forced else self._folded(list(run)):
                    yield from self._show(child, False, False)
        elif is_open:
            yield Opened(part, self._arrange(part.children, whole=whole, asked=False))
        elif self._is_forced(part):
            yield self.open(part, whole)
        else:
            yield part

    def _is_forced(self, part: Part) -> bool:
        """Whether it is, or holds, something that the user revealed or opened."""
        opened = self.view.opened
        if _meets(part, self.revealed):
            return True
        if isinstance(part, Item):
            return bool(opened) and any(level.key in opened for level in part.levels())
        if not opened or part.key in self.view.closed:
            return False
        if part.kind == "run":
            return any(map(self._is_forced, part.children))
        return part.key in opened or any(key.startswith(f"{part.key}.") for key in opened)

    def _folded(self, parts: list[Part]) -> list[Part]:
        if len(parts) == 1 or len(items_of(parts)) < _SHORTEST_RUN:
            return parts
        return [segment(self.level, "run", parts)]

    def _around_changes(self, parts: list[Part]) -> Iterator[tuple[Part, bool]]:
        parts = list(self._unbanded(parts))
        delegates = {level for item in self.shown for level in item.levels()}

        def stands_alone(part: Part) -> "Part | None":
            """A partition keeps its own fold beside the delegate that it became."""
            taken = isinstance(part, Group) and part.kind == "partition"
            alone = _is_aside(part) or (taken and items_of([part])[0].taken_by in delegates)
            return part if alone else None

        for (seen, _), run in groupby(parts, lambda p: (_meets(p, self.shown), stands_alone(p))):
            members = list(run)
            if seen:
                yield from ((part, True) for part in members)
                continue
            # A series keeps a fold of its own, which can then be named for it.
            like = [i for i, part in enumerate(members) if isinstance(part, Group) and part.series]
            start, stop = (like[0], like[-1] + 1) if len(like) >= _SHORTEST_RUN else (0, 0)
            for piece in (members[:start], members[start:stop], members[stop:]):
                yield from ((part, False) for part in self._folded(piece))

    def _unbanded(self, parts: list[Part]) -> Iterator[Part]:
        """A band means nothing to the reader, so changes are not shown in one."""
        for part in parts:
            if isinstance(part, Group) and part.kind == "band":
                yield from self._unbanded(part.children)
            else:
                yield part

    def _overview(self, parts: list[Part], asked: bool) -> Iterator[tuple[Part, bool]]:
        """Shows the first of each series of like siblings, and folds the others as one."""
        total = len(items_of(parts))
        groups = (part for part in parts if isinstance(part, Group))
        large_partitions = sum(g.kind == "partition" and len(g.items) > SMALL for g in groups)
        series: dict[str, list[int]] = {}
        for index, part in enumerate(parts):
            if isinstance(part, Group) and part.series is not None:
                series.setdefault(part.series, []).append(index)
        leaders: set[Part] = set()
        runs: list[int | None] = [None] * len(parts)
        for stem, indices in series.items():
            if len(indices) >= _SHORTEST_RUN and runs[indices[0]] is None:
                leaders.add(parts[indices[0]])
                for index in range(indices[1], indices[-1] + 1) if stem else ():
                    runs[index] = indices[1]
        for index, part in enumerate(parts):
            if runs[index] is None and not asked and _is_clutter(part):
                runs[index] = -1

        for run, pairs in groupby(zip(runs, parts, strict=True), lambda pair: pair[0]):
            members = [part for _, part in pairs]
            clutter = len(members) >= _SHORTEST_CLUTTER and 4 * len(items_of(members)) < total
            if run is not None and (run >= 0 or clutter):
                yield from ((part, False) for part in self._folded(members))
                continue
            for part in members:
                if isinstance(part, Item) or _is_aside(part) or self.view.expand == "none":
                    yield part, False
                else:
                    main = part in leaders or len(part.items) > max(SMALL, total // 3)
                    rivalled = part.kind == "partition" and large_partitions > 1
                    yield part, main and not rivalled and _is_brief(part)


def _meets(part: Part, items: Set[Item]) -> bool:
    if isinstance(part, Item):
        return part in items
    return bool(items) and not items.isdisjoint(part.items)


def _is_aside(part: Part) -> bool:
    return isinstance(part, Group) and part.kind == "aside"


def _is_clutter(part: Part) -> bool:
    if isinstance(part, Group):
        return part.kind == "partition" and len(part.items) < _SHORTEST_CLUTTER
    return part.node.op not in ("placeholder", "output")


def _is_brief(group: Group) -> bool:
    """Whether opening it adds only a few boxes, given that a series folds."""
    if group.kind == "band":
        return len(group.items) <= SMALL
    apart = [child for child in group.children if isinstance(child, Item) or not child.series]
    return len(apart) <= _MOST_CHILDREN or 2 * len(items_of(apart)) < len(group.items)
