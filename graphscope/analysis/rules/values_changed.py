"""`values-changed`: a step changed or broke a graph's results, or the runtime disagrees.

The graphs are run during recording, under `verify`. Quantization's error, and what could not be
checked, are notes.
"""

from collections import defaultdict
from collections.abc import Iterator

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.programs import may_share
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, who
from graphscope.model import Check, Finding, Graph, Lowered, Step

_MOST_NODES = 3


def values_changed(timeline: Timeline) -> Iterator[Finding]:
    checks = [check for check in timeline.recording.checks if not check.secondary]
    in_pytorch = [check for check in checks if check.kind == "values"]
    in_runtime = [check for check in checks if check.kind == "runtime"]
    wrong = [check for check in in_pytorch if check.outcome == "differs"]
    for check in in_pytorch:
        if check.outcome == "differs":
            yield _error(check.step, check.nodes, _what_changed(timeline, check))
        elif check.outcome == "quantized":
            culprit = who(timeline, timeline.steps[check.step])
            yield _note(check, f"{culprit} quantized the graph: {check.description}.")
    for check in in_runtime:
        if check.outcome == "differs":
            yield from _miscompiled(timeline, check, wrong)
        elif check.outcome == "quantized" and not check.nodes:
            yield _note(check, f"{_runtime(timeline, check)} ran quantized {check.description}.")
    yield from _not_checked(timeline, in_pytorch, "later step")
    yield from _not_checked(timeline, in_runtime, "other part")


def _error(step: int, nodes: tuple[str, ...], message: str) -> Finding:
    return Finding(VALUES_CHANGED.name, "error", step, nodes, message)


def _note(check: Check, message: str) -> Finding:
    return Finding(VALUES_CHANGED.name, "note", check.step, (), message)


def _what_changed(timeline: Timeline, check: Check) -> str:
    culprit = who(timeline, timeline.steps[check.step])
    if check.refused:
        return f"{culprit} left a graph that gives no result: {check.description}."
    message = f"{culprit} changed the results: {check.description}."
    if not check.nodes:
        return message
    first, *readers = check.nodes
    read_by = f", read by {readers[0]}" if readers else ""
    return f"{message} The first node that differs is {first}{read_by}."


def _miscompiled(timeline: Timeline, check: Check, wrong: list[Check]) -> Iterator[Finding]:
    """A delegate's fault is its backend's, unless a pass inside that already answers for it."""
    seen = _what_the_runtime_did(timeline, check)
    backend = _preprocess(timeline, check)
    if backend is None:
        yield _error(check.step, (check.first,) if check.first else check.nodes, seen)
    elif not any(backend in timeline.around(inner.step) for inner in wrong):
        message = f"{who(timeline, backend)} miscompiled its graph. {seen}"
        yield _error(backend.index, _nodes_in_backend(timeline, backend, check), message)


def _what_the_runtime_did(timeline: Timeline, check: Check) -> str:
    runtime = _runtime(timeline, check)
    first_op = check.first.rpartition("/")[2] if check.first else None
    if not check.refused:
        seen = f"{runtime} disagrees with PyTorch on {check.description}."
        return f"{seen} The first op that differs is {first_op}." if first_op else seen
    seen = f"{runtime} refuses {check.part}"
    if first_op:
        seen += f", at {first_op}"
    if check.detail:
        seen += f": {check.detail}"
    return f"{seen}. It said: {check.said}" if check.said else f"{seen}."


def _runtime(timeline: Timeline, check: Check) -> str:
    in_backend = timeline.steps[check.step].kind == "preprocess"
    return "The TOSA reference model" if in_backend else "ExecuTorch's runtime"


def _nodes_in_backend(timeline: Timeline, backend: Step, check: Check) -> tuple[str, ...]:
    """What the backend's passes made of the first op that differs; else the delegate's results."""
    graph = backend.after
    if graph is None or not graph.nodes:
        return ()
    made = []
    if check.first is not None:
        first_ids = set(ids_of(timeline.steps[check.step].after, (check.first,)))
        for id_, name in names_by_id(graph).items():
            if origins((id_,), timeline.lineage, first_ids):
                made.append(name)
    return tuple(made[:_MOST_NODES]) or graph.nodes[-1].inputs


def _preprocess(timeline: Timeline, check: Check) -> Step | None:
    """The step that compiled the delegate whose call a runtime check names."""
    step = timeline.steps[check.step]
    if step.kind == "preprocess":
        return step
    if step.after is None or not check.nodes:
        return None
    lowered = _delegate_called(step.after, check.nodes[0])
    if lowered is None or lowered.round_step is None:
        return None
    method = check.nodes[0].partition("/")[0] if step.after.methods else None
    for part in timeline.children(lowered.round_step):
        if part.kind == "preprocess" and part.tag == lowered.tag and may_share(part.method, method):
            return part
    return None


def _delegate_called(graph: Graph, path: str) -> Lowered | None:
    located = graph.locate(path)
    if located is None:
        return None
    level, call = located
    holder = level.by_name.get(call.inputs[0]) if call.inputs else None
    delegate = None if holder is None else level.subgraph_of(holder)
    return None if delegate is None else delegate.lowered


def _not_checked(timeline: Timeline, checks: list[Check], others_are: str) -> Iterator[Finding]:
    """One note for each outermost stage, or run of passes outside any, on its first such check."""
    first_steps = _first_steps_of_stages(timeline)
    groups: dict[int, list[Check]] = defaultdict(list)
    for check in checks:
        if check.outcome == "not checked":
            groups[first_steps[check.step]].append(check)
    for first, *others in groups.values():
        if first.kind == "runtime":
            what = f"{_runtime(timeline, first)} was not checked for"
        else:
            culprit = who(timeline, timeline.steps[first.step])
            what = f"{culprit} was not checked for changed values:"
        message = f"{what} {first.description.rstrip('.')}."
        if others:
            message += f" {counted(len(others), others_are)} could not be checked either."
        yield _note(first, message)


def _first_steps_of_stages(timeline: Timeline) -> list[int]:
    """For each step, where its outermost stage or its run of passes begins."""
    first_steps = []
    first = timeline.steps[0]
    for step in timeline.steps:
        goes_on = step.parent is not None or first.kind == step.kind == "pass"
        if not goes_on:
            first = step
        first_steps.append(first.index)
    return first_steps


VALUES_CHANGED = Rule(
    name="values-changed",
    test=values_changed,
    needs=("verify",),
    manual="findings.md#values-changed",
    advice="Look in the step's diff for an edit at or above the first node that differs.",
)
