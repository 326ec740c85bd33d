"""Turns a graph or a diff into what is to be drawn: boxes in frames, and wires between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from graphscope.analysis.wording import counted
from graphscope.drawing.scene import rows, shapes
from graphscope.drawing.scene.captions import partition_title, type_lines, value_type
from graphscope.drawing.scene.counts import count_items, count_level
from graphscope.drawing.scene.drawn_modules import drawn_modules
from graphscope.drawing.scene.folding import SMALL, Drawn, Folding, Opened
from graphscope.drawing.scene.grouping import Group, grouped
from graphscope.drawing.scene.inlining import far_reaching, inline
from graphscope.drawing.scene.palette import Swatch, partition_hue, swatch
from graphscope.drawing.scene.shown_changes import (
    ShownChanges,
    around,
    has_change_inside,
    on_changes,
)
from graphscope.drawing.scene.union import Change, Item, Level, Link, merge
from graphscope.drawing.view import View
from graphscope.model import Graph, Partition

_FEWEST_STUBS = 3
_MOST_ROWS = 12


@dataclass(slots=True, eq=False)
class Box:
    """An element with its place in the nesting: a card, a frame around others, or both."""

    parent: "Box | None"
    card: shapes.Card | None = None
    kind: str = "node"
    """node, badge, stub, fold, or for a frame: module, partition, band, run, graph, host, root."""
    change: Change = None
    aside: bool = False
    """Whether it may go under the flow, should no wire reach it."""
    label: tuple[str, ...] = ()
    """Stands by the wires that leave it."""
    children: "list[Box]" = field(default_factory=list)
    key: str = ""
    title: str = ""
    hue: str | None = None
    part: Item | Group | Level | None = None
    """What it stands for."""
    item: Item | None = None
    """The `get_attr` of a frame that shows a subgraph."""
    composer: "Composer | None" = None
    """What filled it, if it holds a whole level."""

    @property
    def is_frame(self) -> bool:
        """A host is the card of an op in which subgraphs are open."""
        return self.card is None or self.kind == "host"

    def is_in(self, frame: "Box") -> bool:
        return self is frame or (self.parent is not None and self.parent.is_in(frame))


class Wire(NamedTuple):
    source: Box
    user: Box
    change: Change
    drawn: bool = True
    links: Sequence[Link] = ()
    """The values that it carries."""


@dataclass
class Scene:
    root: Box
    wires: list[Wire] = field(default_factory=list)
    hiding: dict[str, Box] = field(default_factory=dict)
    """For each marked path, the innermost box that is drawn around it."""
    swatches: dict[Swatch, None] = field(default_factory=dict)


def compose(level: Level, view: View) -> Scene:
    scene = Scene(Box(None, kind="root"))
    Composer(scene, level, view, count_level(level).nodes <= SMALL).fill(scene.root)
    return scene


class Composer:
    """Fills one frame with one level. A subgraph that is open gets a composer of its own."""

    def __init__(self, scene: Scene, level: Level, view: View, small: bool) -> None:
        self.scene, self.level, self.view, self.small = scene, level, view, small
        merged, self.unnamed = merge(level)
        self.items = inline(merged, view)
        self.in_diff = not isinstance(level.subject, Graph) and bool(level.subject)
        self.modules = drawn_modules(self.items)
        self.changes = ShownChanges()
        if self.in_diff and view.expand == "auto" and view.focus is None and not level.change:
            self.changes = on_changes(self.items, self.modules, view.repeats_once)
        self.wanted = (*view.reveal, *([view.focus] if view.focus else []))
        self.holders = _holders(merged, (*self.wanted, *(path for path, _ in view.marks)))
        self.box_of: dict[Item, Box] = {}

    def fill(self, frame: Box) -> None:
        view, items, frame.composer = self.view, self.items, self
        centres = self.holders.get(view.focus or "")
        if centres:
            near = around(centres[0], items)
            items = self.items = [item for item in items if item in near]
            for item in items:
                item.inputs = [link for link in item.inputs if link.source in near]
        revealed = {item for path in self.wanted for item in self.holders.get(path, ())}
        parts = grouped(self.level, items, {} if centres else self.modules)
        self.folding = Folding(self.level, view, self.changes.shown, near if centres else revealed)
        self.add(frame, self.folding.fold(parts))
        for path, _ in view.marks:
            if boxes := [self.box_of[i] for i in self.holders.get(path, ()) if i in self.box_of]:
                self.scene.hiding.setdefault(path, boxes[0])
        self.wire(items, ())
        for level in self.unnamed:
            if self._is_open(level, True):
                self.open(frame, level, None)
            else:
                box = self.close(frame, level)
                self.scene.hiding.update((path, box) for path, _ in view.marks if level.holds(path))

    def add(self, frame: Box, parts: list[Drawn]) -> None:
        for part in parts:
            if isinstance(part, Item):
                self.box_of[part] = self.node(frame, part)
                continue
            group = part.group if isinstance(part, Opened) else part
            if isinstance(part, Opened):
                box = Box(frame, kind=group.kind, key=group.key, title=group.title, hue=_hue(group))
                frame.children.append(box)
                self.add(box, part.children)
            else:
                box = self.close(frame, group)
                self.box_of.update(dict.fromkeys(group.items, box))
            box.part, box.aside = group, group.kind == "aside"

    def close(self, frame: Box, part: Group | Level) -> Box:
        if isinstance(part, Level):
            card = shapes.fold(part.key, part.name, "", count_level(part), None)
        else:
            name = part.name if part.kind == "module" else ""
            card = shapes.fold(part.key, part.title, name, count_items(part.items), _hue(part))
        change = card.counts.fate or ("changed" if any(card.counts[1:]) else None)
        frame.children.append(Box(frame, card, "fold", change, part=part))
        return frame.children[-1]

    def node(self, frame: Box, item: Item) -> Box:
        repeats = f"×{self.changes.repeats[item]}" if item in self.changes.repeats else ""
        changed = self.in_diff and has_change_inside(item)
        box = Box(frame, change=item.change or ("changed" if changed else None), part=item)
        box.aside = item.node.constant is not None
        frame.children.append(box)
        if item.dequantizes:
            box.kind, box.card = "badge", shapes.badge(item, repeats)
            return box
        inner: list[tuple[Level, Item | None]] = [(level, None) for level in item.inner]
        inner += [(level, link.source) for link in item.rows for level in link.source.inner]
        opened = [pair for pair in inner if self._is_open(pair[0], item in self.changes.shown)]
        colour = swatch(item.node, self.view.colour)
        self.scene.swatches[colour] = None
        constants, more = self._constants(item)
        box.card = shapes.op(
            item,
            constants,
            more + [rows.bar(*pair) for pair in inner if pair not in opened],
            colour,
            tinted=self.view.colour != "category",
            muted=self.in_diff and not box.change,
            repeats=repeats,
        )
        for level, attribute in opened:
            box.kind = "host"
            self.open(box, level, attribute)
        return box

    def _constants(self, item: Item) -> tuple[list[Link], list[rows.Bar]]:
        """The rows to show, and a bar for the others if there are too many."""
        links = [link for link in item.rows if not link.source.inner]
        if len(links) <= _MOST_ROWS:
            return links, []
        key, view = f"{self.level.key}rows:{item.node.name}", self.view
        telling = sorted(links, key=lambda link: not (link.change or link.source.change))
        rest = [link.source for link in telling[_MOST_ROWS // 2 :]]
        is_open = any(member.path in self.wanted for s in rest for member in s.members()) or (
            key not in view.closed and (key in view.opened or view.expand == "all")
        )
        bar = rows.Bar(key, "more constants", count_items(rest), is_open=is_open)
        return links if is_open else telling[: _MOST_ROWS // 2], [bar]

    def _is_open(self, level: Level, shown: bool) -> bool:
        view = self.view
        if any(level.holds(path) for path in self.wanted):
            return True
        if level.key in view.closed or level.key in view.opened:
            return level.key not in view.closed
        if view.expand != "auto":
            return view.expand == "all"
        if level.change and level.graph.lowered:
            return False
        if level in self.unnamed:
            return not self.in_diff or bool(level.subject)
        if self.in_diff and not level.change:
            return shown and bool(level.subject)
        return self.small

    def open(self, frame: Box, level: Level, attribute: Item | None) -> None:
        box = Box(frame, kind="graph", key=level.key, title=level.name, part=level, item=attribute)
        if (lowered := level.graph.lowered) is not None:
            box.hue = partition_hue(lowered.tag or "0")
            origin = partition_title(lowered.tag or "", Partition(lowered.round))
            box.title += f" · {origin}" if origin else ""
        frame.children.append(box)
        self._enter(box, level)

    def _enter(self, frame: Box, level: Level) -> None:
        for path, _ in self.view.marks:
            if level.holds(path):
                self.scene.hiding.pop(path, None)
        Composer(self.scene, level, self.view, self.small).fill(frame)

    @cached_property
    def _far(self) -> dict[Item, int]:
        return far_reaching(self.items)

    def wire(self, items: list[Item], exits: Iterable[tuple[Link, Box]]) -> None:
        """Joins the boxes of these items to what they read, and to the boxes in `exits`."""
        box_of = self.box_of
        readers: dict[Item, dict[Box, Change]] = {}
        for item in items:
            box = box_of[item]
            for source, change in item.inputs:
                if box_of[source] is not box:
                    _join(readers.setdefault(source, {}), box, change)
            for link in item.late if box.kind != "fold" else ():
                self._stub(link, box)
        for (source, change), box in exits:
            _join(readers.setdefault(source, {}), box, change)
        stubbed = {
            source: self._far[source]
            for source, ends in readers.items()
            if len(ends) >= _FEWEST_STUBS
            and self.view.stubs
            and sum(box.kind != "fold" for box in ends) >= _FEWEST_STUBS
            and source in self._far
        }
        values: dict[Box, list[Item]] = {}
        for source in readers:
            values.setdefault(box_of[source], []).append(source)
        for origin, sources in values.items():
            ends: dict[Box, Change] = {}
            links: dict[Box, list[Link]] = {}
            notes = []
            for source in sources:
                for box, change in readers[source].items():
                    if source in stubbed and box.kind != "fold":
                        self._stub(Link(source, change), box)
                    else:
                        _join(ends, box, change)
                        links.setdefault(box, []).append(Link(source, change))
                if source in stubbed:
                    first = next(iter(readers[source]))
                    self.scene.wires.append(Wire(origin, first, None, drawn=False))
                    notes.append(stubbed[source])
            self.scene.wires += [Wire(origin, box, ends[box], links=links[box]) for box in ends]
            # A badge has the label of the value that it takes.
            if notes or any(box.kind != "badge" for box in ends):
                origin.label = _label(sources) + ((counted(sum(notes), "reader"),) if notes else ())

    def _stub(self, link: Link, reader: Box) -> None:
        assert reader.parent is not None
        stub = Box(reader.parent, shapes.stub(*link), "stub")
        reader.parent.children.insert(reader.parent.children.index(reader), stub)
        self.scene.wires.append(Wire(stub, reader, link.change))


def _hue(group: Group) -> str | None:
    return partition_hue(group.name) if group.kind == "partition" else None


def _join(ends: dict[Box, Change], box: Box, change: Change) -> None:
    """One wire may stand for many edges. It is `changed` if they did not all fare alike."""
    if ends.setdefault(box, change) != change:
        ends[box] = "changed"


def _label(sources: list[Item]) -> tuple[str, ...]:
    """In lines, since a long label would keep its box's neighbours far away."""
    sources = [source for source in sources if source.change != "removed"] or sources
    if len(sources) > 1:
        return (counted(len(sources), "value"),)
    source = sources[0].dequantizes[0] if sources[0].dequantizes else sources[0]
    return type_lines(value_type(source.node))


def _holders(items: list[Item], paths: Iterable[str]) -> dict[str, list[Item]]:
    """For each path in or under this level, the boxes that hold it: a removed namesake's too."""
    wanted = set(paths)
    nested = [path for path in wanted if "/" in path]
    holders: dict[str, list[Item]] = {}
    for item in items if wanted else ():
        found = [item.path] if item.path in wanted else []
        for level in item.inner:
            found += [path for path in nested if level.holds(path)]
        for path in found:
            box = item
            while box.owner is not None:
                box = box.owner
            holders.setdefault(path, []).append(box)
    for boxes in holders.values():
        boxes.sort(key=lambda box: box.change == "removed")
    return holders
