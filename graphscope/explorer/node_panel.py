"""What the inspector says about a node: first delegation, quantization and constants."""

from collections.abc import Iterable, Iterator

from graphscope.analysis.diff.fields import ABSENT
from graphscope.analysis.facts.delegation import LeftOut, delegate_key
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
from graphscope.model import Finding, Graph, Lowered, Node, Partition, Step, printed, refs

MOST_OPERANDS = 24
ORDER = (
    "Findings",
    "Measured",
    "What this step did",
    "Difference",
    "Delegation",
    "Quantization",
    "Partition",
    "Kernel",
    "Constant",
    "Constants",
    "Value",
    "Source",
    "History",
    "Generated source",
    "Memory plan",
    "All meta",
)
"""Of the sections."""
RENAMING = {"before": "renamed to", "after": "was named"}
"""For a node on each side, the label of the row with its name on the other."""


def node_panel(content: Content, graphs: StepGraphs, found: Located) -> Json:
    place = graphs.place_of(found)
    findings = []
    if graphs.first is None:
        path = found.selection.get("after", found.path)
        findings = [
            finding for finding in content.findings_of(graphs.index) if path in finding.nodes
        ]
    sections = [
        *step_sections(content, graphs, found, findings, _renaming(found)),
        *delegation_section(content, place),
        *graph_sections(found),
        *history_section(content, place),
        *facts.node_sections(found.node),
    ]
    return {
        "title": facts.short_name(found.node),
        "subtitle": found.path,
        "change": found.change,
        "sections": sorted(sections, key=lambda part: ORDER.index(part["title"])),
        "selection": found.selection,
    }


def step_sections(
    content: Content,
    graphs: StepGraphs,
    found: Located,
    findings: Iterable[Finding],
    more_edits: Iterable[Row] = (),
) -> list[Json]:
    """What the step on show did to the node, and what was found and measured there."""
    sections = section("Findings", finding_rows(content, findings))
    if "after" in found.selection:
        sections += section("Measured", _measured(content, graphs, found.selection["after"]))
    return sections + section(edits_title(content, graphs), [*_edits(found), *more_edits])


def edits_title(content: Content, graphs: StepGraphs) -> str:
    return "What this step did" if content.has_history and graphs.first is None else "Difference"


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
    """For a tag that stands for a partition of a split graph or for a kernel, not a delegate."""
    node = found.node
    if node.tag is None or node.delegation_tag:
        return []
    kernel = found.graph.partitions.get(node.tag, Partition()).kernel
    if kernel is None:
        return section("Partition", [("tag", [node.tag])])
    computed = [_neighbour(found, name) for name in kernel.nodes]
    rows: list[Row] = [("name", [node.tag]), ("computes", joined(computed, most=8))]
    other_kernels = [tag for tag in found.graph.kernels.get(node.name, ()) if tag != node.tag]
    if other_kernels:
        rows.append(("again in", joined(other_kernels, "\n", most=5)))
    if kernel.code is None:
        rows.append(("source", [styled("none: it is a library's", "muted")]))
    sections = section("Kernel", rows)
    if kernel.code:
        sections += section("Generated source", [("", [{"text": kernel.code, "style": "source"}])])
    return sections


def history_section(content: Content, place: Place) -> list[Json]:
    return section("History", _history(content, place)) if content.has_history else []


def _measured(content: Content, graphs: StepGraphs, path: str) -> Iterator[Row]:
    if graphs.first is not None:
        return
    layer = content.layers.get((graphs.index, path))
    if layer:
        yield "accuracy", [layer_ratios(layer)]
        if layer.cause:
            yield "cause", [layer.cause]
    said_elsewhere = ("delegation", "accuracy") if layer else ("delegation",)
    for topic, overlay in content.overlays_on(graphs).items():
        if topic not in said_elsewhere and path in overlay.values:
            note = overlay.notes.get(path, overlay.note)
            yield topic, [overlay.text(overlay.values[path]), styled(f" {note}", "muted")]
    if saved := content.saved.get((graphs.index, path)):
        yield "saved", [byte_size(saved.bytes), styled(" for backward", "muted")]


def _neighbour(found: Located, name: str) -> Span:
    return link(name, node={found.side: found.prefix + name})


def _edits(found: Located) -> Iterator[Row]:
    name = found.new_name
    if found.level is None or name is None:
        return
    for field in found.level.changed.get(name, ()):
        old = [] if field.before == ABSENT else [styled(field.before, "old")]
        new = [] if field.after == ABSENT else [styled(field.after, "added")]
        yield field.name, joined(old + new, " → ")
    if name in found.level.rewired:
        lost, gained = found.level.rewired[name]
        old = joined(styled(operand, "old") for operand in lost)
        new = joined(styled(operand, "added") for operand in gained)
        yield "reads", [*old, " → " if old and new else "", *new]


def _renaming(found: Located) -> Iterator[Row]:
    other_name = found.old_name if found.side == "after" else found.new_name
    if other_name is not None and other_name != found.node.name:
        yield RENAMING[found.side], [other_name]


def _delegation(content: Content, place: Place) -> Iterator[Row]:
    step = content.analysis.steps[place.step]
    found = located_in(getattr(step, place.side), place.side, place.path)
    assert found is not None
    node = found.node
    partition = Partition()
    if node.tag and node.delegation_tag:
        partition = found.graph.partitions.get(node.tag, partition)
        yield "tag", [f"{node.tag} (round {partition.round})" if partition.round else node.tag]
    about_delegate = list(_delegate(content, step, found))
    if about_delegate:
        yield from about_delegate
    elif partition.backend:
        yield "backend", [partition.backend]
    elif content.has_history and node.op == "call_function" and not node.tag:
        yield from _refusals(content, place)


def _delegate(content: Content, step: Step, found: Located) -> Iterator[Row]:
    """The delegate that a node names, calls or is inside; nothing if there is none."""
    for holder in (found.node, *_operands(found.graph, found.node)[:1]):
        graph = found.graph.subgraph_of(holder)
        if graph and graph.lowered:
            yield from _key_rows(content, "delegate", graph, step, found.prefix + holder.target)
            yield from _lowered(content, graph.lowered)
            return
    if found.graph.lowered and found.prefix:
        yield from _key_rows(content, "inside", found.graph, step, found.prefix)
        yield from _lowered(content, found.graph.lowered)
        return
    for outer in content.analysis.around(step.index):
        if outer.kind == "preprocess" and outer.delegate and content.has_history:
            made = _made_by(content, outer)
            yield from _key_rows(content, "inside", made, outer, outer.delegate)
            yield "backend", [outer.name]
            return


def _made_by(content: Content, preprocess: Step) -> Graph | None:
    """The graph of the delegate that a backend made, as its round left it."""
    after = None if preprocess.parent is None else content.analysis.steps[preprocess.parent].after
    found = after.locate(f"{preprocess.delegate}") if after else None
    if found is None:
        return None
    graph, holder = found
    return graph.subgraph_of(holder)


def _key_rows(
    content: Content, label: str, graph: Graph | None, step: Step, prefix: str
) -> Iterator[Row]:
    """A delegate goes by its key in the Delegates table, since `to_executorch` renumbers them."""
    key_here = delegate_key(step, prefix)
    placed = content.placed(graph) if graph else None
    if placed is None or placed.path is None:
        yield label, [key_here]
        return
    yield label, [link(placed.key, placed.owner.result.step.index, {"after": placed.path})]
    if placed.key != key_here:
        yield "named here", [key_here]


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
        specs = "\n".join(f"{key}={value}" for key, value in lowered.compile_specs)
        yield "specs", [clipped(specs)]
    if lowered.info is not None:
        yield "info", [clipped(printed(lowered.info))]


def _refusals(content: Content, place: Place) -> Iterator[Row]:
    """Each round's reason, if the node is outside every delegate in the end."""
    steps = content.analysis.steps
    left_out = _left_out(content, place)
    if left_out is not None:
        yield "", [link("Not delegated", left_out.step, {"after": left_out.path})]
        labels = [f"round {steps[index].round}" for index in left_out.rounds]
        for label, reason in zip(labels or ["reason"], left_out.reasons, strict=True):
            yield label, [clipped(reason)]
        return
    step = steps[place.step]
    for refusal in step.refusals or step.verdicts:
        if refusal.node == place.path:
            yield "refused", [clipped(refusal.reason)]


def _left_out(content: Content, place: Place) -> LeftOut | None:
    """Follows a node to the last rounds that left it out, or left out what stands in for it."""
    analysis = content.analysis
    if not content.left_out:
        return None
    for id_ in analysis.history(*place).line:
        for last_round in content.left_out_after.get(id_, ()):
            there = analysis.follow(place.step, place.path, last_round, place.side)
            if there and there.side == "after" and there.path in content.left_out[last_round]:
                return content.left_out[last_round][there.path]
    return None


def _operands(graph: Graph, node: Node) -> list[Node]:
    return [graph.by_name[name] for name in node.inputs if name in graph.by_name]


def _constants(found: Located) -> Iterator[Row]:
    node = found.node
    if node.constant:
        yield from facts.constant_rows(node.constant)
        sharing = found.graph.sharing.get(node.constant.storage, ())
        others = [_neighbour(found, name) for name in sharing if name != node.name]
        if others:
            yield "same storage", joined(others)
        return
    for parameter, value in node.arguments().items():
        for ref in list(refs(value))[:MOST_OPERANDS]:
            operand = _before_quantization(found.graph, ref)
            if operand and operand.constant:
                constant = operand.constant
                name = link(constant.name, node={found.side: found.prefix + operand.name})
                yield parameter, [name, f"\n{constant.kind} {constant.type or ''}".rstrip()]


def _before_quantization(graph: Graph, name: str) -> Node | None:
    """A weight stays a constant through its quantize and dequantize."""
    node = graph.by_name.get(name)
    for _ in range(2):
        if node and quant_op(node):
            node = next(iter(_operands(graph, node)), None)
    return node


def _value(found: Located) -> Iterator[Row]:
    node = found.node
    is_output = node.op == "output"
    if node.operator:
        yield "target", [node.target, styled(f" {node.operator.dialect}", "muted")]
    elif node.op == "get_attr":
        yield "target", [node.target]
    if not is_output:
        yield facts.type_row(node)
    for parameter, value in node.arguments().items():
        label = "results" if is_output else parameter
        links = {str(ref): _neighbour(found, ref) for ref in refs(value)}
        yield label, linked(clipped(printed(value)), links)
    if not is_output:
        users = [_neighbour(found, user) for user in found.graph.users[node.name]]
        yield "users", joined(users, "\n") if users else [styled("none", "muted")]


def _history(content: Content, place: Place) -> Iterator[Row]:
    """It links to no step that changed nothing, since the tree hides those."""
    analysis = content.analysis
    history = analysis.history(*place)
    events = [event for event in history.events if analysis.changed(event.step)]
    created = {(event.step, event.path) for event in events if event.kind == "created"}
    origins = [origin for origin in history.origins if (origin.step, origin.path) not in created]
    if origins:
        step = analysis.steps[origins[0].step]
        names: list[Span] = [origin.path for origin in origins]
        if analysis.changed(step.index) or is_plain(step):
            names = [link(path, index, {side: path}) for index, path, side in origins]
        yield "origin", [*joined(names, most=6), f" in {content.label(step)}"]
    for event in events:
        name = content.label(analysis.steps[event.step])
        detail = styled(f" {event.detail}", "muted")
        yield event.kind, [link(name, event.step, {event.side: event.path}), detail]
