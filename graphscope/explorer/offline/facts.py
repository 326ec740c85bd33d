"""What the inspector and the search know of each node, stored once however many steps have it."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.history.history import Place
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Side
from graphscope.explorer import node_facts, node_panel
from graphscope.explorer.content import Content
from graphscope.explorer.offline.pool import ALL_NUMBERS, NUMBERED_NAMES, Pool, differences
from graphscope.explorer.search import words
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Located, StepGraphs, either
from graphscope.model import Graph, Node


class Facts:
    """A row of the inspector is a record, and so is each list of rows that nodes share."""

    def __init__(self, content: Content) -> None:
        self.pools = {
            "rows": Pool(ALL_NUMBERS),
            "lists": Pool(ALL_NUMBERS),
            "words": Pool(NUMBERED_NAMES),
            "graphs": Pool(),
        }
        self._content = content
        self._known: dict[Hashable, int] = {}
        self._own = cache(self._of_node)

    def of_step(self, graphs: StepGraphs) -> Json:
        """Each of its graphs, how their nodes pair up, and what only this step says of a node."""
        graph = partial(self._graph, graphs)
        levels: list[tuple[int | None, int, int | None]]
        if graphs.diff is None:
            levels = [(None, graph("after", *level), None) for level in graphs.after.graphs()]
        else:
            levels = [
                (graph("before", old, d.before), graph("after", new, d.after), self._pairs(d))
                for old, new, d in graphs.diff.levels()
            ]
        told = [
            (found.side, found.path, self._list(sections))
            for found in _concerned(self._content, graphs)
            if (sections := node_panel.step_sections(self._content, graphs, found))
        ]
        return {"levels": levels, "told": told}

    def _pairs(self, level: Diff) -> int:
        """For each node of `after`: 0 if new, else twice its old place from 1, odd if changed."""
        places: dict[str | None, int] = {n: 2 * at for at, n in enumerate(level.before.names, 1)}
        old = [
            places.get(level.sources.get(n), 0) + (n in level.changed) for n in level.after.names
        ]
        return self.pools["graphs"].add(differences(old))

    def _graph(self, graphs: StepGraphs, side: Side, prefix: str, graph: Graph) -> int:
        analysis, step = graphs.analysis, graphs.step
        setting = step.method, analysis.backend_of(step.index), step.refusals and step
        if (key := (graph, prefix, setting)) not in self._known:
            recorded = side if step.after else "before"
            entries = [
                self._entry(
                    Located("after", prefix, graph, node),
                    Place(step.index, prefix + node.name, recorded),
                    id_,
                )
                for id_, node in analysis.node_index.nodes(graph).items()
            ]
            columns = [differences(column) for column in zip(*entries, strict=True)]
            numbers = [self.pools["graphs"].add(column) for column in columns]
            self._known[key] = self.pools["graphs"].add([prefix, *numbers])
        return self._known[key]

    def _entry(self, found: Located, place: Place, id_: int) -> tuple[int, ...]:
        content, node = self._content, found.node
        history, (name, found_by, own) = content.analysis.history(*place), self._own(node)
        return (
            name,
            found_by,
            id_,
            self._once(("line", id_), lambda: self.pools["lists"].add(history.line)),
            own,
            self._rows((id_, history.origins), lambda: node_panel.history_section(content, place)),
            self._rows(_neighbourhood(found), lambda: node_panel.graph_sections(found)),
            self._list(node_panel.delegation_section(content, place)),
        )

    def _of_node(self, node: Node) -> tuple[int, int, int]:
        """Its name, what it is found by, and its own rows."""
        text = self.pools["words"].add
        found_by = node_facts.short_name(node), node.operator is None, words(node)
        rows = self._numbers([*node_facts.source_section(node), *node_facts.plan_section(node)])
        for key, value in sorted(node.meta.items()):
            # The nodes hold the values, so no id is used twice while the page is written.
            if (row := self._known.get((key, id(value)))) is None:
                (row,) = self._numbers(node_facts.meta_section({key: value}))
                self._known[key, id(value)] = row
            rows.append(row)
        return text(node.name), text(found_by), self.pools["lists"].add(rows)

    def _rows(self, key: Hashable, sections: Callable[[], list[Json]]) -> int:
        return self._once(key, lambda: self._list(sections()))

    def _once(self, key: Hashable, make: Callable[[], int]) -> int:
        if key is None or (number := self._known.get(key)) is None:
            number = self._known[key] = make()
        return number

    def _list(self, sections: list[Json]) -> int:
        return self.pools["lists"].add(self._numbers(sections))

    def _numbers(self, sections: list[Json]) -> list[int]:
        add = self.pools["rows"].add
        return [add((s["title"], s["folded"], *row)) for s in sections for row in s["rows"]]


def _neighbourhood(found: Located) -> Hashable:
    """All that `graph_sections` reads; None near a quantize, whose args may come from far away."""
    node, graph = found.node, found.graph
    users = graph.users[node.name]
    operands = [graph.by_name[name] for name in node.operands if name in graph.by_name]
    if any(map(_quantizes, (node, *operands, *map(graph.by_name.__getitem__, users)))):
        return None
    sharers = graph.sharing.get(node.constant.storage) if node.constant else None
    return (
        found.prefix,
        node,
        users,
        sharers,
        *[operand.constant and operand for operand in operands],
    )


def _quantizes(node: Node) -> bool:
    return "quantize_" in node.target and quant_op(node) is not None


def _concerned(content: Content, graphs: StepGraphs) -> Iterable[Located]:
    """The nodes that a step edited, or that have a finding or a figure of it."""
    paths = [path for f in content.findings if f.step == graphs.index for path in f.nodes]
    paths += (path for overlay in content.overlays_on(graphs).values() for path in overlay.values)
    paths += (row.path for row in content.analysis.saved if row.step == graphs.index)
    yield from filter(None, (graphs.locate(either(path)) for path in dict.fromkeys(paths)))
    for old, new, level in graphs.diff.levels() if graphs.diff is not None else ():
        for name in dict.fromkeys((*level.changed, *level.rewired)):
            yield Located("after", new, level.after, level.after.by_name[name], level, old)
