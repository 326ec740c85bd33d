"""What the inspector says about a node: first delegation, quantization and constants."""

from collections.abc import Iterator

from graphscope.analysis.diff.fields import ABSENT
from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.history.history import Place
from graphscope.analysis.quant import quant_op
from graphscope.analysis.reports.tables import round_name
from graphscope.analysis.wording import byte_size, layer_ratios
from graphscope.explorer import node_facts as facts
from graphscope.explorer.content import Content
from graphscope.explorer.quantization import quantization_rows
from graphscope.explorer.spans import (
    Json,
    Row,
    Span,
    clipped,
    joined,
    link,
    linked,
    section,
    styled,
)
from graphscope.explorer.step_graphs import Located, StepGraphs, is_plain, located_in
from graphscope.explorer.tables import finding_rows
from graphscope.model import Lowered, Node, Partition, printed, refs

MOST_OPERANDS = 24
ORDER = (
    *("Findings", "Measured", "What this step did", "Difference", "Delegation", "Quantization"),
    *("Partition", "Kernel"),
    *(
        "Constant",
        "Constants",
        "Value",
        "Source",
        "History",
        "Generated source",
        "Memory plan",
        "All meta",
    ),
)


def node_panel(content: Content, graphs: StepGraphs, found: Located) -> Json:
    sections = [
        *step_sections(content, graphs, found),
        *delegation_section(content, graphs.place_of(found)),
        *graph_sections(found),
        *history_section(content, graphs.place_of(found)),
        *facts.node_sections(found.node),
    ]
    return {
        "title": facts.short_name(found.node),
        "subtitle": found.path,
        "change": found.change,
        "sections": sorted(sections, key=lambda part: ORDER.index(part["title"])),
        "selection": found.selection,
    }


def step_sections(content: Content, graphs: StepGraphs, found: Located) -> list[Json]:
    """What the step on show did to the node, and what was found there."""
    path = found.selection.get("after", found.path)
    own = content.findings if graphs.first is None else ()
    findings = [f for f in own if f.step == graphs.index and path in f.nodes]
    alone = content.has_history and graphs.first is None
    return [
        *section("Findings", finding_rows(content, findings)),
        *section("Measured", _measured(content, graphs, path) if found.change != "removed" else ()),
        *section("What this step did" if alone else "Difference", _edits(found)),
    ]


def delegation_section(content: Content, place: Place) -> list[Json]:
    return section("Delegation", _delegation(content, place))


def graph_sections(found: Located) -> list[Json]:
    """What the node and its graph alone decide."""
    return [
        *section("Quantization", quantization_rows(found)),
        *section("Constant" if found.node.constant else "Constants", _constants(found)),
        *section("Value", _value(found)),
        *_group_sections(found),
    ]


def _group_sections(found: Located) -> list[Json]:
    """For a tag that is no delegation tag."""
    node, partitions = found.node, found.graph.partitions
    if node.tag is None or node.delegation_tag:
        return []
    if (kernel := partitions.get(node.tag, Partition()).kernel) is None:
        return section("Partition", [("tag", [node.tag])])
    rows: list[Row] = [
        ("name", [node.tag]),
        ("computes", joined((_neighbour(found, name) for name in kernel.nodes), most=8)),
    ]
    if others := [tag for tag in found.graph.kernels.get(node.name, ()) if tag != node.tag]:
        rows.append(("again in", joined(others, "\n", most=5)))
    if kernel.code is None:
        rows.append(("source", [styled("none: it is a library's", "muted")]))
    code: list[Row] = [("", [{"text": kernel.code, "style": "source"}])] if kernel.code else []
    return [*section("Kernel", rows), *section("Generated source", code)]


def history_section(content: Content, place: Place) -> list[Json]:
    return section("History", _history(content, place) if content.has_history else ())


def _measured(content: Content, graphs: StepGraphs, path: str) -> Iterator[Row]:
    if graphs.first is not None:
        return
    for topic, overlay in content.overlays_on(graphs).items():
        if topic != "delegation" and path in overlay.values:
            yield topic, [overlay.text(overlay.values[path]), styled(f" {overlay.what}", "muted")]
    if saved := content.saved.get((graphs.index, path)):
        yield "saved", [byte_size(saved.bytes), styled(" for backward", "muted")]
    if layer := content.layers.get((graphs.index, path)):
        yield "layer", [layer_ratios(layer)]
        if layer.cause:
            yield "cause", [layer.cause]


def _neighbour(found: Located, name: str) -> Span:
    return link(name, node={found.side: found.prefix + name})


def _edits(found: Located) -> Iterator[Row]:
    level, (source, name) = found.level, found.names
    if level is None or source is None or name is None:
        return
    for field in level.changed.get(name, ()):
        old = [] if field.before == ABSENT else [styled(field.before, "old"), " → "]
        gone = field.after == ABSENT
        yield field.name, old[:1] if gone else [*old, styled(field.after, "added")]
    if name in level.rewired:
        lost = [styled(operand, "old") for operand in level.rewired[name][0]]
        new = [styled(operand, "added") for operand in level.rewired[name][1]]
        yield "reads", [*joined(lost), " → " if lost and new else "", *joined(new)]
    if source != name:
        yield ("was named", [source]) if found.side == "after" else ("renamed to", [name])


def _delegation(content: Content, place: Place) -> Iterator[Row]:
    analysis, step = content.analysis, content.analysis.steps[place.step]
    found = located_in(getattr(step, place.side), place.side, place.path)
    assert found is not None
    node = found.node
    backend = None
    if node.tag and node.delegation_tag:
        partition = found.graph.partitions.get(node.tag, Partition())
        yield "tag", [node.tag + (f" (round {partition.round})" if partition.round else "")]
        backend = partition.backend
    for holder in (node, *_operands(found)[:1]):
        graph = found.graph.subgraph_of(holder)
        if graph and graph.lowered:
            yield "delegate", [delegate_key(step, found.prefix + holder.target)]
            yield from _lowered(content, graph.lowered)
            return
    if found.graph.lowered and found.prefix:
        yield "inside", [delegate_key(step, found.prefix)]
        yield from _lowered(content, found.graph.lowered)
        return
    for around in (step, *analysis.ancestors(step.index)):
        if around.kind == "preprocess" and around.delegate and content.has_history:
            key = delegate_key(around, around.delegate)
            yield "inside", [link(key, around.parent, {"after": around.delegate})]
            yield "backend", [around.name]
            return
    if backend:
        yield "backend", [backend]
    if content.has_history and node.op == "call_function" and not node.tag:
        yield from _refusals(content, place)


def _lowered(content: Content, lowered: Lowered) -> Iterator[Row]:
    yield "backend", [lowered.backend]
    if lowered.round_step is not None and content.has_history:
        made_in = content.analysis.steps[lowered.round_step]
        yield "made in", [link(round_name(made_in), made_in.index)]
    if lowered.tag:
        yield "from tag", [lowered.tag]
    weights = f", of which {byte_size(lowered.weights)} are weights" if lowered.weights else ""
    yield "size", [byte_size(lowered.total_size) + weights]
    if lowered.compile_specs:
        yield (
            "specs",
            [clipped("\n".join(f"{key}={value}" for key, value in lowered.compile_specs))],
        )
    if lowered.info is not None:
        yield "info", [clipped(printed(lowered.info))]


def _refusals(content: Content, place: Place) -> Iterator[Row]:
    """Each round's reason, if the node is outside every delegate in the end."""
    analysis = content.analysis
    for last, rows in content.left_out.items():
        there = analysis.follow(place.step, place.path, last, place.side)
        if there and there.side == "after" and (row := rows.get(there.path)):
            yield "", [link("Not delegated", last, {"after": row.path})]
            rounds = [f"round {analysis.steps[at].round}" for at in row.rounds] or ["reason"]
            for label, reason in zip(rounds, row.reasons, strict=True):
                yield label, [clipped(reason)]
            return
    step = analysis.steps[place.step]
    for refusal in step.refusals or step.verdicts:
        if refusal.node == place.path:
            yield "refused", [clipped(refusal.reason)]


def _operands(found: Located, node: Node | None = None) -> list[Node]:
    names = (node or found.node).inputs
    return [found.graph.by_name[name] for name in names if name in found.graph.by_name]


def _constants(found: Located) -> Iterator[Row]:
    if constant := found.node.constant:
        yield from facts.constant_rows(constant)
        names = found.graph.sharing.get(constant.storage, ())
        if sharers := [_neighbour(found, name) for name in names if name != found.node.name]:
            yield "same storage", joined(sharers)
        return
    for parameter, value in found.node.arguments().items():
        for ref in list(refs(value))[:MOST_OPERANDS]:
            operand = found.graph.by_name.get(ref)
            # A weight stays a constant through its quantize and dequantize.
            for _ in range(2):
                if operand and quant_op(operand):
                    operand = next(iter(_operands(found, operand)), None)
            if operand and (constant := operand.constant):
                name = link(constant.name, node={found.side: found.prefix + operand.name})
                yield parameter, [name, f"\n{constant.kind} {constant.type or ''}".rstrip()]


def _value(found: Located) -> Iterator[Row]:
    node = found.node
    if node.operator:
        yield "target", [node.target, styled(f" {node.operator.dialect}", "muted")]
    elif node.op == "get_attr":
        yield "target", [node.target]
    if node.op != "output":
        yield facts.type_row(node)
    for parameter, value in node.arguments().items():
        links = {str(ref): _neighbour(found, ref) for ref in refs(value)}
        yield (
            "results" if node.op == "output" else parameter,
            linked(clipped(printed(value)), links),
        )
    if node.op != "output":
        users = [_neighbour(found, user) for user in found.graph.users[node.name]]
        yield "users", joined(users, "\n") or [styled("none", "muted")]


def _history(content: Content, place: Place) -> Iterator[Row]:
    """Links to no step that changed nothing, since the tree hides those."""
    analysis = content.analysis
    history = analysis.history(*place)
    events = [event for event in history.events if analysis.changed(event.step)]
    told = {(event.step, event.path) for event in events if event.kind == "created"}
    if origins := [origin for origin in history.origins if origin[:2] not in told]:
        first = analysis.steps[origins[0].step]
        listed = analysis.changed(first.index) or is_plain(first)
        names = (link(path, at, {side: path}) if listed else path for at, path, side in origins)
        yield "origin", [*joined(names, most=6), f" in {content.label(first)}"]
    for event in events:
        name = content.label(analysis.steps[event.step])
        detail = styled(f" {event.detail}", "muted")
        yield event.kind, [link(name, event.step, {event.side: event.path}), detail]
