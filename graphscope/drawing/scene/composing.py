"""Turns a graph or a diff into a scene, one level at a time."""

from graphscope.drawing.scene import rows, shapes
from graphscope.drawing.scene.captions import partition_title
from graphscope.drawing.scene.counts import count_items, count_level
from graphscope.drawing.scene.folding import Drawn, Opened
from graphscope.drawing.scene.grouping import Group
from graphscope.drawing.scene.level_plan import LevelPlan, Settings, settings_for
from graphscope.drawing.scene.palette import partition_hue, swatch
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.shown_changes import has_change_inside
from graphscope.drawing.scene.union import Item, Level, Link
from graphscope.drawing.scene.wiring import Wiring
from graphscope.drawing.view import View
from graphscope.model import Partition

_MOST_ROWS = 12
_ROWS_OF_TOO_MANY = 6


def compose(level: Level, view: View) -> Scene:
    scene = Scene(Box(None, kind="root"))
    _fill(scene, scene.root, level, settings_for(level, view))
    return scene


def _fill(scene: Scene, frame: Box, level: Level, settings: Settings) -> None:
    plan = LevelPlan(level, settings)
    frame.plan = plan
    composer = Composer(scene, plan, settings)
    composer.add_parts(frame, plan.folding.fold(plan.parts))
    composer.note_hidden_paths()
    Wiring(scene, plan, composer.box_of).connect(plan.items)
    composer.add_unnamed_subgraphs(frame)


class Composer:
    """Makes the boxes of one level. A subgraph that is open gets a composer of its own."""

    def __init__(self, scene: Scene, plan: LevelPlan, settings: Settings) -> None:
        self.scene = scene
        self.plan = plan
        self.settings = settings
        self.view = settings.view
        self.box_of: dict[Item, Box] = {}
        """For each item its own box, or the fold that hides it."""

    def add_parts(self, frame: Box, parts: list[Drawn]) -> None:
        for part in parts:
            if isinstance(part, Item):
                self.box_of[part] = self.add_item(frame, part)
            elif isinstance(part, Opened):
                self._add_open_group(frame, part)
            else:
                self._add_closed_group(frame, part)

    def note_hidden_paths(self) -> None:
        """Inner levels come first, so a path keeps the innermost box that is drawn around it."""
        for path, holders in self.plan.holders.items():
            for holder in holders:
                if holder in self.box_of:
                    self.scene.hiding.setdefault(path, self.box_of[holder])

    def add_unnamed_subgraphs(self, frame: Box) -> None:
        """Methods, mostly. In a diff only those with a change start open."""
        for subgraph in self.plan.unnamed_subgraphs:
            by_default = subgraph.has_changes or not self.plan.level.has_changes
            if self._is_open(subgraph, by_default):
                self.add_open_subgraph(frame, subgraph)
            else:
                box = self.add_closed_subgraph(frame, subgraph)
                for path in self.settings.tracked.held_by(subgraph):
                    self.scene.hiding[path] = box

    def add_open_subgraph(self, frame: Box, subgraph: Level, get_attr: Item | None = None) -> None:
        box = Box(
            frame, kind="graph", key=subgraph.key, title=subgraph.name, part=subgraph, item=get_attr
        )
        lowered = subgraph.graph.lowered
        if lowered is not None:
            box.hue = partition_hue(lowered.tag or "0")
            origin = partition_title(lowered.tag, Partition(lowered.round))
            if origin:
                box.title += f" · {origin}"
        frame.children.append(box)
        for path in self.settings.tracked.held_by(subgraph):
            self.scene.hiding.pop(path, None)
        _fill(self.scene, box, subgraph, self.settings)

    def add_closed_subgraph(self, frame: Box, subgraph: Level) -> Box:
        counts = count_level(subgraph)
        shape = shapes.fold(subgraph.key, subgraph.name, subgraph.name, counts, hue=None)
        box = Box(frame, shape, "fold", counts.change, part=subgraph)
        frame.children.append(box)
        return box

    def _add_open_group(self, frame: Box, opened: Opened) -> None:
        group = opened.group
        box = Box(frame, kind=group.kind, key=group.key, title=group.title, hue=_hue(group))
        box.part = group
        box.below_flow = group.kind == "list"
        frame.children.append(box)
        self.add_parts(box, opened.children)

    def _add_closed_group(self, frame: Box, group: Group) -> None:
        counts = count_items(group.items)
        name = group.name if group.kind == "module" else group.title
        shape = shapes.fold(group.key, group.title, name, counts, _hue(group))
        box = Box(frame, shape, "fold", counts.change, below_flow=group.kind == "list", part=group)
        frame.children.append(box)
        self.box_of.update(dict.fromkeys(group.items, box))

    def add_item(self, frame: Box, item: Item) -> Box:
        in_diff = self.plan.level.has_changes
        box = Box(frame, change=item.change, below_flow=item.node.constant is not None, part=item)
        if in_diff and not item.change and has_change_inside(item):
            box.change = "changed"
        frame.children.append(box)
        repeats = self.plan.changes.repeats.get(item, 1)
        if item.dequantizes:
            box.kind = "badge"
            box.shape = shapes.badge(item, repeats)
            return box

        colour = swatch(item.node, self.view.colour)
        self.scene.swatches.add(colour)
        constants, bars = self._constants(item)
        for subgraph, get_attr in _subgraphs(item).items():
            if self._is_open(subgraph, self._starts_open(item, subgraph)):
                box.kind = "host"
                self.add_open_subgraph(box, subgraph, get_attr)
            else:
                bars.append(rows.bar(subgraph, get_attr))
        box.shape = shapes.op(
            item,
            constants,
            bars,
            colour,
            tinted=self.view.colour != "category",
            muted=in_diff and not box.change,
            repeats=repeats,
        )
        return box

    def _constants(self, item: Item) -> tuple[list[Link], list[rows.Bar]]:
        """The constants to show as rows, and a bar for the others if there are too many."""
        links = [link for link in item.rows if not link.source.inner]
        if len(links) <= _MOST_ROWS:
            return links, []
        changed_first = sorted(links, key=lambda link: not (link.change or link.source.change))
        rest = [link.source for link in changed_first[_ROWS_OF_TOO_MANY:]]
        paths = {member.path for constant in rest for member in constant.members()}
        key = f"{self.plan.level.key}rows:{item.node.name}"
        is_open = not paths.isdisjoint(self.settings.wanted) or self._is_open_in_view(key, False)
        bar = rows.Bar(key, "more constants", count_items(rest), is_open=is_open)
        return links if is_open else changed_first[:_ROWS_OF_TOO_MANY], [bar]

    def _starts_open(self, item: Item, subgraph: Level) -> bool:
        """A diff opens a subgraph for the changes in it. Else only a small picture opens one."""
        if self.plan.level.has_changes and not subgraph.change:
            return subgraph.has_changes and item in self.plan.changes.shown
        return self.settings.is_small

    def _is_open(self, subgraph: Level, by_default: bool) -> bool:
        if any(subgraph.holds(path) for path in self.settings.wanted):
            return True
        # The nodes of a new or a removed delegate are drawn on the other side of the diff.
        is_drawn_twice = subgraph.change is not None and subgraph.graph.lowered is not None
        return self._is_open_in_view(subgraph.key, by_default and not is_drawn_twice)

    def _is_open_in_view(self, key: str, by_default: bool) -> bool:
        if key in self.view.closed:
            return False
        if key in self.view.opened or self.view.expand == "all":
            return True
        return self.view.expand == "auto" and by_default


def _subgraphs(item: Item) -> dict[Level, Item | None]:
    """Each subgraph that opens in an item's box, with the `get_attr` through which it is read."""
    subgraphs: dict[Level, Item | None] = dict.fromkeys(item.inner)
    for link in item.rows:
        for subgraph in link.source.inner:
            subgraphs[subgraph] = link.source
    return subgraphs


def _hue(group: Group) -> str | None:
    return partition_hue(group.name) if group.kind == "partition" else None
