"""What the inspector and the banners say about a step."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.rules.keep import keep_advice
from graphscope.analysis.timeline import Side
from graphscope.analysis.wording import byte_size
from graphscope.explorer.blocker_panel import blocker_banners, blocker_sections
from graphscope.explorer.content import Content
from graphscope.explorer.node_facts import short_name, source_rows
from graphscope.explorer.spans import (
    Banner,
    Json,
    Row,
    Span,
    clipped,
    joined,
    link,
    section,
    styled,
)
from graphscope.explorer.step_graphs import Located, StepGraphs, either, has_method
from graphscope.explorer.tables import finding_rows
from graphscope.model import Check, Failure, Finding, Graph, Remark, Source
from graphscope.model.provenance import calls_in
from graphscope.model.step import CRASHED
from graphscope.model.text import shortened

MOST_ROWS = 60
OUTCOME_STYLES = {"same": "added", "differs": "error", "quantized": "note", "not checked": "note"}
KINDS = {
    "round": "partitioner round",
    "query": "call to a partitioner outside its round",
    "unattributed": "change that no hook saw",
}


class StepPanels:
    """The inspector's contents for a step. What its methods have in common is worked out once."""

    def __init__(self, content: Content, graphs: StepGraphs) -> None:
        self._content = content
        self._graphs = graphs
        self._step = graphs.step

    def panel(self, method: str | None) -> Json:
        """For one method, or with None for all."""
        content = self._content
        graphs = self._graphs
        step = self._step
        graph_sections = [
            *section("Changes", _changes(graphs, method)),
            *section("Graph", _sizes(content, graphs, method)),
        ]
        if graphs.first is not None:
            where = f"steps {graphs.first} to {step.index}"
            return {"title": title(content, graphs), "subtitle": where, "sections": graph_sections}
        findings = finding_rows(content, islice(self._findings(method), MOST_ROWS))
        checks = _value_checks(content, step.index, method)
        sections = [
            *self._troubles,
            *section("Value checks", [("", _check(check)) for check in checks]),
            *self._gaps,
            *self._kept,
            *graph_sections,
            *self._patterns,
            *self._saved,
            *section("Findings", findings, folded=True),
            *self._refusals,
            *_signatures(graphs, method),
            *self._versions,
        ]
        kind = KINDS.get(step.kind, step.kind)
        if step.skipped and content.has_history:
            kind = f"skipped {kind}"
        subtitle = f"{kind} · step {step.index}" if content.has_history else ""
        return {"title": step.name, "subtitle": subtitle, "sections": sections}

    def _findings(self, method: str | None) -> Iterable[Finding]:
        """Those of the method and those of no single method, in their order."""
        if method is None:
            return self._content.findings_of(self._step.index)
        own = self._findings_by_method.get(method, [])
        general = self._findings_by_method.get(None, [])
        return heapq.merge(own, general, key=self._content.numbers.__getitem__)

    @cached_property
    def _findings_by_method(self) -> dict[str | None, list[Finding]]:
        return findings_by_method(self._content, self._step.index)

    @cached_property
    def _troubles(self) -> list[Json]:
        step = self._step
        sections = blocker_sections(self._content, step)
        if step.error:
            sections += section("Error", _failure(step.error), folded=bool(sections))
        for remark in step.remarks:
            sections += _remark_sections(remark)
        return sections

    @cached_property
    def _gaps(self) -> list[Json]:
        return section("Not recorded", [("", [gap]) for gap in self._step.gaps])

    @cached_property
    def _kept(self) -> list[Json]:
        """What a kept step offers, or how to keep a pass that is at fault."""
        content, index = self._content, self._step.index
        if index in content.values:
            return section("Kept", [("", ["Select a node to see its values before and after."])])
        if content.has_history:
            for finding in content.findings_of(index):
                if advice := keep_advice(content.analysis, finding):
                    return section("To try a fix", [("", [clipped(advice)])])
        return []

    @cached_property
    def _patterns(self) -> list[Json]:
        matches = Counter(match.name for match in self._step.patterns)
        rows: list[Row] = [(f"{count} ×", [clipped(name)]) for name, count in matches.items()]
        return section("Patterns", _first_rows(rows))

    @cached_property
    def _saved(self) -> list[Json]:
        return section("Saved for backward", _first_rows(_saved(self._content, self._step.index)))

    @cached_property
    def _refusals(self) -> list[Json]:
        lines: list[list[Span]] = [
            [link(refusal.node, node=either(refusal.node)), f": {clipped(refusal.reason)}"]
            for refusal in self._step.refusals
        ]
        rows = _first_rows([("", line) for line in lines])
        return section("Refused", rows, folded=len(rows) > 5)

    @cached_property
    def _versions(self) -> list[Json]:
        versions = self._content.analysis.recording.versions
        rows: list[Row] = [(package, [version]) for package, version in versions.items()]
        return section("Recorded with", rows, folded=True)


def findings_by_method(content: Content, index: int) -> dict[str | None, list[Finding]]:
    """A step's findings. Those that are about no single method are under None."""
    by_method: dict[str | None, list[Finding]] = {}
    for finding in content.findings_of(index):
        by_method.setdefault(content.method_of(index, finding.nodes), []).append(finding)
    return by_method


def title(content: Content, graphs: StepGraphs) -> str:
    if graphs.first is None:
        return content.label(graphs.step)
    return f"{content.label(content.analysis.steps[graphs.first])} … {content.label(graphs.step)}"


def banners(content: Content, graphs: StepGraphs, method: str | None) -> Iterator[Banner]:
    """What must not be missed even while the inspector is shut or shows a node."""
    step = graphs.step
    if graphs.first is not None:
        return
    if step.error and step.error.type == CRASHED:
        yield Banner("error", [styled("● Crashed: ", "error"), step.error.message])
    elif lines := blocker_banners(content, step):
        yield from lines
    elif step.error:
        first_line, _, _ = str(step.error.root).strip().partition("\n")
        yield Banner("error", [styled("● Raised ", "error"), first_line[:300]])
    if step.skipped and content.has_history:
        left_out = "gs.skip left this pass out, so the graph is as it was."
        yield Banner("plain", [styled("Skipped: ", "note"), left_out])
    if step.after is None:
        what = "the graph that it was given" if step.before else "no graph"
        yield Banner("plain", [f"This step left no graph behind; there is {what} to show."])
    for remark in step.remarks[:2]:
        where = f" at {line_of(remark.source)}" if remark.source else ""
        topic = styled(f"{remark.topic.capitalize()}{where}: ", "note")
        yield Banner("plain", [topic, shortened(remark.reason, 400)])
    for check in _checks_for_banner(_value_checks(content, step.index, method)):
        yield Banner("error" if check.outcome == "differs" else "plain", _check(check))
    for gap in step.gaps:
        yield Banner("warning", [styled("Not recorded: ", "warning"), gap])


def _checks_for_banner(checks: list[Check]) -> list[Check]:
    """Of many, two that failed; else those of two whole methods, the doubtful ones first."""
    checks = [check for check in checks if check.kind != "eager"]  # The overview tells of those.
    if len(checks) <= 2:
        return checks
    failed = [check for check in checks if check.outcome == "differs"]
    # A method's own check follows those of its delegates.
    of_methods = {check.method: check for check in checks}.values()
    return (failed or sorted(of_methods, key=lambda check: check.outcome == "same"))[:2]


def _first_rows(rows: list[Row]) -> list[Row]:
    """Of many, the first and then one that unfolds the rest."""
    if len(rows) <= MOST_ROWS:
        return rows
    rest: list[Span] = []
    for label, spans in rows[MOST_ROWS:]:
        rest += [f"{label} " if label else "", *spans, "\n"]
    unfolds: Span = {"text": f"{len(rows) - MOST_ROWS:,} more", "more": rest[:-1]}
    return [*rows[:MOST_ROWS], ("", [unfolds])]


def _remark_sections(remark: Remark) -> list[Json]:
    """The line, the reason and the hints come first. Dynamo's own text is folded away."""
    rows: list[Row] = [*source_rows(remark.source), ("", [clipped(remark.reason)])]
    if remark.effect:
        rows.append(("", [styled(remark.effect, "warning")]))
    rows += [("", [styled("Hint: ", "note"), clipped(hint)]) for hint in remark.hints]
    if not remark.dump:
        if remark.detail and remark.detail != remark.reason:
            rows.append(("", [styled(remark.detail, "muted")]))
        return section(remark.topic.capitalize(), rows)
    whole: Span = {"text": remark.dump, "style": "code"}
    dump = section("Dynamo's message", [("", [whole])], folded=True)
    return [*section(remark.topic.capitalize(), rows), *dump]


def _saved(content: Content, index: int) -> list[Row]:
    rows: list[Row] = []
    for tensor in content.saved_in(index):
        name = link(tensor.name, node={"after": tensor.path})
        rows.append((byte_size(tensor.bytes), [name, styled(f" {tensor.kind}", "muted")]))
    return rows


def _value_checks(content: Content, index: int, method: str | None) -> list[Check]:
    """Those of one method, or with None those of all."""
    checks = [check for check in content.checks_of(index) if check.kind != "types"]
    if method is None:
        return checks
    return [check for check in checks if check.method in (method, None)]


def _check(check: Check) -> list[Span]:
    what = "Runtime"
    if check.kind != "runtime":
        what = "Values" if check.method is None else f"Values of {check.method}"
    spans = [f"{what}: ", styled(check.outcome, OUTCOME_STYLES[check.outcome])]
    if check.description:
        spans.append(f" · {clipped(check.description)}")
    if check.nodes:
        links = [link(path, node=either(path)) for path in check.nodes]
        spans += [" · ", *joined(links, most=3)]
    return spans


def _failure(failure: Failure) -> Iterator[Row]:
    yield "", [styled(str(failure), "error")]
    if failure.cause:
        yield "root cause", [styled(str(failure.root), "error")]
    node = failure.node or failure.root.node
    if node:
        yield "at node", [link(node, node=either(node)), " (inferred)"]
    traceback = failure.root.traceback or failure.traceback
    if traceback:
        yield "", [styled("Innermost call first:", "muted")]
        yield "", [styled(_innermost_first(traceback), "code")]


def _innermost_first(traceback: str) -> str:
    lines = []
    for call in reversed(calls_in(traceback)):
        place = line_of(Source(call.file, call.line, call.code))
        lines += [f"{call.function}, {place}", f"  {call.code}"]
    return "\n".join(lines) or traceback


def _changes(graphs: StepGraphs, method: str | None) -> Iterator[Row]:
    if graphs.diff is None:
        return
    counts = graphs.counts(method)
    if not counts:
        has_renamed = any(old != new for old, new in graphs.diff.matches.items())
        yield "", ["Nothing but names differs." if has_renamed else "None."]
        return
    by_change: dict[str | None, list[Located]] = defaultdict(list)
    for found in graphs.nodes(method):
        by_change[found.change].append(found)
    for change in ("added", "removed", "changed"):
        nodes = by_change[change]
        if nodes:
            yield f"{len(nodes)} {change}", joined(_by_operator(nodes), "\n", most=8)
    if counts.edges:
        yield "edges", [f"{counts.edges} added or removed"]


def _by_operator(nodes: list[Located]) -> Iterator[Span]:
    """A link to the first node of each kind: operators before the others, the commonest first."""
    operators: dict[str, list[Located]] = defaultdict(list)
    others: dict[str, list[Located]] = defaultdict(list)
    for found in nodes:
        kinds = operators if found.node.operator else others
        name = "constant" if found.node.constant else short_name(found.node)
        kinds[name].append(found)
    for kinds in (operators, others):
        sizes = Counter({name: len(alike) for name, alike in kinds.items()})
        for name, size in sizes.most_common():
            text = f"{size} × {name}" if size > 1 else name
            yield link(text, node=kinds[name][0].selection)


def _sizes(content: Content, graphs: StepGraphs, method: str | None) -> Iterator[Row]:
    if graphs.diff is None:
        yield "size", [_size(graphs.after, method)]
    else:
        before, after = content.sides_of(graphs.step)
        yield before, [_size(graphs.diff.before, method)]
        yield after, [_size(graphs.diff.after, method)]


def _size(graph: Graph, method: str | None) -> str:
    if method is not None and has_method(graph, method):
        graph = graph.subgraphs[method]
    total = sum(len(level.nodes) for _, level in graph.graphs())
    own = len(graph.nodes)
    # A program of several methods has no nodes of its own.
    if own in (0, total):
        return f"{total:,} nodes"
    return f"{own:,} nodes\n+{total - own:,} in subgraphs"


def _signatures(graphs: StepGraphs, method: str | None) -> list[Json]:
    """One for each side of a diff. The inspector shows that of the graph on show."""
    if graphs.diff is None:
        return section("Signature", _signature(graphs.after, "after", method), folded=True)
    sides: dict[Side, Graph] = {"before": graphs.diff.before, "after": graphs.after}
    sections = []
    for side, graph in sides.items():
        for part in section("Signature", _signature(graph, side, method), folded=True):
            sections.append({**part, "side": side})
    return sections


def _signature(graph: Graph, side: Side, method: str | None) -> Iterator[Row]:
    prefix = ""
    if method is not None and has_method(graph, method):
        graph, prefix = graph.subgraphs[method], f"{method}/"
    if graph.signature is None:
        return
    for spec in (*graph.signature.inputs, *graph.signature.outputs):
        # The weights are many, and have a table of their own.
        if spec.kind in ("parameter", "buffer", "constant_tensor"):
            continue
        name = link(spec.name, node={side: prefix + spec.name}) if spec.name else "a literal"
        target = f" → {spec.target}" if spec.target else ""
        yield spec.kind.replace("_", " "), [name, target]
