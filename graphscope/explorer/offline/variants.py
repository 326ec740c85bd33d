"""What a box of a picture turns into when the user opens or closes it, as a scene of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

from graphscope.drawing.scene.grouping import Group
from graphscope.drawing.scene.scene import Box, Composer, Scene
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.union import Item, Level, Link

_MOST_APART = 3
"""If a box has more bars than this, they open together."""

Variant = tuple[tuple[str, ...], Callable[[], Scene] | None]
"""The groups that are open in it, and what makes it; None for the box as it is."""


def variants(box: Box, scene: Scene) -> list[Variant]:
    """Those with the fewest open groups first. Empty for a box that has nothing to open."""
    part = box.part
    if isinstance(part, Item):
        if not isinstance(box.card, Op) or not (box.card.bars or box.children):
            return []
        opened = {bar.key for bar in box.card.bars if bar.is_open} | {c.key for c in box.children}
        keys = sorted(opened | {bar.key for bar in box.card.bars})
        sizes = range(len(keys) + 1) if len(keys) <= _MOST_APART else (0, len(keys))
        subsets = [some for size in sizes for some in combinations(keys, size)]
        others = [some for some in subsets if set(some) != opened]
        made: list[Variant] = [(some, partial(_node, box, part, keys, some)) for some in others]
        return sorted([(tuple(sorted(opened)), None), *made], key=lambda variant: len(variant[0]))
    if part is None or (box.parent and box.parent.kind == "host"):
        return []
    other = partial(_group, box, part, scene)
    if isinstance(box.card, Fold):
        return [((), None), ((part.key,), other)]
    return [((), other), ((part.key,), None)]


class _Outside(dict[Item, Box]):
    """What feeds a scene from elsewhere gets a box beside it, which is never drawn."""

    def __init__(self, root: Box) -> None:
        self.root = root

    def __missing__(self, item: Item) -> Box:
        return self.setdefault(item, Box(self.root))


def _afresh(box: Box) -> Composer:
    """The composer that made a box, set to fill a new scene."""
    frame = box.parent
    while frame and not frame.composer:
        frame = frame.parent
    assert frame is not None and frame.composer is not None
    composer, root = frame.composer, Box(None, kind="root", composer=frame.composer)
    composer.scene, composer.box_of = Scene(root), _Outside(root)
    return composer


def _node(box: Box, item: Item, keys: list[str], opened: tuple[str, ...]) -> Scene:
    composer = _afresh(box)
    view, wanted = composer.view, composer.wanted
    composer.view = replace(view, opened=frozenset(opened), closed=frozenset(keys) - {*opened})
    composer.wanted = ()
    composer.node(composer.scene.root, item).label = box.label
    composer.view, composer.wanted = view, wanted
    return composer.scene


def _group(box: Box, part: Group | Level, scene: Scene) -> Scene:
    composer = _afresh(box)
    root = composer.scene.root
    if isinstance(part, Level):
        composer.close(root, part) if box.is_frame else composer.open(root, part, None)
        return composer.scene
    composer.add(root, [part if box.is_frame else composer.folding.open(part)])
    links = [
        link
        for wire in scene.wires
        if wire.source.is_in(box) and not wire.user.is_in(box)
        for link in wire.links
    ]
    readers = {link.change: Box(root, kind="fold") for link in links}
    exits: list[tuple[Link, Box]] = [(link, readers[link.change]) for link in links]
    composer.wire([] if box.is_frame else part.items, exits)
    return composer.scene
