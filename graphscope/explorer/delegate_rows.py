"""Names a delegate's row in the tree by its modules, and finds the delegates that are alike."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import astuple

from graphscope.analysis.analysis import Analysis
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.model import Step

_INDEX = re.compile(r"(?<![^.])\d+(–\d+)?(?![^.:, ])")


def modules(step: Step) -> str:
    """`layers.0.self_attn: q_proj … v_proj`, or for a graph with no modules its first ops."""
    ops = [node for node in step.before.nodes if node.operator] if step.before else []
    stacks = [node.module for node in ops if node.module]
    if not stacks:
        return ", ".join(list(dict.fromkeys(map(short_name, ops)))[:3])
    depth = 0
    while all(stack[depth:] and stack[depth] == stacks[0][depth] for stack in stacks):
        depth += 1
    around = _short(stacks[0][depth - 1]) if depth else ""
    inside = list(dict.fromkeys(_short(stack[depth]) for stack in stacks if stack[depth:]))
    if not inside:
        return _listed([around])
    if not _INDEX.search(around):
        return _listed(inside)
    return f"{around}: {_listed([name.removeprefix(f'{around}.') for name in inside])}"


def _listed(names: list[str]) -> str:
    (stem, dot, low), (other, _, high) = names[0].rpartition("."), names[-1].rpartition(".")
    if len(names) > 1 and stem == other and (low + high).isdecimal():
        names = [f"{stem}{dot}{low}–{high}"]
    text = ", ".join(names) if len(names) < 3 else f"{names[0]} … {names[-1]}"
    return f"module{'s' * ('–' in text)} {text}" if text[0].isdecimal() else text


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
            key = step.parent, step.method, step.name, ops, analysis.counts(step.index)
            groups[key].append(step)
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
