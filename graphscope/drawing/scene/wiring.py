"""Joins the boxes of one level with wires, labels those, and stands stubs in for the long ones."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from graphscope.analysis.wording import counted
from graphscope.drawing.scene import shapes
from graphscope.drawing.scene.captions import type_lines, value_type
from graphscope.drawing.scene.level_plan import LevelPlan
from graphscope.drawing.scene.scene import Box, Scene, Wire
from graphscope.drawing.scene.union import Change, Item, Link

_FEWEST_STUBS = 3

Readers: TypeAlias = dict[Box, Change]
"""The boxes that read a value, each with what became of that edge."""


class Wiring:
    def __init__(self, scene: Scene, plan: LevelPlan, box_of: Mapping[Item, Box]) -> None:
        self._scene = scene
        self._plan = plan
        self._box_of = box_of

    def connect(self, items: list[Item], other_readers: Iterable[tuple[Link, Box]] = ()) -> None:
        """Joins the boxes of these items, and the boxes in `other_readers`, to what they read."""
        readers: dict[Item, Readers] = {}
        for item in items:
            box = self._box_of[item]
            for link in item.inputs:
                if self._box_of[link.source] is not box:
                    _add_reader(readers.setdefault(link.source, {}), box, link.change)
            if box.kind != "fold":
                for link in item.late:
                    self._add_stub(link, box)
        for link, box in other_readers:
            _add_reader(readers.setdefault(link.source, {}), box, link.change)

        values_by_box: dict[Box, dict[Item, Readers]] = {}
        for value, its_readers in readers.items():
            values_by_box.setdefault(self._box_of[value], {})[value] = its_readers
        for origin, values in values_by_box.items():
            self._wire_from(origin, values)

    def _wire_from(self, origin: Box, values: dict[Item, Readers]) -> None:
        """A fold gives several values. One wire carries all those that go to the same box."""
        wired: Readers = {}
        carried: dict[Box, list[Link]] = {}
        far_readers = 0
        for value, readers in values.items():
            has_stubs = self._gets_stubs(value, readers)
            for box, change in readers.items():
                if has_stubs and box.kind != "fold":
                    self._add_stub(Link(value, change), box)
                else:
                    _add_reader(wired, box, change)
                    carried.setdefault(box, []).append(Link(value, change))
            if has_stubs:
                first_reader = next(iter(readers))
                self._scene.wires.append(Wire(origin, first_reader, None, drawn=False))
                far_readers += self._plan.far_reaching[value]
        for box, change in wired.items():
            self._scene.wires.append(Wire(origin, box, change, links=carried[box]))

        if far_readers > 0:
            origin.label = (*_label(list(values)), counted(far_readers, "reader"))
        elif any(box.kind != "badge" for box in wired):
            # A value that only badges read needs no label, since each badge has one.
            origin.label = _label(list(values))

    def _gets_stubs(self, value: Item, readers: Readers) -> bool:
        if not self._plan.settings.view.stubs or len(readers) < _FEWEST_STUBS:
            return False
        unfolded = [box for box in readers if box.kind != "fold"]
        return len(unfolded) >= _FEWEST_STUBS and value in self._plan.far_reaching

    def _add_stub(self, link: Link, reader: Box) -> None:
        frame = reader.parent
        assert frame is not None
        stub = Box(frame, shapes.stub(link), "stub")
        frame.children.insert(frame.children.index(reader), stub)
        self._scene.wires.append(Wire(stub, reader, link.change))


def _add_reader(readers: Readers, box: Box, change: Change) -> None:
    """One wire may stand for many edges. It is `changed` if they did not all fare alike."""
    if box in readers and readers[box] != change:
        readers[box] = "changed"
    else:
        readers[box] = change


def _label(values: list[Item]) -> tuple[str, ...]:
    """In lines, since a long label would keep its box's neighbours far away."""
    kept = [value for value in values if value.change != "removed"]
    shown = kept if kept else values
    if len(shown) > 1:
        return (counted(len(shown), "value"),)
    value = shown[0]
    if value.dequantizes:
        value = value.dequantizes[0]
    return type_lines(value_type(value.node))
