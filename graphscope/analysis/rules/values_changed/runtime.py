"""The findings on a finished program, or a delegate, that the runtime gets wrong."""

from collections.abc import Iterator, Sequence

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.programs import may_share
from graphscope.analysis.rules.values_changed.words import error, note, runtime_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Check, Finding, Graph, Lowered, Step

_MOST_NODES = 3


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    wrong = [check for check in checks if check.kind == "values" and check.outcome == "differs"]
    for check in checks:
        if check.kind != "runtime" or check.cause is not None:
            continue
        if check.outcome == "differs":
            yield from _miscompiled(timeline, check, wrong)
        elif check.outcome == "quantized" and not check.nodes:
            yield note(check, f"{runtime_of(timeline, check)} ran quantized {check.description}.")


def _miscompiled(timeline: Timeline, check: Check, wrong: list[Check]) -> Iterator[Finding]:
    """A delegate's fault is its backend's, unless a pass inside that already answers for it."""
    seen = _what_the_runtime_did(timeline, check)
    backend = _preprocess(timeline, check)
    if backend is None:
        yield error(check.step, (check.first,) if check.first else check.nodes, seen)
    elif not any(backend in timeline.around(inner.step) for inner in wrong):
        message = f"{who(timeline, backend)} miscompiled its graph. {seen}"
        yield error(backend.index, _nodes_in_backend(timeline, backend, check), message)


def _what_the_runtime_did(timeline: Timeline, check: Check) -> str:
    runtime = runtime_of(timeline, check)
    first_op = check.first.rpartition("/")[2] if check.first else None
    if check.inputs not in ("", "the example"):
        runtime = f"{runtime}, given {check.inputs},"
    if not check.refused:
        seen = f"{runtime} disagrees with PyTorch on {check.description}."
        return f"{seen} The first op that differs is {first_op}." if first_op else seen
    seen = f"{runtime} refuses {check.part}"
    if first_op:
        seen += f", at {first_op}"
    if check.detail:
        seen += f": {check.detail}"
    return f"{seen}. It said: {check.said}" if check.said else f"{seen}."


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
