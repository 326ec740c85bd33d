"""What the inspector says about a node: first delegation, quantization and constants."""

from collections.abc import Iterator

from graphscope.analysis.diff.fields import ABSENT
from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.quant import quant_args, quant_op
from graphscope.analysis.reports.tables import byte_size, round_name
from graphscope.explorer import node_facts as facts
from graphscope.explorer.content import Content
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
from graphscope.explorer.step_graphs import Located, StepGraphs
from graphscope.explorer.tables import finding_rows
from graphscope.model import Lowered, Node, Partition, printed, refs

MOST_OPERANDS = 24


def node_panel(content: Content, graphs: StepGraphs, found: Located) -> Json:
    node = found.node
    path = found.selection.get("after", found.path)
    findings = [f for f in content.findings if f.step == graphs.index and path in f.nodes]
    sections = [
        *section("Findings", finding_rows(content, findings)),
        *section("What this step did" if content.has_history else "Difference", _edits(found)),
        *section("Delegation", _delegation(content, graphs, found)),
        *section("Quantization", _quantization(found)),
        *section("Constant" if node.constant else "Constants", _constants(found)),
        *section("Value", _value(found)),
        *facts.source_section(node),
        *section("History", _history(content, graphs, found) if content.has_history else ()),
        *facts.meta_sections(node),
    ]
    return {
        "title": facts.short_name(node),
        "subtitle": found.path,
        "change": found.change,
        "sections": sections,
        "selection": found.selection,
    }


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
    lost = [styled(edge.source, "old") for edge in level.removed_edges if edge.user == source]
    new = [styled(edge.source, "added") for edge in level.added_edges if edge.user == name]
    if lost or new:
        yield "reads", [*joined(lost), " → " if lost and new else "", *joined(new)]
    if source != name:
        yield ("was named", [source]) if found.side == "after" else ("renamed to", [name])


def _delegation(content: Content, graphs: StepGraphs, found: Located) -> Iterator[Row]:
    node, step, analysis = found.node, graphs.step, graphs.analysis
    backend = None
    if node.tag:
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
        yield from _refusals(graphs, found)


def _lowered(content: Content, lowered: Lowered) -> Iterator[Row]:
    yield "backend", [lowered.backend]
    if lowered.round_step is not None and content.has_history:
        made_in = content.analysis.steps[lowered.round_step]
        yield "made in", [link(round_name(made_in), made_in.index)]
    if lowered.tag:
        yield "from tag", [lowered.tag]
    yield "size", [byte_size(lowered.size)]
    if lowered.compile_specs:
        yield (
            "specs",
            [clipped("\n".join(f"{key}={value}" for key, value in lowered.compile_specs))],
        )
    if lowered.info is not None:
        yield "info", [clipped(printed(lowered.info))]


def _refusals(graphs: StepGraphs, found: Located) -> Iterator[Row]:
    """Each round's reason, if the node is outside every delegate in the end."""
    analysis = graphs.analysis
    index, side = graphs.moment(found.side)
    for last in dict.fromkeys(row.step for row in analysis.not_delegated):
        place = analysis.follow(index, found.path, last, side)
        for row in analysis.not_delegated if place and place.side == "after" else ():
            if place and (row.step, row.path) == (last, place.path):
                yield "", [link("Not delegated", last, {"after": row.path})]
                for made_in, reason in zip(row.rounds, row.reasons, strict=True):
                    yield f"round {analysis.steps[made_in].round}", [clipped(reason)]
                return
    for refusal in graphs.step.refusals:
        if refusal.node == found.path:
            yield "refused", [clipped(refusal.reason)]


def _operands(found: Located, node: Node | None = None) -> list[Node]:
    names = (node or found.node).inputs
    return [found.graph.by_name[name] for name in names if name in found.graph.by_name]


def _quantization(found: Located) -> Iterator[Row]:
    """Its own args, then those of the dequantize nodes before it and the quantize nodes after."""
    node, by_name = found.node, found.graph.by_name
    for args in quant_args(node):
        yield args.role, [facts.quant_text(args)]
    if quant_op(node) or node.op == "output":
        return
    around = [
        (parameter, by_name.get(ref), "dequantize")
        for parameter, value in node.arguments().items()
        for ref in refs(value)
    ]
    around += [("output", by_name[user], "quantize") for user in found.graph.users[node.name]]
    for role, other, kind in around[: 2 * MOST_OPERANDS]:
        reads_it = other and (kind == "dequantize" or other.operands[:1] == (node.name,))
        if other and reads_it and quant_op(other) == kind:
            for args in quant_args(other)[:1]:
                yield role, [facts.quant_text(args)]


def _constants(found: Located) -> Iterator[Row]:
    if constant := found.node.constant:
        yield from facts.constant_rows(constant)
        sharers = [
            _neighbour(found, other.name)
            for other in (found.graph.nodes if constant.storage is not None else ())
            if other.constant
            and other.constant.storage == constant.storage
            and other is not found.node
        ]
        if sharers:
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


def _history(content: Content, graphs: StepGraphs, found: Located) -> Iterator[Row]:
    index, side = graphs.moment(found.side)
    history, steps = content.analysis.history(index, found.path, side), content.analysis.steps
    told = {(event.step, event.path) for event in history.events if event.kind == "created"}
    origins = [place for place in history.origins if (place.step, place.path) not in told]
    if origins:
        links = [link(place.path, place.step, {place.side: place.path}) for place in origins]
        yield "origin", [*joined(links, most=6), f" in {steps[origins[0].step].name}"]
    for event in history.events:
        step = steps[event.step]
        tagging = step.kind == "tagging" and step.parent is not None
        name = content.label(steps[step.parent or 0] if tagging else step)
        detail = styled(f" {event.detail}", "muted")
        yield event.kind, [link(name, event.step, {event.side: event.path}), detail]
