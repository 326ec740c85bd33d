"""The public Diff."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphscope import model
from graphscope.analysis.diff import diff as analysis
from graphscope.analysis.diff.diff import Edge
from graphscope.analysis.diff.fields import ABSENT, FieldChange
from graphscope.analysis.quant import quant_op
from graphscope.analysis.reports.text import unified
from graphscope.api.display import Expand, Explorable, svg
from graphscope.api.naming import signs
from graphscope.api.snapshot import Node, lone_content
from graphscope.formats.paths import StrPath
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


@dataclass(frozen=True, slots=True, repr=False)
class Renamed:
    before: Node
    after: Node

    def __repr__(self) -> str:
        return visible(f"<Renamed {self.before.path} → {self.after.path}>")


@dataclass(frozen=True, slots=True, repr=False)
class Changed:
    before: Node
    after: Node
    fields: Mapping[str, tuple[str, str]]
    """What differs, each with its old and its new text: `args`, `type`, `tag`, `meta`, ..."""

    def __repr__(self) -> str:
        return visible(f"<Changed {self.after.path}: {', '.join(self.fields)}>")


class Diff(Explorable):
    """What differs between two graphs, subgraphs included. False when only names do."""

    def __init__(
        self, data: analysis.Diff, title: str, prefixes: tuple[str, str] = ("", "")
    ) -> None:
        """`prefixes` begin the paths of the two graphs' nodes, where those are subgraphs."""
        self._data = data
        self._title = title
        self._prefixes = prefixes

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
            for level, before, after in self._matched()
            if after.name in level.changed
        ]

    @property
    def renamed(self) -> list[Renamed]:
        """Every node that has another name now, whether or not it also changed."""
        return [Renamed(old, new) for _, old, new in self._matched() if old.name != new.name]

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

    def _matched(self) -> Iterator[tuple[analysis.Diff, Node, Node]]:
        """Yields each node that both graphs have: its level, as it was, and as it is."""
        for old_prefix, new_prefix, level in self._levels():
            for name, new in level.after.by_name.items():
                if name in level.sources:
                    old = level.before.by_name[level.sources[name]]
                    before = Node(old, level.before, old_prefix)
                    yield level, before, Node(new, level.after, new_prefix)

    def _content(self) -> "Content":
        before = None if self._data.before is analysis.NO_GRAPH else self._data.before
        return lone_content(self._title, before, self._data.after, self._data.lineage)

    def __bool__(self) -> bool:
        return bool(self._data)

    def __repr__(self) -> str:
        return f"<Diff {signs(self._data.counts)}>"


def _fields(level: analysis.Diff, name: str) -> Mapping[str, tuple[str, str]]:
    by_field: dict[str, list[FieldChange]] = {}
    for change in level.changed[name]:
        by_field.setdefault(change.field, []).append(change)
    fields = {field: _old_and_new(field, changes) for field, changes in by_field.items()}
    if "args" in fields and quant_op(level.after.by_name[name]):
        fields.setdefault("quant", fields["args"])
    return model.FrozenDict(fields)


def _old_and_new(field: str, changes: list[FieldChange]) -> tuple[str, str]:
    """A field with several entries, as `args` has, names those that differ: `dim=0, keep=True`."""
    if len(changes) == 1 and changes[0].name == field:
        return changes[0].before, changes[0].after
    old = [f"{change.name}={change.before}" for change in changes if change.before != ABSENT]
    new = [f"{change.name}={change.after}" for change in changes if change.after != ABSENT]
    return ", ".join(old) or ABSENT, ", ".join(new) or ABSENT
