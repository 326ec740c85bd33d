"""The graphs that one step, or a range of steps, puts on show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.diff.diff import NO_GRAPH, Diff
from graphscope.analysis.timeline import Side
from graphscope.model import Graph, Node, Step

Mode: TypeAlias = Literal["before", "diff", "after"]
Change: TypeAlias = Literal["added", "removed", "changed"]
Selection: TypeAlias = dict[str, str]
"""One node, by its path under `before` and under `after`; a side that lacks it is left out."""


class Located(NamedTuple):
    """A node on one side of a diff."""

    side: Side
    prefix: str
    graph: Graph
    node: Node
    level: Diff | None = None
    """The diff of the graph that holds it; None where there is only one graph."""
    old_prefix: str = ""
    new_prefix: str = ""

    @property
    def path(self) -> str:
        return self.prefix + self.node.name

    @property
    def names(self) -> tuple[str | None, str | None]:
        """Its name before and after."""
        name, level = self.node.name, self.level
        if self.side == "before":
            return name, None if level is None else level.matches.get(name)
        return None if level is None else level.sources.get(name), name

    @property
    def selection(self) -> Selection:
        old, new = self.names
        if old is None or new is None:
            return {self.side: self.path}
        after = self.path if self.side == "after" else self.new_prefix + new
        return {"before": self.old_prefix + old, "after": after}

    @property
    def change(self) -> Change | None:
        if self.level is None:
            return None
        old, new = self.names
        if old is None or new is None:
            return "added" if old is None else "removed"
        return "changed" if new in self.level.changed else None

    def seen_in(self, mode: Mode) -> "Located":
        """As the Before graph has it, if that is on show and has it."""
        if mode != "before" or self.level is None or (old := self.names[0]) is None:
            return self
        graph, prefix = self.level.before, self.old_prefix
        new_prefix = self.prefix if self.side == "after" else self.new_prefix
        return Located("before", prefix, graph, graph.by_name[old], self.level, prefix, new_prefix)


@dataclass(frozen=True)
class StepGraphs:
    analysis: Analysis
    index: int
    first: int | None = None
    """Where a range begins."""

    @property
    def step(self) -> Step:
        return self.analysis.steps[self.index]

    @cached_property
    def diff(self) -> Diff | None:
        """None for a step that has one graph only."""
        if self.first is not None:
            return self.analysis.span(self.first, self.index)
        return None if is_plain(self.step) else self.analysis.diff(self.index)

    @property
    def after(self) -> Graph:
        return self.step.after or self.step.before or NO_GRAPH

    def shown(self, mode: Mode) -> Graph | Diff:
        if self.diff is None or mode == "after":
            return self.after
        return self.diff.before if mode == "before" else self.diff

    def prefix_of(self, method: str | None) -> str:
        """What the paths of a method's nodes begin with; empty unless there are several."""
        return f"{method}/" if method in self.after.methods else ""

    def moment(self, side: Side) -> tuple[int, Side]:
        """The step, and the side of it, that this graphs's `side` is."""
        if side == "after":
            return self.index, "after" if self.step.after else "before"
        start = self.analysis.steps[self.index if self.first is None else self.first]
        return start.index, "before" if start.before else "after"

    def nodes(self) -> Iterator[Located]:
        """Every node once, where it was last seen: in `after`, or in `before` if it was removed."""
        if self.diff is None:
            for prefix, graph in self.after.graphs():
                yield from (Located("after", prefix, graph, node) for node in graph.nodes)
            return
        for old, new, level in self.diff.levels():
            for node in level.after.nodes:
                yield Located("after", new, level.after, node, level, old)
            for name in level.removed:
                yield Located("before", old, level.before, level.before.by_name[name], level, old)

    def locate(self, selection: Selection) -> Located | None:
        """Goes by the path in `after`, or failing that by the one in `before`."""
        after, before = selection.get("after"), selection.get("before")
        if self.diff is None:
            found = None if after is None else self.after.locate(after)
            if after is None or found is None:
                return None
            return Located("after", after.removesuffix(found[1].name), *found)
        levels = list(self.diff.levels())
        for old, new, level in levels:
            if (
                after
                and after.startswith(new)
                and (node := level.after.by_name.get(after[len(new) :]))
            ):
                return Located("after", new, level.after, node, level, old)
        for old, new, level in levels:
            if (
                before
                and before.startswith(old)
                and (node := level.before.by_name.get(before[len(old) :]))
            ):
                if node.name not in level.matches:
                    return Located("before", old, level.before, node, level, old)
                node = level.after.by_name[level.matches[node.name]]
                return Located("after", new, level.after, node, level, old)
        return None

    def follow(self, selection: Selection, target: "StepGraphs") -> Located | None:
        """The same node in another graphs, or what stands in for it there."""
        found = self.locate(selection)
        if found is None or target == self:
            return found
        index, side = self.moment(found.side)
        place = self.analysis.follow(index, found.path, target.index, side)
        if place and (place.side == "after" or target.step.after is None):
            return target.locate({"after": place.path})
        if target.first is not None:
            place = self.analysis.follow(index, found.path, target.first, side)
            if place is None:
                return None
            start = StepGraphs(self.analysis, target.first).locate({place.side: place.path})
            path = start.selection.get("before") if start else None
            return None if path is None else target.locate({"before": path})
        return target.locate({"before": place.path}) if place else None


def is_plain(step: Step) -> bool:
    return step.before is None or step.after is None


def either(path: str) -> Selection:
    """A path in `after`, or else of a removed node."""
    return {"before": path, "after": path}
