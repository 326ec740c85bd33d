"""Names a delegate's row in the tree by its modules, and finds the delegates that are alike."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import astuple

from graphscope.analysis.analysis import Analysis
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.model import Step

_INDEX = re.compile(r"(?<![^.])\d+(–\d+)?(?![^. ])")


def modules(step: Step) -> str:
    """The module that holds its ops, else the first and the last; with no modules, the ops."""
    ops = [node for node in step.before.nodes if node.operator] if step.before else []
    stacks = [node.module for node in ops if node.module]
    if not stacks:
        return ", ".join(list(dict.fromkeys(map(short_name, ops)))[:3])
    depth = 0
    while all(stack[depth:] and stack[depth] == stacks[0][depth] for stack in stacks):
        depth += 1
    around = stacks[0][depth - 1] if depth else ""
    inside = list(dict.fromkeys(_short(stack[depth]) for stack in stacks if stack[depth:]))
    if _INDEX.search(around) or not inside:
        inside = [_short(around)]
    (stem, dot, low), (other, _, high) = inside[0].rpartition("."), inside[-1].rpartition(".")
    if len(inside) > 1 and stem == other and (low + high).isdecimal():
        inside = [f"{stem}{dot}{low}–{high}"]
    names = ", ".join(inside) if len(inside) < 3 else f"{inside[0]} … {inside[-1]}"
    return f"module{'s' * ('–' in names)} {names}" if names[0].isdecimal() else names


def _short(module: str) -> str:
    """From the list that it is in, `layers.0.mlp`; else its own name."""
    parts = module.split(".")
    index = next((at for at, part in enumerate(parts) if part.isdecimal()), len(parts))
    return ".".join(parts[max(index - 1, 0) :])


def alike(analysis: Analysis) -> Iterator[Json]:
    """A row for the delegates of one round that have the same ops, which changed the same way."""
    groups: dict[Hashable, list[Step]] = defaultdict(list)
    for step in analysis.steps:
        if step.kind == "preprocess" and step.delegate and step.before:
            ops = tuple([node.target for node in step.before.nodes if node.operator])
            groups[step.parent, step.method, step.name, ops, analysis.counts(step.index)].append(
                step
            )
    for first, *others in groups.values():
        if others:
            counts, size = analysis.counts(first.index), 1 + len(others)
            same = modules(first) == modules(others[-1])
            yield {
                "label": f"{size} delegates",
                "note": modules(first) if same else _INDEX.sub("*", modules(first), count=1),
                "parent": first.parent,
                "method": first.method,
                "counts": [size * count for count in astuple(counts)] if counts else None,
                "members": [step.index for step in (first, *others)],
            }
