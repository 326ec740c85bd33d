"""What the inspector and the banners say about a step."""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import isfinite

from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.wording import byte_size
from graphscope.explorer.content import Content
from graphscope.explorer.node_facts import short_name, source_rows
from graphscope.explorer.spans import Json, Row, Span, clipped, joined, link, section, styled
from graphscope.explorer.step_graphs import Located, StepGraphs, either
from graphscope.explorer.tables import finding_rows
from graphscope.model import Check, Failure, Graph, Remark
from graphscope.model.step import CRASHED

MOST_ROWS = 60
MOST_FRAMES = 15
OUTCOME_STYLES = {"same": "added", "differs": "error", "quantized": "note", "not checked": "note"}
KINDS = {
    "round": "partitioner round",
    "query": "call to a partitioner outside its round",
    "unattributed": "change that no hook saw",
}
_FRAME = re.compile(r'File "(?:.*[/\\])?(.*)", line (\d+), in (.*)(?:\n +(?!File ")(\S.*))?')


def step_panel(content: Content, graphs: StepGraphs, method: str | None = None) -> Json:
    step = graphs.step
    graph = [
        *section("Changes", _changes(graphs, method)),
        *section("Graph", _sizes(content, graphs, method)),
    ]
    if graphs.first is not None:
        where = f"steps {graphs.first} to {step.index}"
        return {"title": title(content, graphs), "subtitle": where, "sections": graph}
    own = [f for f in content.findings if f.step == step.index]
    if method:
        own = [f for f in own if content.method_of(f.step, f.nodes) in (None, method)]
    findings = finding_rows(content, own)
    refusals = [
        ("", [link(refusal.node, node=either(refusal.node)), f": {clipped(refusal.reason)}"])
        for refusal in step.refusals[:MOST_ROWS]
    ]
    if (more := len(step.refusals) - MOST_ROWS) > 0:
        refusals.append(("", [f"and {more} more; see Not delegated"]))
    versions = content.analysis.recording.versions
    sections = [
        *section("Error", _failure(step.error) if step.error else ()),
        *(
            part
            for remark in step.remarks
            for part in section(remark.topic.capitalize(), _remark(remark))
        ),
        *section("Value checks", (("", _check(check)) for check in _checks(graphs))),
        *section("Not recorded", (("", [gap]) for gap in step.gaps)),
        *graph,
        *section("Saved for backward", _saved(content, step.index)),
        *section("Findings", findings[:MOST_ROWS], folded=True),
        *section("Refused", refusals, folded=len(refusals) > 5),
        *section("Signature", _signature(graphs.after), folded=True),
        *section("Recorded with", ((name, [v]) for name, v in versions.items()), folded=True),
    ]
    kind = KINDS.get(step.kind, step.kind)
    subtitle = f"{kind} · step {step.index}" if content.has_history else ""
    return {"title": step.name, "subtitle": subtitle, "sections": sections}


def title(content: Content, graphs: StepGraphs) -> str:
    if graphs.first is None:
        return content.label(graphs.step)
    return f"{content.label(content.analysis.steps[graphs.first])} … {content.label(graphs.step)}"


def banners(graphs: StepGraphs) -> Iterator[tuple[str, list[Span]]]:
    """What must not be missed even while the inspector is shut or shows a node."""
    step = graphs.step
    if graphs.first is not None:
        return
    if step.error and step.error.type == CRASHED:
        yield "error", [styled("● Crashed: ", "error"), step.error.message]
    elif step.error:
        line = str(step.error.root).strip().partition("\n")[0][:300]
        yield "error", [styled("● Raised ", "error"), line]
    if step.after is None:
        what = "the graph that it was given" if step.before else "no graph"
        yield "plain", [f"This step left no graph behind; there is {what} to show."]
    for remark in step.remarks[:2]:
        where = f" at {line_of(remark.source)}" if remark.source else ""
        yield (
            "plain",
            [styled(f"{remark.topic.capitalize()}{where}: ", "note"), remark.reason[:300]],
        )
    checks = _checks(graphs)
    # Of many delegates' checks, the ones that failed; else the last, which is the whole method's.
    failed = [check for check in checks if check.outcome == "differs"]
    for check in checks if len(checks) <= 2 else failed[:2] or checks[-1:]:
        yield "error" if check.outcome == "differs" else "plain", _check(check)
    for gap in step.gaps:
        yield "warning", [styled("Not recorded: ", "warning"), gap]


def _remark(remark: Remark) -> Iterator[Row]:
    yield "", [remark.reason]
    yield from source_rows(remark.source)
    if remark.detail and remark.detail != remark.reason:
        yield "", [styled(remark.detail, "muted")]


def _saved(content: Content, index: int) -> Iterator[Row]:
    rows = [row for row in content.analysis.saved if row.step == index]
    for row in rows[:MOST_ROWS]:
        yield (
            byte_size(row.bytes),
            [link(row.name, node={"after": row.path}), styled(f" {row.kind}", "muted")],
        )
    if len(rows) > MOST_ROWS:
        yield "", [f"and {len(rows) - MOST_ROWS} more; see trace.saved_for_backward"]


def _checks(graphs: StepGraphs) -> list[Check]:
    checks = graphs.analysis.recording.checks
    return [check for check in checks if check.step == graphs.index and check.kind != "types"]


def _check(check: Check) -> list[Span]:
    what = "Values" if check.kind == "values" else "Runtime"
    spans = [f"{what}: ", styled(check.outcome, OUTCOME_STYLES[check.outcome])]
    if check.description:
        spans.append(f" · {clipped(check.description)}")
    if check.sqnr is not None and isfinite(check.sqnr) and "dB" not in check.description:
        spans.append(f" · SQNR {check.sqnr:.1f} dB")
    if check.nodes:
        spans += [" · ", *joined((link(p, node=either(p)) for p in check.nodes), most=3)]
    return spans


def _failure(failure: Failure) -> Iterator[Row]:
    yield "", [styled(str(failure), "error")]
    if failure.cause:
        yield "root cause", [styled(str(failure.root), "error")]
    if node := failure.node or failure.root.node:
        yield "at node", [link(node, node=either(node)), " (inferred)"]
    if traceback := failure.root.traceback or failure.traceback:
        frames = _FRAME.findall(traceback)[: -MOST_FRAMES - 1 : -1]
        lines = (f"{function}, {file}:{line}\n  {code}" for file, line, function, code in frames)
        yield "", [styled("Innermost call first:", "muted")]
        yield "", [styled("\n".join(lines) or traceback, "code")]


def _changes(graphs: StepGraphs, method: str | None) -> Iterator[Row]:
    if graphs.diff is None:
        return
    counts, prefix = graphs.counts(method), graphs.prefix_of(method)
    if not counts:
        yield "", ["Nothing but names differs." if _renames(graphs) else "None."]
    changed: dict[str | None, list[Located]] = defaultdict(list)
    for found in graphs.nodes() if counts else ():
        if found.prefix.startswith(prefix):
            changed[found.change].append(found)
    for change in ("added", "removed", "changed"):
        if nodes := changed[change]:
            yield f"{len(nodes)} {change}", joined(_by_operator(nodes), "\n", most=8)
    if counts.edges:
        yield "edges", [f"{counts.edges} added or removed"]


def _by_operator(nodes: list[Located]) -> Iterator[Span]:
    """A link to the first node of each kind: operators before constants, the commonest first."""
    kinds: dict[tuple[bool, str], list[Located]] = defaultdict(list)
    for found in nodes:
        node = found.node
        kinds[not node.operator, "constant" if node.constant else short_name(node)].append(found)
    for (_, name), alike in sorted(kinds.items(), key=lambda item: (item[0][0], -len(item[1]))):
        yield link(f"{len(alike)} × {name}" if len(alike) > 1 else name, node=alike[0].selection)


def _renames(graphs: StepGraphs) -> bool:
    return graphs.diff is not None and any(a != b for a, b in graphs.diff.matches.items())


def _sizes(content: Content, graphs: StepGraphs, method: str | None) -> Iterator[Row]:
    def size(graph: Graph) -> list[Span]:
        if method in graph.methods:
            graph = graph.subgraphs[method]
        total = sum(len(level.nodes) for _, level in graph.graphs())
        inner = total - len(graph.nodes) if graph.nodes else 0
        return [f"{total - inner:,} nodes" + (f"\n+{inner:,} in subgraphs" if inner else "")]

    if graphs.diff is None:
        yield "size", size(graphs.after)
    else:
        yield content.sides_of(graphs.step)[0], size(graphs.diff.before)
        yield content.sides_of(graphs.step)[1], size(graphs.diff.after)


def _signature(graph: Graph) -> Iterator[Row]:
    specs = (*graph.signature.inputs, *graph.signature.outputs) if graph.signature else ()
    # The weights are many, and have a table of their own.
    for spec in specs:
        if spec.kind not in ("parameter", "buffer", "constant_tensor"):
            name = link(spec.name, node={"after": spec.name}) if spec.name else "a literal"
            yield spec.kind.replace("_", " "), [name, f" → {spec.target}" if spec.target else ""]
