"""What an explorer knows from the start: the tree of steps, the findings, where to open."""

from collections.abc import Iterable
from itertools import chain

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.blockers import nodes_of
from graphscope.analysis.wording import EMPTY_TRACE, counted
from graphscope.drawing.svg.theme import stylesheet
from graphscope.explorer.content import Content
from graphscope.explorer.delegate_rows import alike, modules
from graphscope.explorer.overview_panel import overview_panel
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import StepGraphs, is_plain
from graphscope.explorer.step_panel import findings_by_method
from graphscope.explorer.tables import findings_table
from graphscope.model import SEVERITIES, Counts, Finding, Graph, Severity, Step
from graphscope.model.traits import UNLIFTS


def opening(content: Content, start: int) -> Json:
    analysis = content.analysis
    overview = content.overview
    return {
        "steps": [_entry(content, step) for step in analysis.steps],
        "alike": list(alike(analysis)) if content.has_history else [],
        "start": start,
        "node": first_node(content, start),
        "overview": None if overview is None else overview_panel(content, overview),
        "onOverview": opens_on_overview(content),
        "empty": None if analysis.steps else EMPTY_TRACE,
        "tree": content.tree,
        "history": content.has_history,
        "sides": content.sides,
        "methods": content.methods,
        "findings": findings_table(content) if content.has_history else None,
        "styles": {"light": stylesheet(dark=False), "dark": stylesheet(dark=True)},
    }


def _entry(content: Content, step: Step) -> Json:
    """A row of the tree. A trace has thousands, so what is empty or false is left out."""
    label = content.label(step)
    counts = content.analysis.counts(step.index)
    fields = {
        "label": label,
        "note": _note(step) if content.has_history else None,
        "name": _name(step, label),
        "method": step.method or content.method_of(step.index),
        "methods": _by_method(content, step),
        "seconds": round(step.seconds, 6) if content.has_history else None,
        **_result(step, counts, _severities(content.findings_of(step.index))),
        "gap": bool(step.gaps),
        "kept": step.index in content.values,
        "skipped": step.skipped,
        "plain": is_plain(step),
        "remarked": bool(step.remarks),
        "sides": content.sides_of(step) if step.index in content.one_sided else None,
    }
    entry: Json = {key: value for key, value in fields.items() if value}
    if step.parent is not None:
        entry["parent"] = step.parent
    return entry


def _note(step: Step) -> str | None:
    if step.kind == "tagging" and step.after:
        return counted(len(_tags_of_round(step.after, step.round)), "tag")
    if step.remarks:
        topics = [remark.topic for remark in step.remarks if remark.topic != step.name]
        return ", ".join(dict.fromkeys(topics))
    return modules(step) if step.kind == "preprocess" else None


def _tags_of_round(whole: Graph, round_number: int | None) -> set[str]:
    tags = set()
    for _, graph in whole.graphs():
        if not graph.lowered:
            tags |= {tag for tag, made in graph.partitions.items() if made.round == round_number}
    return tags


def _name(step: Step, label: str) -> str | None:
    if step.delegate:
        return f"{step.name} · {step.tag} → {step.delegate}"
    return None if step.name in label else step.name


def _severities(findings: Iterable[Finding]) -> set[Severity]:
    return {finding.severity for finding in findings}


def _result(step: Step, counts: Counts, severities: set[Severity]) -> Json:
    gravest = min(severities, key=SEVERITIES.index, default=None)
    return {
        "counts": (counts.added, counts.removed, counts.changed, counts.edges) if counts else None,
        "mark": "error" if step.error else gravest,
    }


def _by_method(content: Content, step: Step) -> Json:
    if step.after is None or len(step.after.methods) < 2:
        return {}
    graphs = StepGraphs(content.analysis, step.index)
    findings = findings_by_method(content, step.index)
    general = _severities(findings.get(None, []))
    results = {}
    for method in step.after.methods:
        severities = general | _severities(findings.get(method, []))
        results[method] = _result(step, graphs.counts(method), severities)
    return results


def opens_on_overview(content: Content) -> bool:
    """Unless a step was asked for, or something went wrong."""
    if content.on_overview:
        return True
    if content.start is not None or content.overview is None:
        return False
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
    return next(chain(*candidates), 0)


def first_node(content: Content, start: int) -> str | None:
    """An export that failed opens with the node that is in its way selected."""
    steps = content.analysis.steps
    if opens_on_overview(content) or not steps or not steps[start].blockers:
        return None
    return next(iter(nodes_of(steps[start].blockers[0])), None)


def _rewrites(analysis: Analysis, step: Step) -> bool:
    """Whether a step itself, and no step inside it, added or removed more than its weights."""
    counts = analysis.counts(step.index)
    if counts.added + counts.removed == 0:
        return False
    if is_plain(step) or UNLIFTS in analysis.traits(step.index):
        return False
    return not any(analysis.changed(child.index) for child in analysis.children(step.index))
