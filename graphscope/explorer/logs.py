"""Leads from a log of the runtime, pasted into the search, to its nodes."""

from graphscope.analysis.facts.runtime_log import FORMS, METHOD, Subject
from graphscope.explorer.content import Content
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json


def locate(content: Content, log: str) -> list[Json]:
    if not content.has_history:
        return []
    return [_located(content, subject) for subject in content.analysis.log_index.locate(log)]


def log_index(content: Content) -> Json:
    """What the offline page needs to give the same answers."""
    numbers: dict[Subject, int] = {}
    keys = []
    for key, subjects in content.analysis.log_index.subjects.items():
        keys.append((key, [numbers.setdefault(subject, len(numbers)) for subject in subjects]))
    nodes = [_located(content, subject) for subject in numbers]
    return {"forms": FORMS, "method": METHOD, "keys": keys, "nodes": nodes}


def _located(content: Content, subject: Subject) -> Json:
    step = content.analysis.steps[subject.step]
    node = step.after.node_at(subject.path) if step.after else None
    assert node is not None
    model = content.analysis.model_of(step.index)
    return {
        "title": short_name(node),
        "path": subject.path,
        "step": step.index,
        "method": subject.method,
        "label": step.name if model is None else f"{step.name} of {model}",
    }
