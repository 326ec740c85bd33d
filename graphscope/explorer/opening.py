"""What an explorer knows from the start: the tree of steps, the findings, where to open."""

from graphscope.analysis.analysis import Analysis
from graphscope.drawing.svg.theme import stylesheet
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import is_plain
from graphscope.explorer.tables import GRAVITY, findings_table
from graphscope.model import Step

NO_STEPS = (
    "This trace has no steps. gs.record() records torch.export, quantization, torch.fx and "
    "ExecuTorch passes, partitioners and backends that run inside its with block."
)


def opening(content: Content, start: int) -> Json:
    analysis = content.analysis
    marks = {
        finding.step: finding.severity
        for finding in sorted(content.findings, key=lambda f: GRAVITY[f.severity], reverse=True)
    }
    graphs = (step.after for step in analysis.children(None) if step.after)
    methods = [step.method for step in analysis.steps if step.method]
    methods += [method for graph in graphs for method in graph.methods]
    return {
        "steps": [_entry(content, step, marks.get(step.index)) for step in analysis.steps],
        "start": start,
        "empty": None if analysis.steps else NO_STEPS,
        "tree": content.tree,
        "history": content.has_history,
        "sides": content.sides,
        "methods": list(dict.fromkeys(methods)),
        "findings": findings_table(content) if content.has_history else None,
        "styles": {"light": stylesheet(False), "dark": stylesheet(True)},
    }


def _entry(content: Content, step: Step, mark: str | None) -> Json:
    counts = content.analysis.counts(step.index)
    entry = {
        "label": content.label(step),
        "method": step.method,
        "seconds": round(step.seconds, 6) if content.has_history else None,
        "counts": counts and (counts.added, counts.removed, counts.changed, counts.edges),
        "mark": "error" if step.error else mark,
        "gap": bool(step.gaps),
        "plain": is_plain(step),
        "sides": step.index in content.one_sided and content.sides_of(step),
    }
    kept: Json = {key: value for key, value in entry.items() if value}
    return kept if step.parent is None else kept | {"parent": step.parent}


def first_step(content: Content) -> int:
    """The step asked for, else what went wrong, else what was partitioned, else a rewrite."""
    if content.start is not None:
        return content.start
    analysis = content.analysis
    changing = [step for step in analysis.steps if analysis.changed(step.index)]
    candidates = (
        (finding.step for finding in content.findings if finding.severity == "error"),
        (step.index for step, side in analysis.boundaries if side == "after" and step.error),
        (finding.step for finding in content.findings if finding.severity == "warning"),
        (step.index for step in changing if step.kind == "tagging"),
        (step.index for step in changing if _rewrites(analysis, step)),
        (step.index for step in changing),
    )
    return next((index for indices in candidates for index in indices), 0)


def _rewrites(analysis: Analysis, step: Step) -> bool:
    """Whether a step itself, and no step inside it, added or removed nodes.

    `ExportedProgram.module` does, but only to put the weights back.
    """
    counts = analysis.counts(step.index)
    if is_plain(step) or step.name == "module" or not (counts.added or counts.removed):
        return False
    return not any(analysis.changed(child.index) for child in analysis.children(step.index))
