"""What the inspector and the search know of each node, stored once however many steps have it."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.history.history import History, Place
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Side
from graphscope.explorer import node_facts, node_panel
from graphscope.explorer.content import Content
from graphscope.explorer.offline.pool import ALL_NUMBERS, NUMBERED_NAMES, Pool, differences
from graphscope.explorer.search import words
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Located, StepGraphs, diff_levels, either, touching_steps
from graphscope.model import Finding, Graph, Node, Plain


class _OwnFacts(NamedTuple):
    """The numbers of the records that a node decides by itself."""

    name: int
    words: int
    rows: int


class _Life(NamedTuple):
    """The numbers of two lists: of the ids of a node's other selves, and of its steps."""

    line: int
    steps: int


class _StoredNode(NamedTuple):
    """All but `id` are numbers of records. A graph is stored as a column for each field."""

    name: int
    words: int
    id: int
    line: int
    steps: int
    own: int
    history: int
    graph: int
    delegation: int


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
        self._own_facts = cache(self._add_own_facts)
        self._graphs: dict[Hashable, int] = {}
        self._lives: dict[int, _Life] = {}
        self._history_rows: dict[Hashable, int] = {}
        self._graph_rows: dict[Hashable, int] = {}
        self._meta_rows: dict[tuple[str, int], int] = {}

    def of_step(self, graphs: StepGraphs) -> Json:
        """Each of its graphs, how their nodes pair up, and what only this step says of a node."""
        levels = []
        if graphs.diff is None:
            for prefix, graph in graphs.after.graphs():
                levels.append({"after": self._graph(graphs, "after", prefix, graph)})
        else:
            for old_prefix, new_prefix, diff in graphs.diff.levels():
                before = self._graph(graphs, "before", old_prefix, diff.before)
                after = self._graph(graphs, "after", new_prefix, diff.after)
                levels.append({"before": before, "after": after, "pairs": self._pairs(diff)})

        findings: dict[str, list[Finding]] = {}
        for finding in self._content.findings_of(graphs.index):
            for path in dict.fromkeys(finding.nodes):
                findings.setdefault(path, []).append(finding)
        step_rows: dict[Side, dict[str, int]] = {"before": {}, "after": {}}
        for found in _concerned(self._content, graphs):
            own = findings.get(found.path, [])
            sections = node_panel.step_sections(self._content, graphs, found, own)
            if sections:
                step_rows[found.side][found.path] = self._list(sections)
        edits_title = node_panel.edits_title(self._content, graphs)
        return {"levels": levels, "stepRows": step_rows, "editsTitle": edits_title}

    def _pairs(self, diff: Diff) -> int:
        """The position that each node of `after` had in `before`, or -1, and those that changed."""
        old_position = {name: index for index, name in enumerate(diff.before.names)}
        sources = []
        changed = []
        for index, name in enumerate(diff.after.names):
            sources.append(old_position[diff.sources[name]] if name in diff.sources else -1)
            if name in diff.changed:
                changed.append(index)
        record = {"sources": differences(sources), "changed": differences(changed)}
        return self.pools["graphs"].add(record)

    def _graph(self, graphs: StepGraphs, side: Side, prefix: str, graph: Graph) -> int:
        analysis = graphs.analysis
        step = graphs.step
        # The delegation rows depend on where a step is, and on its own refusals.
        refusing_step = step.index if step.refusals or step.verdicts else None
        key = graph, prefix, step.method, analysis.backend_of(step.index), refusing_step
        if key in self._graphs:
            return self._graphs[key]
        recorded_side = side if step.after else "before"
        nodes = []
        for id_, node in analysis.node_index.nodes(graph).items():
            place = Place(step.index, prefix + node.name, recorded_side)
            nodes.append(self._node(Located("after", prefix, graph, node), place, id_))
        columns = {}
        for field in _StoredNode._fields:
            column = [getattr(node, field) for node in nodes]
            columns[field] = self.pools["graphs"].add(differences(column))
        self._graphs[key] = self.pools["graphs"].add({"prefix": prefix, "columns": columns})
        return self._graphs[key]

    def _node(self, found: Located, place: Place, id_: int) -> _StoredNode:
        history = self._content.analysis.history(*place)
        own = self._own_facts(found.node)
        life = self._life(id_, history)
        return _StoredNode(
            name=own.name,
            words=own.words,
            id=id_,
            line=life.line,
            steps=life.steps,
            own=own.rows,
            history=self._rows_on_history(id_, history, place),
            graph=self._rows_on_graph(found),
            delegation=self._list(node_panel.delegation_section(self._content, place)),
        )

    def _life(self, id_: int, history: History) -> _Life:
        if id_ not in self._lives:
            steps = touching_steps(self._content.analysis, history)
            lists = self.pools["lists"]
            self._lives[id_] = _Life(lists.add(history.line), lists.add(steps))
        return self._lives[id_]

    def _rows_on_history(self, id_: int, history: History, place: Place) -> int:
        key = id_, history.origins
        if key not in self._history_rows:
            self._history_rows[key] = self._list(node_panel.history_section(self._content, place))
        return self._history_rows[key]

    def _rows_on_graph(self, found: Located) -> int:
        key = _neighbourhood(found)
        if key is None:
            return self._list(node_panel.graph_sections(found))
        if key not in self._graph_rows:
            self._graph_rows[key] = self._list(node_panel.graph_sections(found))
        return self._graph_rows[key]

    def _add_own_facts(self, node: Node) -> _OwnFacts:
        rows = self._rows([*node_facts.source_section(node), *node_facts.plan_section(node)])
        rows += [self._meta_row(key, value) for key, value in sorted(node.meta.items())]
        found_by = {
            "title": node_facts.short_name(node),
            "isOperator": node.operator is not None,
            "lines": words(node),
        }
        texts = self.pools["words"]
        return _OwnFacts(texts.add(node.name), texts.add(found_by), self.pools["lists"].add(rows))

    def _meta_row(self, key: str, value: Plain) -> int:
        # The nodes hold the values, so no id is used twice while the page is written.
        identity = key, id(value)
        if identity not in self._meta_rows:
            (self._meta_rows[identity],) = self._rows(node_facts.meta_section({key: value}))
        return self._meta_rows[identity]

    def _list(self, sections: list[Json]) -> int:
        return self.pools["lists"].add(self._rows(sections))

    def _rows(self, sections: list[Json]) -> list[int]:
        numbers = []
        for section in sections:
            for label, value in section["rows"]:
                row = section["title"], section["folded"], label, value
                numbers.append(self.pools["rows"].add(row))
        return numbers


def _neighbourhood(found: Located) -> Hashable:
    """All that `graph_sections` reads; None near a quantize, whose args may come from far away."""
    node = found.node
    graph = found.graph
    user_names = graph.users[node.name]
    users = [graph.by_name[name] for name in user_names]
    operands = [graph.by_name[name] for name in node.operands if name in graph.by_name]
    if any(map(_quantizes, [node, *operands, *users])):
        return None
    sharers = graph.sharing.get(node.constant.storage) if node.constant else None
    constants = [operand for operand in operands if operand.constant]
    return found.prefix, node, user_names, sharers, tuple(constants)


def _quantizes(node: Node) -> bool:
    return "quantize_" in node.target and quant_op(node) is not None


def _concerned(content: Content, graphs: StepGraphs) -> Iterator[Located]:
    """The nodes that a step edited, or that have a finding or a figure of it."""
    paths = [tensor.path for tensor in content.saved_in(graphs.index)]
    for finding in content.findings_of(graphs.index):
        paths += finding.nodes
    for overlay in content.overlays_on(graphs).values():
        paths += overlay.values
    for path in dict.fromkeys(paths):
        found = graphs.locate(either(path))
        if found is not None:
            yield found
    if graphs.diff is None:
        return
    for level in diff_levels(graphs.diff):
        edited = dict.fromkeys([*level.diff.changed, *level.diff.rewired])
        yield from map(level.new_node, edited)
