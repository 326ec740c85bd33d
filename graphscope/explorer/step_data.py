"""The ready answers about each step that a standalone page holds."""

from graphscope.analysis.quant import quant_args
from graphscope.drawing.view import View
from graphscope.explorer import node_facts as facts
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.messages import encode
from graphscope.explorer.node_panel import node_panel
from graphscope.explorer.search import words
from graphscope.explorer.spans import Json, Row, section, styled
from graphscope.explorer.step_graphs import Located, Mode, StepGraphs
from graphscope.model import Graph, Node

NOT_DRAWN = "To stay small, this page leaves out this node's neighbours and history."


class Sheets:
    """What steps have in common goes into one pool, and a sheet names it by its position there."""

    def __init__(self, content: Content, *, whole: bool) -> None:
        self.whole = whole
        self.pool: list[object] = []
        self._content = content
        self._positions: dict[str, int] = {}
        self._folded: dict[int, list[Mode]] = {}
        self._briefs: dict[Node, tuple[int, int, list[int]]] = {}

    def sheet(self, index: int) -> Json:
        subject = StepGraphs(self._content.analysis, index)
        modes = self._modes(subject)
        drawn = {mode: pictures.picture(self._content, subject, mode, View()) for mode in modes}
        self._folded[index] = [
            mode
            for mode, picture in drawn.items()
            if any('aria-expanded="false"' in part for _, part in picture["parts"])
        ]
        shown = {("after", path) for path, _ in drawn[modes[0]]["nodes"]}
        shown |= {("before", path) for path, _ in drawn[modes[0]]["removed"]}
        ids: dict[Graph, dict[Node, int]] = {}
        entries = []
        for found in subject.nodes():
            if found.graph not in ids:
                observed = found.graph.ids if subject.analysis.recording.lineage is not None else ()
                ids[found.graph] = dict(zip(found.graph.nodes, observed, strict=False))
            full = self.whole or (found.side, found.path) in shown
            entries.append(self._entry(subject, found, ids[found.graph].get(found.node), full))
        text = {mode: pictures.code(subject, mode) for mode in modes if self.whole}
        return {"pictures": drawn, "text": text, "nodes": entries}

    def expanded(self, index: int) -> Json:
        """With every group open, those pictures of a step's sheet that have a folded one."""
        subject, view = StepGraphs(self._content.analysis, index), View("all", repeats_once=False)
        modes = self._folded[index]
        return {mode: pictures.picture(self._content, subject, mode, view) for mode in modes}

    def _modes(self, subject: StepGraphs) -> list[Mode]:
        if subject.diff is None:
            return ["after"]
        return ["diff", "before", "after"] if self.whole else ["diff"]

    def _entry(
        self, subject: StepGraphs, found: Located, id_: int | None, full: bool
    ) -> list[object]:
        title, found_by, sections = self._brief(found.node)
        if full:
            panel = node_panel(self._content, subject, found)
            sections = [self._pooled(part) for part in panel["sections"]]
        selection = found.selection
        paths = selection.get("before"), selection.get("after")
        return [*paths, id_, found.change, title, found_by, sections]

    def _brief(self, node: Node) -> tuple[int, int, list[int]]:
        """A node's title, its words for the search, and what can be said without its graph."""
        if node not in self._briefs:
            quant: list[Row] = [(args.role, [args.dtype or ""]) for args in quant_args(node)]
            sections = [
                *section("", [("", [styled(NOT_DRAWN, "muted")])]),
                *section("Delegation", [("tag", [node.tag])] if node.tag else ()),
                *section("Quantization", quant),
                *section("Constant", facts.constant_rows(node.constant) if node.constant else ()),
                *section("Value", [("target", [node.target]), facts.type_row(node)]),
                *facts.source_section(node),
                *facts.meta_sections(node),
            ]
            self._briefs[node] = (
                self._pooled(facts.short_name(node)),
                self._pooled(words(node)),
                [self._pooled(part) for part in sections],
            )
        return self._briefs[node]

    def _pooled(self, item: object) -> int:
        position = self._positions.setdefault(encode(item), len(self.pool))
        if position == len(self.pool):
            self.pool.append(item)
        return position
