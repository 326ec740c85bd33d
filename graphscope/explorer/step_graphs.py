"""The graphs that one step, or a range of steps, puts on show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.diff.diff import NO_GRAPH, Diff, SubDiff
from graphscope.analysis.history.history import History, Place
from graphscope.analysis.timeline import Side
from graphscope.explorer.ranges import WholeProgram, ends
from graphscope.model import Counts, FrozenDict, Graph, Node, Step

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
    def old_name(self) -> str | None:
        """None if the node is new, or if there is only one graph."""
        if self.side == "before":
            return self.node.name
        return None if self.level is None else self.level.sources.get(self.node.name)

    @property
    def new_name(self) -> str | None:
        """None if the node was removed."""
        if self.side == "after":
            return self.node.name
        return None if self.level is None else self.level.matches.get(self.node.name)

    @property
    def selection(self) -> Selection:
        old_name = self.old_name
        new_name = self.new_name
        if old_name is None or new_name is None:
            return {self.side: self.path}
        return {"before": self.old_prefix + old_name, "after": self.new_prefix + new_name}

    @property
    def change(self) -> Change | None:
        if self.level is None:
            return None
        if self.old_name is None:
            return "added"
        if self.new_name is None:
            return "removed"
        return "changed" if self.new_name in self.level.changed else None

    def seen_in(self, mode: Mode) -> "Located":
        """As the Before graph has it, if that is on show and has it."""
        if mode != "before" or self.level is None or self.old_name is None:
            return self
        return DiffLevel(self.old_prefix, self.new_prefix, self.level).old_node(self.old_name)


class DiffLevel(NamedTuple):
    """The diff of one graph or subgraph, with the prefix of its nodes' paths on each side."""

    old_prefix: str
    new_prefix: str
    diff: Diff

    def old_node(self, name: str) -> Located:
        return self._node("before", self.old_prefix, self.diff.before, name)

    def new_node(self, name: str) -> Located:
        return self._node("after", self.new_prefix, self.diff.after, name)

    def _node(self, side: Side, prefix: str, graph: Graph, name: str) -> Located:
        node = graph.by_name[name]
        return Located(side, prefix, graph, node, self.diff, self.old_prefix, self.new_prefix)


def diff_levels(diff: Diff) -> list[DiffLevel]:
    return [DiffLevel(*level) for level in diff.levels()]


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

    def shown(self, mode: Mode, method: str | None = None) -> Graph | Diff:
        """Given a method that it has, a program with that method alone."""
        if self.diff is None or mode == "after":
            return _only_method(self.after, method)
        if mode == "before":
            return _only_method(self.diff.before, method)
        if method is None or not has_method(self.after, method):
            return self.diff
        return Diff(NO_GRAPH, NO_GRAPH, {}, subdiffs=(self._subdiffs[method],))

    @cached_property
    def _subdiffs(self) -> dict[str | None, SubDiff]:
        assert self.diff is not None
        return {subdiff.after: subdiff for subdiff in self.diff.subdiffs}

    def prefix_of(self, method: str | None) -> str:
        """What the paths of a method's nodes begin with; empty unless there are several."""
        return f"{method}/" if has_method(self.after, method) else ""

    def counts(self, method: str | None) -> Counts:
        """Of one method, if there are several."""
        shown = self.shown("diff", method)
        return shown.counts if isinstance(shown, Diff) else Counts()

    def place_of(self, found: Located) -> Place:
        """Where a node on show was recorded."""
        if self.ends:
            return self.ends[found.side].place_of(found.path)
        return Place(self.index, found.path, found.side if self.step.after else "before")

    def nodes(self, method: str | None = None) -> Iterator[Located]:
        """Every node once, where it was last seen: in `after`, or in `before` if it was removed."""
        shown = self.shown("diff", method)
        if isinstance(shown, Graph):
            for prefix, graph in shown.graphs():
                yield from (Located("after", prefix, graph, node) for node in graph.nodes)
            return
        for level in diff_levels(shown):
            yield from map(level.new_node, level.diff.after.names)
            yield from map(level.old_node, level.diff.removed)

    def locate(self, selection: Selection) -> Located | None:
        """Goes by the path in `after`, or failing that by the one in `before`."""
        if self.diff is None:
            if "after" not in selection:
                return None
            return located_in(self.after, "after", selection["after"])
        for level, name in self._levels_along(selection, "after"):
            if name in level.diff.after.by_name:
                return level.new_node(name)
        for level, name in self._levels_along(selection, "before"):
            if name in level.diff.matches:
                return level.new_node(level.diff.matches[name])
            if name in level.diff.before.by_name:
                return level.old_node(name)
        return None

    def _levels_along(self, selection: Selection, side: Side) -> Iterator[tuple[DiffLevel, str]]:
        """Each level that a path leads through, with the rest of the path: a name may hold `/`."""
        if side not in selection:
            return
        path = selection[side]
        prefix = ""
        for name in path.split("/"):
            if (side, prefix) in self._levels:
                yield self._levels[side, prefix], path.removeprefix(prefix)
            prefix += f"{name}/"

    @cached_property
    def _levels(self) -> dict[tuple[Side, str], DiffLevel]:
        assert self.diff is not None
        levels: dict[tuple[Side, str], DiffLevel] = {}
        for level in diff_levels(self.diff):
            if level.diff.before.nodes:
                levels.setdefault(("before", level.old_prefix), level)
            if level.diff.after.nodes:
                levels.setdefault(("after", level.new_prefix), level)
        return levels

    def follow(self, selection: Selection, target: "StepGraphs") -> Located | None:
        """The same node in other steps, or what stands in for it there."""
        found = self.locate(selection)
        if found is None or target == self:
            return found
        return target._find(self.place_of(found))

    def _find(self, place: Place) -> Located | None:
        if self.ends:
            return self._find_at_end(place, "after") or self._find_at_end(place, "before")
        here = self.analysis.follow(place.step, place.path, self.index, place.side)
        if here is None:
            return None
        # A step that left no graph shows the one that it was given, as its After.
        side = here.side if self.step.after else "after"
        return self.locate({side: here.path})

    def _find_at_end(self, place: Place, end: Side) -> Located | None:
        """Looks in each of the recorded graphs that one end of the range is put together from."""
        whole = self.ends[end]
        for prefix, piece in whole.pieces.items():
            found = StepGraphs(self.analysis, piece.step.index)._find(place)
            if found is None:
                continue
            path = found.selection.get("after" if is_plain(piece.step) else piece.side)
            if path is None or not path.startswith(piece.inner):
                continue
            path = prefix + path.removeprefix(piece.inner)
            if whole.prefix_of(path) == prefix:
                return self.locate({end: path})
        return None


def has_method(graph: Graph, method: str | None) -> bool:
    return not graph.nodes and method in graph.subgraphs


def _only_method(graph: Graph, method: str | None) -> Graph:
    if method is None or not has_method(graph, method):
        return graph
    return Graph((), subgraphs=FrozenDict({method: graph.subgraphs[method]}))


def located_in(graph: Graph, side: Side, path: str) -> Located | None:
    found = graph.locate(path)
    if found is None:
        return None
    holder, node = found
    return Located(side, path.removesuffix(node.name), holder, node)


def touching_steps(analysis: Analysis, history: History) -> list[int]:
    """The steps of a node's history, without those that the tree hides for changing nothing."""
    return sorted({event.step for event in history.events if analysis.changed(event.step)})


def is_plain(step: Step) -> bool:
    """Whether it has one graph to show. A diff of a graph and its methods would say nothing."""
    if step.before is None or step.after is None:
        return True
    return bool(step.after.methods) and not step.before.methods and step.program is not None


def either(path: str) -> Selection:
    """A path in `after`, or else of a removed node."""
    return {"before": path, "after": path}
