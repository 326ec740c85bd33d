"""`values-changed`: a step changed a graph's results, or the runtime disagrees with PyTorch.

The graphs are run during recording, under `verify`. Quantization's error, and what could not be
checked, are notes.
"""

from collections import defaultdict
from collections.abc import Iterator

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.programs import may_share
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, who
from graphscope.model import Check, Finding, Graph, Severity, Step

_MOST_NODES = 3


def values_changed(timeline: Timeline) -> Iterator[Finding]:
    checks = [c for c in timeline.recording.checks if c.kind != "types" and not c.secondary]
    wrong = [check for check in checks if (check.kind, check.outcome) == ("values", "differs")]
    for check in checks:
        culprit = who(timeline, timeline.steps[check.step])
        if (check.kind, check.outcome) == ("values", "differs"):
            message = f"{culprit} changed the results: {check.detail}.{_first(check)}"
            yield _finding("error", check, message)
        elif check.outcome == "differs":
            yield from _miscompiled(timeline, check, wrong)
        elif check.outcome == "quantized" and check.kind == "values":
            yield _finding("note", check, f"{culprit} quantized the graph: {check.detail}.")
        elif check.outcome == "quantized" and not check.nodes:
            yield _finding(
                "note", check, f"{_runtime(timeline, check)} ran quantized {check.detail}."
            )
    yield from _not_checked(timeline, checks)


def _finding(severity: Severity, check: Check, message: str) -> Finding:
    nodes = check.nodes if severity == "error" else ()
    return Finding("values-changed", severity, check.step, nodes, message)


def _first(check: Check) -> str:
    if not check.nodes:
        return ""
    reader = f", read by {check.nodes[1]}" if len(check.nodes) > 1 else ""
    return f" The first node that differs is {check.nodes[0]}{reader}."


def _miscompiled(timeline: Timeline, check: Check, wrong: list[Check]) -> Iterator[Finding]:
    """A delegate's fault is its backend's, unless a pass inside that already answers for it."""
    backend = _preprocess(timeline, check)
    runtime = _runtime(timeline, check)
    first = check.first and check.first.rpartition("/")[2]
    if check.refused:
        part, _, what = check.detail.partition(": ")
        seen = f"{runtime} refuses {part}{f', at {first}' if first else ''}. It said: {what}"
    else:
        seen = f"{runtime} disagrees with PyTorch on {check.detail}."
        seen += f" The first op that differs is {first}." if first else ""
    if backend is None:
        nodes = (check.first,) if check.first else check.nodes
        yield Finding("values-changed", "error", check.step, nodes, seen)
    elif not any(backend in timeline.around(c.step) for c in wrong):
        graph = backend.after
        nodes = graph.nodes[-1].inputs if graph and graph.nodes else ()
        final = ids_of(timeline.steps[check.step].after, (check.first or "",))
        nodes = _descendants(timeline, graph, final) or nodes
        message = f"{who(timeline, backend)} miscompiled its graph. {seen}"
        yield Finding("values-changed", "error", backend.index, nodes, message)


def _runtime(timeline: Timeline, check: Check) -> str:
    in_backend = timeline.steps[check.step].kind == "preprocess"
    return "The TOSA reference model" if in_backend else "ExecuTorch's runtime"


def _descendants(timeline: Timeline, graph: Graph | None, ids: tuple[int, ...]) -> tuple[str, ...]:
    """What a backend's passes made of the nodes that it was given."""
    names = names_by_id(graph) if graph else {}
    made = (name for id_, name in names.items() if origins((id_,), timeline.lineage, set(ids)))
    return tuple(made)[:_MOST_NODES]


def _preprocess(timeline: Timeline, check: Check) -> Step | None:
    """The step that compiled the delegate whose call a runtime check names."""
    if timeline.steps[check.step].kind == "preprocess":
        return timeline.steps[check.step]
    after = timeline.steps[check.step].after
    found = after.locate(check.nodes[0]) if after and check.nodes else None
    if found is None or not found[1].inputs:
        return None
    graph, call = found
    held = graph.by_name.get(call.inputs[0])
    delegate = held and graph.subgraph_of(held)
    if not delegate or not delegate.lowered or delegate.lowered.round_step is None:
        return None
    method = check.nodes[0].partition("/")[0] if after and after.methods else None
    for step in timeline.children(delegate.lowered.round_step):
        same_method = may_share(step.method, method)
        if step.kind == "preprocess" and step.tag == delegate.lowered.tag and same_method:
            return step
    return None


def _not_checked(timeline: Timeline, checks: list[Check]) -> Iterator[Finding]:
    """One note for each stage or run of loose passes, on its first check that was not made."""
    segment: dict[int, int] = {}
    start: Step | None = None
    for step in timeline.steps:
        if step.parent is None and not (start and start.kind == step.kind == "pass"):
            start = step
        segment[step.index] = start.index if start else 0
    groups: dict[tuple[str, int], list[Check]] = defaultdict(list)
    for check in checks:
        if check.outcome == "not checked":
            groups[check.kind, segment[check.step]].append(check)
    for (kind, _), (first, *rest) in groups.items():
        if kind == "runtime":
            what, unit = f"{_runtime(timeline, first)} was not checked for", "other part"
        else:
            culprit = who(timeline, timeline.steps[first.step])
            what, unit = f"{culprit} was not checked for changed values:", "later step"
        others = f" {counted(len(rest), unit)} could not be checked either." if rest else ""
        yield _finding("note", first, f"{what} {first.detail.rstrip('.')}.{others}")
