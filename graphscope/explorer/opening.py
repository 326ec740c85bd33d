"""What an explorer knows from the start: the tree of steps, the findings, where to open."""

from collections import defaultdict

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.wording import NO_STEPS, counted
from graphscope.drawing.svg.theme import stylesheet
from graphscope.explorer.content import Content
from graphscope.explorer.delegate_rows import alike, modules
from graphscope.explorer.overview_panel import overview_panel
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import StepGraphs, is_plain
from graphscope.explorer.tables import findings_table
from graphscope.model import SEVERITIES, Counts, Finding, Step
from graphscope.model.traits import UNLIFTS

EMPTY = f"This trace has {NO_STEPS}.".replace("`", "")


def opening(content: Content, start: int) -> Json:
    analysis = content.analysis
    findings: dict[int, list[Finding]] = defaultdict(list)
    for finding in content.findings:
        findings[finding.step].append(finding)
    return {
        "steps": [_entry(content, step, findings.get(step.index, [])) for step in analysis.steps],
        "alike": list(alike(analysis)) if content.has_history else [],
        "start": start,
        "overview": content.overview and overview_panel(content, content.overview),
        "onOverview": opens_on_overview(content),
        "empty": None if analysis.steps else EMPTY,
        "tree": content.tree,
        "history": content.has_history,
        "sides": content.sides,
        "methods": content.methods,
        "findings": findings_table(content) if content.has_history else None,
        "styles": {"light": stylesheet(False), "dark": stylesheet(True)},
    }


def _entry(content: Content, step: Step, findings: list[Finding]) -> Json:
    label = content.label(step)
    entry = {
        "label": label,
        "note": content.has_history and _note(step),
        "name": _name(step, label),
        "method": step.method or content.method_of(step.index),
        "methods": _by_method(content, step, findings),
        "seconds": round(step.seconds, 6) if content.has_history else None,
        **_result(step, content.analysis.counts(step.index), findings),
        "gap": bool(step.gaps),
        "plain": is_plain(step),
        "remarked": bool(step.remarks),
        "sides": step.index in content.one_sided and content.sides_of(step),
    }
    kept: Json = {key: value for key, value in entry.items() if value}
    return kept if step.parent is None else kept | {"parent": step.parent}


def _note(step: Step) -> str | None:
    if step.kind == "tagging" and step.after:
        graphs = (graph for _, graph in step.after.graphs() if not graph.lowered)
        made = {tag for g in graphs for tag, by in g.partitions.items() if by.round == step.round}
        return counted(len(made), "tag")
    if step.remarks:
        return ", ".join(dict.fromkeys(r.topic for r in step.remarks if r.topic != step.name))
    return modules(step) if step.kind == "preprocess" else None


def _name(step: Step, label: str) -> str | None:
    if step.delegate:
        return f"{step.name} · {step.tag} → {step.delegate}"
    return None if step.name in label else step.name


def _result(step: Step, counts: Counts, findings: list[Finding]) -> Json:
    mark = min((f.severity for f in findings), key=SEVERITIES.index, default=None)
    return {
        "counts": (counts.added, counts.removed, counts.changed, counts.edges) if counts else None,
        "mark": "error" if step.error else mark,
    }


def _by_method(content: Content, step: Step, findings: list[Finding]) -> Json:
    if not (step.after and len(step.after.methods) > 1):
        return {}
    return {
        method: _result(
            step,
            StepGraphs(content.analysis, step.index).counts(method),
            [f for f in findings if content.method_of(f.step, f.nodes) in (None, method)],
        )
        for method in step.after.methods
    }


def opens_on_overview(content: Content) -> bool:
    """Unless a step was asked for, or something went wrong."""
    if content.on_overview or content.start is not None or content.overview is None:
        return content.on_overview
    return not any(finding.severity == "error" for finding in content.findings)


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
    """Whether a step itself, and no step inside it, added or removed more than its weights."""
    counts = analysis.counts(step.index)
    if (
        is_plain(step)
        or not (counts.added or counts.removed)
        or UNLIFTS in analysis.traits(step.index)
    ):
        return False
    return not any(analysis.changed(child.index) for child in analysis.children(step.index))
