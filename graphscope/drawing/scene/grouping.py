"""Nests the items of one level in groups: modules, partitions, and bands of what has neither."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, groupby
from typing import Literal, TypeAlias

from graphscope.drawing.scene.captions import op_name, partition_title
from graphscope.drawing.scene.convex import gather
from graphscope.drawing.scene.drawn_modules import DrawnModules, Module, common, series_of
from graphscope.drawing.scene.union import Item, Level
from graphscope.model import Graph, Lowered, Partition

FRAMELESS = 20
"""A graph of so few boxes is clearer without frames for its modules."""
FEWEST_UNUSED = 3
_SMALLEST_MODULE = 3
_WRAPPER_SHARE = 0.9
_MOST_CHILDREN = 90
_MOST_ABREAST = 12
_BAND = 32
_MOST_BANDS = 12

Part: TypeAlias = "Item | Group"


@dataclass(eq=False)
class Group:
    key: str
    kind: Literal["module", "partition", "band", "run", "aside"]
    title: str
    items: list[Item]
    make_children: Callable[[], list[Part]]
    """Most groups of a large graph are never opened."""
    name: str = ""
    """A module's full name, or a partition's tag."""

    @cached_property
    def children(self) -> list[Part]:
        """In topological order."""
        return self.make_children()

    @cached_property
    def series(self) -> str | None:
        """Equal for like siblings. All bands are alike, but they do not fold as a run."""
        if self.kind == "band":
            return ""
        stem = series_of(self.name) if self.kind == "module" else None
        return None if stem is None else f"{stem}#"


def items_of(parts: Iterable[Part]) -> list[Item]:
    items: list[Item] = []
    for part in parts:
        items += (part,) if isinstance(part, Item) else part.items
    return items


def segment(level: Level, kind: Literal["band", "run"], parts: list[Part]) -> Group:
    """A group of neighbours in topological order, named for its first and its last."""
    named = [part for part in parts if _is_landmark(part)] or parts[:1]
    first = _title(named[0], kind).partition(" … ")[0]
    last = _title(named[-1], kind).rpartition(" … ")[2]
    stem = first.rstrip("0123456789")
    if stem != first and last.rstrip("0123456789") == stem and stem.endswith("."):
        last = last[len(stem) :]
    title = f"{first} …" if len(named) == 1 else f"{first} … {last}"
    ends = (p.key if isinstance(p, Group) else p.node.name for p in (parts[0], parts[-1]))
    key = f"{level.key}{kind}:{'..'.join(ends)}"
    return Group(key, kind, title, items_of(parts), lambda: parts)


def _is_landmark(part: Part) -> bool:
    if isinstance(part, Group):
        return True
    return not (part.dequantizes or part.node.constant or part.node.target == "operator.getitem")


def _title(part: Part, within: str) -> str:
    if isinstance(part, Item):
        # Bands tend to begin and end with the same ops, so only the nodes' names tell them apart.
        return part.node.name if within == "band" else op_name(part.node)
    return part.name if part.kind == "partition" else part.title


def grouped(level: Level, items: list[Item], modules: DrawnModules) -> list[Part]:
    """The outermost parts of a level, in topological order."""
    read = {link.source for item in items for link in item.inputs}
    unused = [i for i in items if i.node.constant and not i.inputs and i not in read]
    aside: list[Part] = []
    if len(unused) >= FEWEST_UNUSED:
        key, members = f"{level.key}unused:", set(unused)
        aside = [Group(key, "aside", "unused constants", unused, lambda: [*unused])]
        items = [item for item in items if item not in members]
    nesting = _Nesting(level, items, modules if len(items) > FRAMELESS else {})
    return nesting.nest(nesting.partitioned(items), 0) + aside


class _Nesting:
    """Partitions are gathered first and then move as one, so that no module cuts one in two."""

    def __init__(self, level: Level, items: list[Item], modules: DrawnModules) -> None:
        self.level = level
        self.reads: dict[Part, Sequence[Part]] = {
            item: [link.source for link in item.inputs] for item in items
        }
        self.outer_reads = self.reads
        self.modules: dict[Part, Module] = {item: modules.get(item, ()) for item in items}

    def partitioned(self, items: list[Item]) -> list[Part]:
        # A delegate's frame already stands for its tag. Its inputs copy their producers' tags.
        lowered = self.level.graph.lowered
        used = {item.node.tag for item in items if item.node.op != "placeholder"}
        used -= {None, lowered.tag if lowered else None}
        if lowered and not lowered.tag:
            used = set()
        tags = [i.taken_by or (i.node.tag if i.node.tag in used else None) for i in items]
        if not any(tags):
            return list(items)
        pieces = gather(items, tags, self.reads)
        totals = Counter(tag for tag, _ in pieces)
        seen: Counter[str | Level] = Counter()
        parts: list[Part] = []
        part_of: dict[Part, Part] = {}
        for tag, members in pieces:
            part = members[0]
            if tag is not None:
                seen[tag] += 1
                part = self._partition(tag, members, seen[tag], totals[tag])
            parts.append(part)
            part_of.update(dict.fromkeys(members, part))
        self.outer_reads = {
            part: [part_of[s] for m in members for s in self.reads[m] if part_of[s] is not part]
            for part, (_, members) in zip(parts, pieces, strict=True)
        }
        return parts

    def _partition(self, of: str | Level, members: list[Part], piece: int, pieces: int) -> Group:
        """Of a tag, or of what went into a delegate or a submodule."""
        if isinstance(of, str):
            subject = self.level.subject
            sides = [subject] if isinstance(subject, Graph) else [subject.after, subject.before]
            origin = next((side.partitions[of] for side in sides if of in side.partitions), None)
            tag, title = of, partition_title(of, origin)
        else:
            lowered = of.graph.lowered or Lowered("")
            tag, origin = lowered.tag or of.name, Partition(lowered.round)
            title = f"{partition_title(lowered.tag or 'partition', origin)} → {of.name}"
        title += f" · part {piece} of {pieces}" * (pieces > 1)
        module = common(self.modules[member] for member in members)
        key = f"{self.level.key}tag:{origin.round if origin else None}:{tag}"
        key += "" if isinstance(of, str) else f":{of.name}"

        def children() -> list[Part]:
            if len(members) <= FRAMELESS:
                return members
            return self.nest(members, len(module), key + "/")

        group = Group(_numbered(key, piece), "partition", title, items_of(members), children, tag)
        self.modules[group] = module
        return group

    def nest(self, parts: list[Part], depth: int, within: str = "") -> list[Part]:
        """`within` starts the keys of the modules inside a partition, or inside a later piece."""
        modules = [self.modules[part] for part in parts]
        depths = _depths_past_wrappers(parts, modules, depth)
        named = {module: module[at] if at < len(module) else None for module, at in depths.items()}
        if not any(named.values()):
            return _banded(self.level, parts)
        reads = self.reads if "tag:" in within else self.outer_reads
        seen: Counter[str] = Counter()
        children: list[Part] = []
        for name, members in gather(parts, [named[module] for module in modules], reads):
            if name is None or len(members) == 1 or len(items_of(members)) < _SMALLEST_MODULE:
                children += members
            else:
                seen[name] += 1
                module = self.modules[members[0]]
                children.append(
                    self._module(module[: depths[module] + 1], members, within, seen[name])
                )
        return _banded(self.level, children)

    def _module(self, module: Module, members: list[Part], within: str, piece: int) -> Group:
        name = module[-1]
        key = _numbered(f"{within or self.level.key}module:{name}", piece)
        inner = within if piece == 1 else f"{key}/"
        title = name.removeprefix(f"{module[-2]}.") if len(module) > 1 else name
        if title.isdigit():
            title = ".".join(name.split(".")[-2:])
        children = partial(self.nest, members, len(module), inner)
        return Group(key, "module", title, items_of(members), children, name)


def _depths_past_wrappers(
    parts: list[Part], modules: list[Module], depth: int
) -> dict[Module, int]:
    """A module that holds nearly everything gets no frame: what is in it moves up."""
    sizes = Counter(modules)
    for part, module in zip(parts, modules, strict=True):
        if isinstance(part, Group):
            sizes[module] += len(part.items) - 1
        elif not module and part.node.op in ("placeholder", "output"):
            sizes[module] -= 1
    total = sizes.total()
    depths = dict.fromkeys(sizes, depth)
    while True:
        shares: Counter[str] = Counter()
        for module, size in sizes.items():
            if depths[module] == depth < len(module):
                shares[module[depth]] += size
        if not shares or max(shares.values()) < _WRAPPER_SHARE * total:
            return depths
        ((wrapper, total),) = shares.most_common(1)
        for module, at in depths.items():
            if at == depth < len(module) and module[depth] == wrapper:
                depths[module] += 1
        depth += 1


def _numbered(key: str, piece: int) -> str:
    return key if piece == 1 else f"{key}#{piece}"


def _abreast(part: Part) -> tuple[str, Item | None] | None:
    """Equal for boxes that would stand side by side: a cache's inputs, a delegate's results."""
    if isinstance(part, Group):
        return None
    if part.node.op == "placeholder" and part.node.constant is None:
        return "inputs", None
    if part.node.target == "operator.getitem" and len(part.inputs) == 1:
        return "results", part.inputs[0].source
    return None


def _row(level: Level, kind: tuple[str, Item | None] | None, parts: list[Part]) -> list[Part]:
    if kind is None or len(parts) <= _MOST_ABREAST:
        return parts
    items = items_of(parts)
    key = f"{level.key}{kind[0]}:{items[0].node.name}"
    return [Group(key, "aside", kind[0], items, lambda: parts)]


def _banded(level: Level, parts: list[Part]) -> list[Part]:
    """Cuts a long list into bands. A series of like modules is left whole: it folds as a run."""
    if len(parts) > _MOST_ABREAST:
        parts = [p for kind, run in groupby(parts, _abreast) for p in _row(level, kind, [*run])]
    if len(parts) <= _MOST_CHILDREN:
        return parts
    series = [i for i, part in enumerate(parts) if isinstance(part, Group) and part.series]
    in_series = len(items_of(parts[index] for index in series))
    if len(series) < 3 or 2 * in_series < len(items_of(parts)):
        return _bands(level, parts)
    banded: list[Part] = []
    for like, run in groupby(parts, lambda part: isinstance(part, Group) and bool(part.series)):
        others = list(run)
        banded += others if like or len(others) <= _MOST_CHILDREN else _bands(level, others)
    return banded


def _bands(level: Level, parts: list[Part]) -> list[Part]:
    """Each cut is near its even share, where the fewest values are live."""
    if len(parts) < 2 * _BAND:
        return parts
    position = {item: index for index, part in enumerate(parts) for item in items_of([part])}
    last_read = {
        link.source: index
        for item, index in position.items()
        for link in item.inputs
        if link.source in position
    }
    births = [0] * (len(parts) + 1)
    for source, index in last_read.items():
        births[position[source] + 1] += 1
        births[index + 1] -= 1
    live = list(accumulate(births))
    count = min(_MOST_BANDS, len(parts) // _BAND)
    play = len(parts) // count // 3
    cuts = [0]
    for even in (len(parts) * band // count for band in range(1, count)):
        near = sorted(range(even - play, even + play + 1), key=lambda cut: abs(cut - even))
        cuts.append(min(near, key=live.__getitem__))
    bands: list[Part] = []
    for start, stop in zip(cuts, [*cuts[1:], len(parts)], strict=True):
        band = segment(level, "band", parts[start:stop])
        band.make_children = partial(_bands, level, parts[start:stop])
        bands.append(band)
    return bands
