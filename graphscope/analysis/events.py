"""What one step did to one node."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.ancestry import nearest_ancestors
from graphscope.analysis.diff import Diff
from graphscope.analysis.fields import FieldChange, changed_fields
from graphscope.analysis.sightings import Sighting, Sightings
from graphscope.analysis.timeline import Side
from graphscope.model import Step

EventKind: TypeAlias = Literal[
    "created", "changed", "annotated", "tagged", "rewired", "delegated", "replaced", "fused",
    "removed",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    step: int
    path: str
    side: Side
    """Which graph of the step `path` is in: `before` for a node that the step removed."""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Passage:
    """How a node came through a step."""

    event: Event | None = None
    other: int | None = None
    """The id on the far side of the step, if it is another: the same node, or its stand-in."""
    same: bool = False
    """Whether `other` is the same node under a new id."""


def kept(seen: Sightings, step: Step, old: Sighting, new: Sighting) -> Event | None:
    """For a node that both sides of the step have."""
    if new.graph.lowered and not old.graph.lowered and new.prefix != old.prefix:
        where = f"to {new.graph.lowered.backend}, in {new.prefix.removesuffix('/')}"
        return Event("delegated", step.index, new.path, "after", where)
    if old.graph is new.graph:
        return None
    # A whole diff of a large graph is dear, so ids settle the common case: the same inputs.
    now = seen.nodes(new.graph)
    inputs = {name: now.get(seen.id_of(old.graph, name) or 0) for name in old.node.inputs}
    matches = {name: node.name for name, node in inputs.items() if node}
    if tuple(map(matches.get, old.node.operands)) == new.node.operands:
        if old.node is new.node:
            return None
        signed = bool(old.graph.signature and new.graph.signature)
        fields = changed_fields(old.node, new.node, matches, same_weights=True, signed=signed)
        return _edited(step, new, fields)
    level = _level(seen, step, new.prefix, "after")
    if level is None:
        return None
    fresh = [edge.source for edge in level.added_edges if edge.user == new.node.name]
    rewired = Event("rewired", step.index, new.path, "after", f"reads {', '.join(fresh[:3])}")
    return _edited(step, new, level.changed.get(new.node.name, ())) or (rewired if fresh else None)


def arrived(seen: Sightings, step: Step, new: Sighting) -> Passage:
    """For an id that the step's `before` lacks."""
    level = _level(seen, step, new.prefix, "after")
    name = new.node.name
    if level is not None and name in level.sources:
        event = _edited(step, new, level.changed.get(name, ()))
        return Passage(event, seen.id_of(level.before, level.sources[name]), same=True)
    replaced = [] if level is None else _stood_in_for(seen, level, name)
    if level is None or not replaced:
        return Passage(Event("created", step.index, new.path, "after", f"as {name}"))
    detail = f"as {name}, in place of {', '.join(replaced[:3])}"
    event = Event("created", step.index, new.path, "after", detail)
    return Passage(event, seen.id_of(level.before, replaced[0]))


def departed(seen: Sightings, step: Step, old: Sighting) -> Passage:
    """For an id that the step's `after` lacks."""
    level = _level(seen, step, old.prefix, "before")
    name = old.node.name
    if level is not None and name in level.matches:
        return Passage(None, seen.id_of(level.after, level.matches[name]), same=True)

    def event(kind: EventKind, detail: str = "") -> Event:
        return Event(kind, step.index, old.path, "before", detail)

    heir = None if level is None else level.replaced_by.get(name)
    if level is None or heir is None:
        return Passage(event("removed"))
    heir_id = seen.id_of(level.after, heir)
    old_id = seen.id_of(level.before, name)
    observed = old_id in nearest_ancestors(heir_id or 0, level.lineage or {}, {old_id})
    words = heir if observed else f"{heir} (inferred)"
    if heir not in level.sources:
        calls = [n for n in _stood_in_for(seen, level, heir) if level.before.by_name[n].operator]
        if len(calls) > 1:
            return Passage(event("fused", f"into {words}"), heir_id)
        return Passage(event("replaced", f"by {words}"), heir_id)
    if heir in level.changed or any(edge.user == heir for edge in level.added_edges):
        return Passage(event("fused", f"into {words}"), heir_id)
    return Passage(event("removed", f"its users now read {heir}"))


def _stood_in_for(seen: Sightings, level: Diff, name: str) -> list[str]:
    """The removed nodes that a new one was made from, or else took the place of."""
    before = seen.nodes(level.before)
    id_ = seen.id_of(level.after, name) or 0
    made_from = [before[old].name for old in nearest_ancestors(id_, level.lineage or {}, before)]
    displaced = [old for old, new in level.replaced_by.items() if new == name]
    return [old for old in dict.fromkeys(made_from + displaced) if old not in level.matches]


def _level(seen: Sightings, step: Step, prefix: str, side: Side) -> Diff | None:
    for before, after, level in seen.timeline.diff(step.index).levels():
        graph, at = (level.before, before) if side == "before" else (level.after, after)
        if at == prefix and graph.nodes:
            return level
    return None


def _edited(step: Step, new: Sighting, fields: tuple[FieldChange, ...]) -> Event | None:
    if not fields:
        return None
    categories = {field.field for field in fields}
    if "tag" in categories and new.node.tag:
        return Event("tagged", step.index, new.path, "after", new.node.tag)
    if categories == {"quant"} and "quantization_annotation" in new.node.meta:
        return Event("annotated", step.index, new.path, "after")
    detail = ", ".join(
        f"{field.name} {field.before} → {field.after}"
        if len(field.before) + len(field.after) < 40
        else field.name
        for field in fields
    )
    return Event("changed", step.index, new.path, "after", detail)
