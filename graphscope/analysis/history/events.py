"""What one step did to one node."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.diff.fields import ABSENT, FieldChange, changed_fields
from graphscope.analysis.history.node_index import Located, NodeIndex
from graphscope.analysis.timeline import Side
from graphscope.model import Step
from graphscope.model.traits import SPLITS

EventKind: TypeAlias = Literal[
    "created",
    "changed",
    "annotated",
    "tagged",
    "delegated",
    "moved",
    "replaced",
    "fused",
    "removed",
]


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


def kept(index: NodeIndex, step: Step, old: Located, new: Located) -> Event | None:
    """For a node that both sides of the step have."""
    if new.graph.lowered and not old.graph.lowered and new.prefix != old.prefix:
        where = f"to {new.graph.lowered.backend}, in {new.prefix.removesuffix('/')}"
        return Event("delegated", step.index, new.path, "after", where)
    if old.graph is new.graph:
        return None
    if SPLITS in step.traits and new.prefix != old.prefix:
        return Event("moved", step.index, new.path, "after", f"into {new.prefix[:-1]}")
    # A whole diff of a large graph is dear, so ids settle the common case: the same inputs.
    now = index.nodes(new.graph)
    inputs = {name: now.get(index.id_of(old.graph, name) or 0) for name in old.node.inputs}
    matches = {name: node.name for name, node in inputs.items() if node}
    if tuple(map(matches.get, old.node.operands)) == new.node.operands:
        if old.node is new.node:
            return None
        signed = bool(old.graph.signature and new.graph.signature)
        fields = changed_fields(old.node, new.node, matches, same_weights=True, signed=signed)
        return _edited(step, new, fields)
    level = _level(index, step, new.prefix, "after")
    if level is None:
        return None
    name = new.node.name
    absorbed = _calls(level, _stood_in_for(level, name)) if _reworked(level, name) else []
    if absorbed:
        return Event("fused", step.index, new.path, "after", f"with {', '.join(absorbed[:3])}")
    return _edited(step, new, level.changed.get(name, ()))


def arrived(index: NodeIndex, step: Step, new: Located) -> Passage:
    """For an id that the step's `before` lacks."""
    level = _level(index, step, new.prefix, "after")
    name = new.node.name
    if level is not None and name in level.sources:
        event = _edited(step, new, level.changed.get(name, ()))
        return Passage(event, index.id_of(level.before, level.sources[name]), same=True)
    replaced = [] if level is None else _stood_in_for(level, name)
    if level is None or not replaced:
        return Passage(Event("created", step.index, new.path, "after", f"as {name}"))
    detail = f"as {name}, in place of {', '.join(replaced[:3])}"
    event = Event("created", step.index, new.path, "after", detail)
    return Passage(event, index.id_of(level.before, replaced[0]))


def departed(index: NodeIndex, step: Step, old: Located) -> Passage:
    """For an id that the step's `after` lacks."""
    level = _level(index, step, old.prefix, "before")
    name = old.node.name
    if level is not None and name in level.matches:
        return Passage(None, index.id_of(level.after, level.matches[name]), same=True)

    def event(kind: EventKind, detail: str = "") -> Event:
        return Event(kind, step.index, old.path, "before", detail)

    heir = None if level is None else level.replaced_by.get(name)
    if level is None or heir is None:
        return Passage(event("removed"))
    heir_id = index.id_of(level.after, heir)
    words = heir if heir in level.heirs.get(name, ()) else f"{heir} (inferred)"
    if heir in level.sources and not _reworked(level, heir):
        return Passage(event("removed", f"its users now read {heir}"))
    if heir in level.sources or len(_calls(level, _stood_in_for(level, heir))) > 1:
        return Passage(event("fused", f"into {words}"), heir_id)
    return Passage(event("replaced", f"by {words}"), heir_id)


def _stood_in_for(level: Diff, name: str) -> list[str]:
    """Operators first."""
    names = level.stands_in_for.get(name, [])
    return list(dict.fromkeys(_calls(level, names) + names))


def _reworked(level: Diff, name: str) -> bool:
    return name in level.changed or bool(level.rewired.get(name, ((), ()))[1])


def _calls(level: Diff, names: list[str]) -> list[str]:
    return [name for name in names if level.before.by_name[name].operator]


def _level(index: NodeIndex, step: Step, prefix: str, side: Side) -> Diff | None:
    return index.timeline.diff(step.index).by_prefix.get((side, prefix))


def _edited(step: Step, new: Located, fields: tuple[FieldChange, ...]) -> Event | None:
    if not fields:
        return None
    categories = {field.field for field in fields}
    if "tag" in categories and new.node.tag:
        if (partition := new.graph.partitions.get(new.node.tag)) and partition.kernel:
            return Event("fused", step.index, new.path, "after", f"into the kernel {new.node.tag}")
        return Event("tagged", step.index, new.path, "after", new.node.tag)
    if any(f.name == "quantization_annotation" and f.before == ABSENT for f in fields):
        return Event("annotated", step.index, new.path, "after")
    detail = ", ".join(
        f"{field.name} {field.before} → {field.after}"
        if len(field.before) + len(field.after) < 40
        else field.name
        for field in fields
    )
    return Event("changed", step.index, new.path, "after", detail)
