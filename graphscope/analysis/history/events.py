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
_MOST_NAMES = 3
_MOST_CHARACTERS = 40
"""A field whose two values are longer than this is only named."""


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    step: int
    path: str
    side: Side
    """Which graph of the step `path` is in: `before` for a node that the step removed."""
    detail: str = ""
    partly: bool = False
    """For `delegated`: the node had become several ops, and the round took only some."""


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
    # A whole diff of a large graph is slow, so ids decide the common case: the same inputs.
    matches = _kept_inputs(index, old, new)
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
    if _reworked(level, name) and (absorbed := _calls(level, _stood_in_for(level, name))):
        return Event("fused", step.index, new.path, "after", f"with {_some(absorbed)}")
    return _edited(step, new, level.changed.get(name, ()))


def _kept_inputs(index: NodeIndex, old: Located, new: Located) -> dict[str, str]:
    """The new names of those of a node's inputs that kept their ids."""
    new_nodes = index.nodes(new.graph)
    matches = {}
    for name in old.node.inputs:
        id_ = index.id_of(old.graph, name)
        if id_ in new_nodes:
            matches[name] = new_nodes[id_].name
    return matches


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES])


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
    detail = f"as {name}, in place of {_some(replaced)}"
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
    heir_text = heir if heir in level.heirs.get(name, ()) else f"{heir} (inferred)"
    if heir in level.sources and not _reworked(level, heir):
        return Passage(event("removed", f"its users now read {heir}"))
    if heir in level.sources or len(_calls(level, _stood_in_for(level, heir))) > 1:
        return Passage(event("fused", f"into {heir_text}"), heir_id)
    return Passage(event("replaced", f"by {heir_text}"), heir_id)


def _stood_in_for(level: Diff, name: str) -> list[str]:
    """The removed nodes that a node stands in for, operators first."""
    names = level.stands_in_for.get(name, [])
    return list(dict.fromkeys(_calls(level, names) + names))


def _reworked(level: Diff, name: str) -> bool:
    """Whether a kept node was edited, or reads a node that it did not read before."""
    if name in level.changed:
        return True
    return name in level.rewired and bool(level.rewired[name].gained)


def _calls(level: Diff, names: list[str]) -> list[str]:
    return [name for name in names if level.before.by_name[name].operator]


def _level(index: NodeIndex, step: Step, prefix: str, side: Side) -> Diff | None:
    return index.timeline.diff(step.index).by_prefix.get((side, prefix))


def _edited(step: Step, new: Located, changes: tuple[FieldChange, ...]) -> Event | None:
    if not changes:
        return None
    tag = new.node.tag
    if tag and any(change.field == "tag" for change in changes):
        partition = new.graph.partitions.get(tag)
        if partition and partition.kernel:
            return Event("fused", step.index, new.path, "after", f"into the kernel {tag}")
        return Event("tagged", step.index, new.path, "after", tag)
    for change in changes:
        if change.name == "quantization_annotation" and change.before == ABSENT:
            return Event("annotated", step.index, new.path, "after")
    detail = ", ".join(_described(change) for change in changes)
    return Event("changed", step.index, new.path, "after", detail)


def _described(change: FieldChange) -> str:
    if len(change.before) + len(change.after) < _MOST_CHARACTERS:
        return f"{change.name} {change.before} → {change.after}"
    return change.name
