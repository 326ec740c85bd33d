"""What the inspector and the search know of each node, stored once however many steps have it."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from typing import NamedTuple

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.history.history import History, Place
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Side
from graphscope.explorer import node_facts, node_panel
from graphscope.explorer.content import Content
from graphscope.explorer.offline.pool import ALL_NUMBERS, NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.shortcut import Shortcut
from graphscope.explorer.search import words
from graphscope.explorer.spans import Json, section
from graphscope.explorer.step_graphs import Located, StepGraphs, diff_levels, either, touching_steps
from graphscope.explorer.tables import finding_rows
from graphscope.model import Finding, Graph, Node, Plain, Step


class _OwnFacts(NamedTuple):
    """The numbers of the records that a node decides by itself."""

    name: int
    words: int
    rows: int


class _Life(NamedTuple):
    """The numbers of two lists: of the ids of a node's other selves, and of its steps."""

    line: int
    steps: int


class _Where(NamedTuple):
    """What the rows on delegation read of a graph's place."""

    prefix: str
    method: str | None
    backend: Step | None
    refusing_step: int | None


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
        self._add_list = cache(self.pools["lists"].add)
        self._add_name = cache(self.pools["words"].add)
        self._own_facts = cache(self._add_own_facts)
        self._graphs = Shortcut(self._add_graph)
        self._lives = Shortcut(self._life)
        self._history_rows = self._listed(partial(node_panel.history_section, content))
        self._delegation_rows = self._listed(partial(node_panel.delegation_section, content))
        self._graph_rows = self._listed(node_panel.graph_sections)
        self._source_rows = Shortcut(lambda node: self._rows(node_facts.source_section(node)))
        self._plan_rows = Shortcut(lambda node: self._rows(node_facts.plan_section(node)))
        self._finding_rows = Shortcut(self._rows_on_finding)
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

        edits_title = node_panel.edits_title(self._content, graphs)
        return {"levels": levels, "stepRows": self._step_rows(graphs), "editsTitle": edits_title}

    def _step_rows(self, graphs: StepGraphs) -> dict[Side, dict[str, int]]:
        on_findings: dict[str, list[int]] = {}
        for finding in self._content.findings_of(graphs.index):
            for path in dict.fromkeys(finding.nodes):
                rows = self._finding_rows.take(id(finding), finding)
                on_findings.setdefault(path, []).extend(rows)
        step_rows: dict[Side, dict[str, int]] = {"before": {}, "after": {}}
        for found in _concerned(self._content, graphs):
            sections = node_panel.step_sections(self._content, graphs, found, ())
            if numbers := (*on_findings.get(found.path, ()), *self._rows(sections)):
                step_rows[found.side][found.path] = self._add_list(numbers)
        return step_rows

    def _rows_on_finding(self, finding: Finding) -> tuple[int, ...]:
        return self._rows(section("Findings", finding_rows(self._content, [finding])))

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
        step = graphs.step
        refusing_step = step.index if step.refusals or step.verdicts else None
        where = _Where(prefix, step.method, graphs.analysis.backend_of(step.index), refusing_step)
        recorded_side = side if step.after else "before"
        return self._graphs.take((graph, where), graph, where, step.index, recorded_side)

    def _add_graph(self, graph: Graph, where: _Where, index: int, side: Side) -> int:
        analysis = self._content.analysis
        boundary = analysis.boundary(index, side)
        nodes = []
        for id_, node in analysis.node_index.nodes(graph).items():
            found = Located("after", where.prefix, graph, node)
            place = Place(index, where.prefix + node.name, side)
            nodes.append(self._node(found, place, id_, analysis.histories.of(id_, boundary), where))
        columns = {}
        for position, field in enumerate(_StoredNode._fields):
            column = [node[position] for node in nodes]
            columns[field] = self.pools["graphs"].add(differences(column))
        return self.pools["graphs"].add({"prefix": where.prefix, "columns": columns})

    def _node(
        self, found: Located, place: Place, id_: int, history: History, where: _Where
    ) -> _StoredNode:
        own = self._own_facts(found.node)
        life = self._lives.take(id_, history)
        return _StoredNode(
            name=own.name,
            words=own.words,
            id=id_,
            line=life.line,
            steps=life.steps,
            own=own.rows,
            history=self._history_rows.take((id_, history.origins), place),
            graph=self._graph_rows.take(_neighbourhood(found), found),
            delegation=self._delegation_rows.take(_delegation_key(found, id_, where), place),
        )

    def _life(self, history: History) -> _Life:
        steps = touching_steps(self._content.analysis, history)
        return _Life(self._add_list(history.line), self._add_list(tuple(steps)))

    def _add_own_facts(self, node: Node) -> _OwnFacts:
        # The nodes hold their meta's values, so no id is used twice while the page is written.
        rows = (
            *self._source_rows.take((node.module, node.source), node),
            *self._plan_rows.take(id(node.meta.get("spec")), node),
            *[self._meta_row(key, node.meta[key]) for key in sorted(node.meta)],
        )
        found_by = {
            "title": node_facts.short_name(node),
            "isOperator": node.operator is not None,
            "lines": words(node),
        }
        stored_words = self.pools["words"].add(found_by)
        return _OwnFacts(self._add_name(node.name), stored_words, self._add_list(rows))

    def _meta_row(self, key: str, value: Plain) -> int:
        identity = key, id(value)
        if identity not in self._meta_rows:
            (self._meta_rows[identity],) = self._rows(node_facts.meta_section({key: value}))
        return self._meta_rows[identity]

    def _listed(self, sections_of: Callable[..., list[Json]]) -> Shortcut[int]:
        """Stores the rows of some sections as a list, and gives its number."""
        return Shortcut(lambda subject: self._add_list(self._rows(sections_of(subject))))

    def _rows(self, sections: list[Json]) -> tuple[int, ...]:
        numbers = []
        for part in sections:
            for label, value in part["rows"]:
                row = part["title"], part["folded"], label, value
                numbers.append(self.pools["rows"].add(row))
        return tuple(numbers)


def _neighbourhood(found: Located) -> Hashable:
    """All that `graph_sections` reads. None where it reads further: for quant args and kernels."""
    node = found.node
    graph = found.graph
    if (node.tag and not node.delegation_tag) or _takes_quant_args(node):
        return None
    users = graph.users[node.name]
    constants = []
    for name in (*node.operands, *users):
        neighbour = graph.by_name.get(name)
        if neighbour is None or _quantizes(neighbour):
            return None
        if neighbour.constant:
            constants.append(neighbour)
    sharers = graph.sharing.get(node.constant.storage) if node.constant else None
    return found.prefix, node, users, sharers, tuple(constants)


def _quantizes(node: Node) -> bool:
    return "quantize_" in node.target and quant_op(node) is not None


def _takes_quant_args(node: Node) -> bool:
    parameters = node.operator.parameters if node.operator else ()
    return _quantizes(node) or "zero_point" in "".join(parameters)


def _delegation_key(found: Located, id_: int, where: _Where) -> Hashable:
    """All that `delegation_section` reads. None for a node that may name or call a delegate."""
    node = found.node
    graph = found.graph
    if graph.subgraphs:
        first_operand = [graph.by_name.get(name) for name in node.operands[:1]]
        if any(holder is None or graph.subgraph_of(holder) for holder in (node, *first_operand)):
            return None
    tag = node.tag, node.delegation_tag, node.tag and graph.partitions.get(node.tag)
    if graph.lowered and found.prefix:
        return where, tag, graph
    refused_as = None if where.refusing_step is None else node.name
    return where, tag, id_, node.op, refused_as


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
