"""The public Diff."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphscope import model
from graphscope.analysis.diff import diff as analysis
from graphscope.analysis.diff.diff import Edge
from graphscope.analysis.diff.fields import ABSENT
from graphscope.analysis.quant import quant_op
from graphscope.analysis.reports.text import unified
from graphscope.api.display import Expand, Explorable, svg
from graphscope.api.naming import signs
from graphscope.api.snapshot import Node, lone_content
from graphscope.formats.paths import StrPath

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


@dataclass(frozen=True, slots=True, repr=False)
class Renamed:
    before: Node
    after: Node

    def __repr__(self) -> str:
        return f"<Renamed {self.before.path} → {self.after.path}>"


@dataclass(frozen=True, slots=True, repr=False)
class Changed:
    before: Node
    after: Node
    fields: Mapping[str, tuple[str, str]]
    """What differs, each with its old and its new text: `args`, `type`, `tag`, `meta`, ..."""

    def __repr__(self) -> str:
        return f"<Changed {self.after.path}: {', '.join(self.fields)}>"


class Diff(Explorable):
    """What differs between two graphs, subgraphs included. False when only names do."""

    def __init__(
        self, data: analysis.Diff, title: str, prefixes: tuple[str, str] = ("", "")
    ) -> None:
        self._data, self._title, self._prefixes = data, title, prefixes

    @property
    def added(self) -> list[Node]:
        return [
            Node(level.after.by_name[name], level.after, prefix)
            for _, prefix, level in self._levels()
            for name in level.added
        ]

    @property
    def removed(self) -> list[Node]:
        return [
            Node(level.before.by_name[name], level.before, prefix)
            for prefix, _, level in self._levels()
            for name in level.removed
        ]

    @property
    def changed(self) -> list[Changed]:
        return [
            Changed(before, after, _fields(level, after.name))
            for level, before, after in self._pairs(lambda level, _, new: new in level.changed)
        ]

    @property
    def renamed(self) -> list[Renamed]:
        """Every node that has another name now, whether or not it also changed."""
        return [Renamed(old, new) for _, old, new in self._pairs(lambda _, old, new: old != new)]

    @property
    def added_edges(self) -> list[Edge]:
        return [
            Edge(prefix + source, prefix + user)
            for _, prefix, level in self._levels()
            for source, user in level.added_edges
        ]

    @property
    def removed_edges(self) -> list[Edge]:
        return [
            Edge(prefix + source, prefix + user)
            for prefix, _, level in self._levels()
            for source, user in level.removed_edges
        ]

    def to_svg(self, path: StrPath | None = None, *, expand: Expand = "auto") -> str:
        """Returns the picture, and writes it to `path`. `expand="all"` folds nothing."""
        return svg(self._data, self._title, path, expand)

    def to_text(self) -> str:
        """A unified diff of FX code, in which a rename is no change."""
        return unified(self._data)

    def _levels(self) -> list[tuple[str, str, analysis.Diff]]:
        return list(self._data.levels(*self._prefixes))

    def _pairs(
        self, wanted: Callable[[analysis.Diff, str, str], bool]
    ) -> list[tuple[analysis.Diff, Node, Node]]:
        return [
            (
                level,
                Node(level.before.by_name[level.sources[name]], level.before, old_prefix),
                Node(node, level.after, prefix),
            )
            for old_prefix, prefix, level in self._levels()
            for name, node in level.after.by_name.items()
            if name in level.sources and wanted(level, level.sources[name], name)
        ]

    def _content(self) -> "Content":
        before = None if self._data.before is analysis.NO_GRAPH else self._data.before
        return lone_content(self._title, before, self._data.after, self._data.lineage)

    def __bool__(self) -> bool:
        return bool(self._data)

    def __repr__(self) -> str:
        return f"<Diff {signs(self._data.counts)}>"


def _fields(level: analysis.Diff, name: str) -> Mapping[str, tuple[str, str]]:
    changes = level.changed[name]
    fields = {}
    for category in dict.fromkeys(change.field for change in changes):
        alike = [change for change in changes if change.field == category]
        if [change.name for change in alike] == [category]:
            fields[category] = alike[0].before, alike[0].after
        else:
            fields[category] = (
                ", ".join(f"{c.name}={c.before}" for c in alike if c.before != ABSENT) or ABSENT,
                ", ".join(f"{c.name}={c.after}" for c in alike if c.after != ABSENT) or ABSENT,
            )
    if "args" in fields and quant_op(level.after.by_name[name]):
        fields.setdefault("quant", fields["args"])
    return model.FrozenDict(fields)
