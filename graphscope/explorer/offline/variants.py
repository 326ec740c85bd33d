"""What a box of a picture turns into when the user opens or closes it, as a scene of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

from graphscope.drawing.scene.composing import Composer
from graphscope.drawing.scene.grouping import Group
from graphscope.drawing.scene.level_plan import LevelPlan
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.shapes import Op
from graphscope.drawing.scene.union import Item, Level, Link
from graphscope.drawing.scene.wiring import Wiring

_MOST_SEPARATE_BARS = 3
"""If a box has more bars than this, they open together."""


class Variant(NamedTuple):
    opened: tuple[str, ...]
    """The keys of the groups that are open in it."""
    compose: Callable[[], Scene] | None
    """Makes a scene whose root has the variant as its only child. None for the box as it is."""


def links_leaving(scene: Scene) -> dict[Box, list[Link]]:
    """For each group, the values that go from inside it to a box outside it."""
    leaving: dict[Box, list[Link]] = {}
    for wire in scene.wires:
        if wire.source.parent is wire.user.parent and wire.source.kind != "fold":
            continue
        around_user = wire.user.outwards()
        for box in wire.source.outwards():
            if box in around_user:
                break
            leaving.setdefault(box, []).extend(wire.links)
    return leaving


def variants(box: Box, leaving: dict[Box, list[Link]]) -> list[Variant]:
    """Those with the fewest open groups first. Empty for a box that has nothing to open."""
    part = box.part
    if isinstance(part, Item):
        return _op_variants(box, part)
    # A subgraph in an op is opened and closed as a variant of that op.
    if part is None or (box.parent and box.parent.kind == "host"):
        return []
    toggled = partial(_toggled, box, part, leaving.get(box, []))
    if box.is_frame:
        return [Variant((), toggled), Variant((part.key,), None)]
    return [Variant((), None), Variant((part.key,), toggled)]


def _op_variants(box: Box, item: Item) -> list[Variant]:
    if not isinstance(box.shape, Op) or not (box.shape.bars or box.children):
        return []
    open_now = {bar.key for bar in box.shape.bars if bar.is_open}
    open_now |= {child.key for child in box.children}
    keys = sorted(open_now | {bar.key for bar in box.shape.bars})
    sizes = range(len(keys) + 1) if len(keys) <= _MOST_SEPARATE_BARS else (0, len(keys))
    found = [Variant(tuple(sorted(open_now)), None)]
    for size in sizes:
        for opened in combinations(keys, size):
            if set(opened) != open_now:
                found.append(Variant(opened, partial(_op_with, box, item, keys, opened)))
    return sorted(found, key=lambda variant: len(variant.opened))


class _BoxesBeside(dict[Item, Box]):
    """What feeds a scene from elsewhere gets a box beside it, which is never drawn."""

    def __init__(self, root: Box, drawn: dict[Item, Box]) -> None:
        super().__init__(drawn)
        self._root = root

    def __missing__(self, item: Item) -> Box:
        self[item] = Box(self._root)
        return self[item]


def _plan_around(box: Box) -> LevelPlan:
    return next(frame.plan for frame in box.outwards()[1:] if frame.plan is not None)


def _op_with(box: Box, item: Item, keys: list[str], opened: tuple[str, ...]) -> Scene:
    plan = _plan_around(box)
    scene = Scene(Box(None, kind="root", plan=plan))
    closed = frozenset(keys).difference(opened)
    view = replace(plan.settings.view, opened=frozenset(opened), closed=closed)
    settings = replace(plan.settings, view=view, wanted=())
    Composer(scene, plan, settings).add_item(scene.root, item)
    return scene


def _toggled(box: Box, part: Group | Level, leaving: list[Link]) -> Scene:
    """A frame as a fold, or a fold as a frame."""
    plan = _plan_around(box)
    root = Box(None, kind="root", plan=plan)
    scene = Scene(root)
    composer = Composer(scene, plan, plan.settings)
    if isinstance(part, Level):
        if box.is_frame:
            composer.add_closed_subgraph(root, part)
        else:
            composer.add_open_subgraph(root, part)
        return scene

    if box.is_frame:
        composer.add_parts(root, [part])
        inner_items = []
    else:
        composer.add_parts(root, [plan.folding.open(part)])
        inner_items = part.items
    # One box that is never drawn reads all that leaves with the same change.
    reader_of = {link.change: Box(root, kind="fold") for link in leaving}
    readers = [(link, reader_of[link.change]) for link in leaving]
    Wiring(scene, plan, _BoxesBeside(root, composer.box_of)).connect(inner_items, readers)
    return scene
