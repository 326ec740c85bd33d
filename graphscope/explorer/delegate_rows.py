"""Names a delegate's row in the tree by its modules, and finds the delegates that are alike."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import astuple

from graphscope.analysis.analysis import Analysis
from graphscope.drawing.scene.drawn_modules import common
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.model import Step

# A layer's number, or a range of them, as a whole part of a dotted name.
_INDEX = re.compile(r"(?<![^.])\d+(–\d+)?(?![^.:, ])")


def modules(step: Step) -> str:
    """`layers.0.self_attn: q_proj … v_proj`, or for a graph with no modules its first ops."""
    ops = [node for node in step.before.nodes if node.operator] if step.before else []
    stacks = [node.module for node in ops if node.module]
    if not stacks:
        names = list(dict.fromkeys(map(short_name, ops)))
        return ", ".join(names[:3])
    shared = common(stacks)
    outer = _short(shared[-1]) if shared else ""
    inner = [_short(stack[len(shared)]) for stack in stacks if len(stack) > len(shared)]
    inner = list(dict.fromkeys(inner))
    if not inner:
        return _listed([outer])
    if not _INDEX.search(outer):
        return _listed(inner)
    return f"{outer}: {_listed([name.removeprefix(f'{outer}.') for name in inner])}"


def _listed(names: list[str]) -> str:
    """`layers.0–3`, `a, b` or `a … z`. Bare numbers get the word module before them."""
    first_stem, dot, first_number = names[0].rpartition(".")
    last_stem, _, last_number = names[-1].rpartition(".")
    is_range = (
        len(names) > 1 and first_stem == last_stem and (first_number + last_number).isdecimal()
    )
    if is_range:
        text = f"{first_stem}{dot}{first_number}–{last_number}"
    elif len(names) < 3:
        text = ", ".join(names)
    else:
        text = f"{names[0]} … {names[-1]}"
    if not text[:1].isdecimal():
        return text
    return f"modules {text}" if is_range else f"module {text}"


def _short(module: str) -> str:
    """Its name from the list that it is in, such as `layers.0.mlp`; else its own name."""
    parts = module.split(".")
    for index, part in enumerate(parts):
        if part.isdecimal():
            return ".".join(parts[max(index - 1, 0) :])
    return parts[-1]


def alike(analysis: Analysis) -> Iterator[Json]:
    """A row for the delegates of one round that have the same ops, which changed the same way."""
    groups: dict[Hashable, list[Step]] = defaultdict(list)
    for step in analysis.steps:
        if step.kind == "preprocess" and step.delegate and step.before:
            ops = tuple([node.target for node in step.before.nodes if node.operator])
            key = step.parent, step.method, step.name, ops, analysis.counts(step.index)
            groups[key].append(step)
    for members in groups.values():
        if len(members) > 1:
            yield _shared_row(analysis, members)


def _shared_row(analysis: Analysis, members: list[Step]) -> Json:
    first = members[0]
    note = _shared_note([modules(step) for step in members])
    counts = analysis.counts(first.index)
    return {
        "label": f"{len(members)} delegates",
        "note": note,
        "parent": first.parent,
        "method": first.method,
        "counts": [len(members) * count for count in astuple(counts)] if counts else None,
        "members": [step.index for step in members],
    }


def _shared_note(notes: list[str]) -> str:
    """`layers.*.mlp` for the repeats of one module; else the first and the last."""
    if len(set(notes)) == 1:
        return notes[0]
    repeats = {_INDEX.sub("*", note, count=1) for note in notes}
    return repeats.pop() if len(repeats) == 1 else f"{notes[0]} … {notes[-1]}"
