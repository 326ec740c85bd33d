"""The graphs that one step, or a range of steps, puts on show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.diff.diff import NO_GRAPH, Diff
from graphscope.analysis.history.history import Place
from graphscope.analysis.timeline import Side
from graphscope.explorer.ranges import WholeProgram, ends
from graphscope.model import Counts, Graph, Node, Step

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
    def ends(self) -> dict[Side, WholeProgram]:
        """Empty for a single step."""
        if self.first is None:
            return {}
        before, after = ends(self.analysis, self.first, self.index)
        return {"before": before, "after": after}

    @cached_property
    def diff(self) -> Diff | None:
        """None for a step that has one graph only."""
        if self.ends:
            return self.analysis.between(self.ends["before"].graph, self.after)
        return None if is_plain(self.step) else self.analysis.diff(self.index)

    @property
    def after(self) -> Graph:
        if self.ends:
            return self.ends["after"].graph
        return self.step.after or self.step.before or NO_GRAPH

    def shown(self, mode: Mode) -> Graph | Diff:
        if self.diff is None or mode == "after":
            return self.after
        return self.diff.before if mode == "before" else self.diff

    def prefix_of(self, method: str | None) -> str:
        """What the paths of a method's nodes begin with; empty unless there are several."""
        return f"{method}/" if method in self.after.methods else ""

    def counts(self, method: str | None) -> Counts:
        """Of one method, if there are several."""
        if self.diff is None:
            return Counts()
        own = (sub.diff for sub in self.diff.subdiffs if sub.after == method)
        return (next(own) if self.prefix_of(method) else self.diff).counts

    def place_of(self, found: Located) -> Place:
        """Where a node on show was recorded."""
        if self.ends:
            return self.ends[found.side].place_of(found.path)
        return Place(self.index, found.path, found.side if self.step.after else "before")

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
            return None if after is None else located_in(self.after, "after", after)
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
        """The same node in other steps, or what stands in for it there."""
        found = self.locate(selection)
        if found is None or target == self:
            return found
        return target._find(self.place_of(found))

    def _find(self, place: Place) -> Located | None:
        for side, whole in reversed(self.ends.items()):
            for prefix, (step, own_side, inner) in whole.pieces.items():
                there = StepGraphs(self.analysis, step.index)._find(place)
                path = there and there.selection.get("after" if is_plain(step) else own_side)
                if path and path.startswith(inner):
                    path = prefix + path.removeprefix(inner)
                    if whole.prefix_of(path) == prefix:
                        return self.locate({side: path})
        if self.ends:
            return None
        found = self.analysis.follow(place.step, place.path, self.index, place.side)
        return found and self.locate({found.side if self.step.after else "after": found.path})


def located_in(graph: Graph, side: Side, path: str) -> Located | None:
    found = graph.locate(path)
    return Located(side, path.removesuffix(found[1].name), *found) if found else None


def is_plain(step: Step) -> bool:
    """Whether it has one graph to show. A diff of a graph and its methods would say nothing."""
    if step.before is None or step.after is None:
        return True
    return bool(step.after.methods) and not step.before.methods and step.program is not None


def either(path: str) -> Selection:
    """A path in `after`, or else of a removed node."""
    return {"before": path, "after": path}
