"""Nests the items of one level in groups: modules, partitions, and bands of what has neither."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, groupby, pairwise
from typing import Literal, NamedTuple, TypeAlias

from graphscope.drawing.scene.captions import op_name, partition_title
from graphscope.drawing.scene.convex import gather
from graphscope.drawing.scene.drawn_modules import (
    DrawnModules,
    Module,
    common,
    is_getitem,
    is_input,
    series_of,
)
from graphscope.drawing.scene.union import Item, Level
from graphscope.model import Graph, Lowered, Partition

FRAMELESS = 20
"""A graph of so few boxes is clearer without frames for its modules."""
FEWEST_UNUSED = 3
_SMALLEST_MODULE = 3
_WRAPPER_SHARE = 0.9
_MOST_CHILDREN = 90
_MOST_SIDE_BY_SIDE = 12
_BAND = 32
_MOST_BANDS = 12

Part: TypeAlias = "Item | Group"
Reads: TypeAlias = "Mapping[Part, Sequence[Part]]"
"""For each part, the parts that it reads."""


@dataclass(eq=False)
class Group:
    """Items that can be folded into one box.

    A band is a stretch of a long graph that has no modules. A run is a stretch of siblings that
    are folded together. A list holds like boxes that would crowd the picture, such as many inputs.
    """

    key: str
    kind: Literal["module", "partition", "band", "run", "list"]
    title: str
    items: list[Item]
    make_children: Callable[[], list[Part]]
    """Called only when needed, since most groups of a large graph are never opened."""
    name: str = ""
    """A module's full name, or a partition's tag."""
    end_names: tuple[str, ...] = ()
    """For a band or a run, the names of its first and its last part."""

    @cached_property
    def children(self) -> list[Part]:
        """In topological order."""
        return self.make_children()

    @cached_property
    def series(self) -> str | None:
        """Equal for like siblings: for the layers of one stack, and for all bands."""
        if self.kind == "band":
            return "bands"
        stem = series_of(self.name) if self.kind == "module" else None
        return None if stem is None else f"{stem}#"


def is_in_series(part: Part) -> bool:
    """Whether it is a numbered module, which can fold with its like siblings."""
    return isinstance(part, Group) and part.kind == "module" and part.series is not None


def items_of(parts: Iterable[Part]) -> list[Item]:
    items: list[Item] = []
    for part in parts:
        if isinstance(part, Item):
            items.append(part)
        else:
            items += part.items
    return items


def neighbours_group(level: Level, kind: Literal["band", "run"], parts: list[Part]) -> Group:
    """A group of neighbours in topological order, named for its first and its last."""
    landmarks = [part for part in parts if _is_landmark(part)]
    if not landmarks:
        landmarks = parts[:1]
    first = _names(landmarks[0], kind)[0]
    last = _names(landmarks[-1], kind)[-1]
    title = f"{first} …" if len(landmarks) == 1 else f"{first} … {_without_stem(last, first)}"
    key = f"{level.key}{kind}:{_identity(parts[0])}..{_identity(parts[-1])}"
    return Group(key, kind, title, items_of(parts), lambda: parts, end_names=(first, last))


def _is_landmark(part: Part) -> bool:
    """Whether it is worth naming a group for."""
    if isinstance(part, Group):
        return True
    return not (part.dequantizes or part.node.constant or is_getitem(part.node))


def _names(part: Part, within: Literal["band", "run"]) -> tuple[str, ...]:
    """What a part goes by in the title of a group around it: one name, or those of its ends."""
    if isinstance(part, Item):
        # Bands tend to begin and end with the same ops, so only the nodes' names tell them apart.
        return (part.node.name if within == "band" else op_name(part.node),)
    if part.end_names:
        return part.end_names
    return (part.name if part.kind == "partition" else part.title,)


def _without_stem(last: str, first: str) -> str:
    """`31` for `layers.31` after `layers.1`."""
    stem = first.rstrip("0123456789")
    if stem != first and stem.endswith(".") and last.rstrip("0123456789") == stem:
        return last.removeprefix(stem)
    return last


def _identity(part: Part) -> str:
    return part.key if isinstance(part, Group) else part.node.name


def grouped(level: Level, items: list[Item], modules: DrawnModules) -> list[Part]:
    """The outermost parts of a level, in topological order."""
    read = {link.source for item in items for link in item.inputs}
    unused = [item for item in items if item.node.constant and not item.inputs and item not in read]
    if len(unused) < FEWEST_UNUSED:
        return _Nesting(level, items, modules).outermost()
    unused_set = set(unused)
    used = [item for item in items if item not in unused_set]
    key = f"{level.key}unused:"
    unused_group = Group(key, "list", "unused constants", unused, lambda: [*unused])
    return [*_Nesting(level, used, modules).outermost(), unused_group]


class _Nesting:
    """Partitions are gathered first and then move as one, so that no module cuts one in two."""

    def __init__(self, level: Level, items: list[Item], modules: DrawnModules) -> None:
        self.level = level
        self.items = items
        self.item_reads: Reads = {item: [link.source for link in item.inputs] for item in items}
        if len(items) <= FRAMELESS:
            modules = {}
        self.modules: dict[Part, Module] = {item: modules.get(item, ()) for item in items}

    def outermost(self) -> list[Part]:
        keys = self._partition_keys()
        if all(key is None for key in keys):
            return self._nest(list(self.items), self.item_reads, depth=0)
        pieces = gather(self.items, keys, self.item_reads)
        totals = Counter(piece.key for piece in pieces)
        seen: Counter[str | Level] = Counter()
        part_of: dict[Part, Part] = {}
        reads: dict[Part, list[Part]] = {}
        for piece in pieces:
            part = piece.members[0]
            if piece.key is not None:
                seen[piece.key] += 1
                part = self._partition(piece.key, piece.members, seen[piece.key], totals[piece.key])
            part_of.update(dict.fromkeys(piece.members, part))
            sources = [
                part_of[source] for item in piece.members for source in self.item_reads[item]
            ]
            reads[part] = [source for source in sources if source is not part]
        return self._nest(list(reads), reads, depth=0)

    def _partition_keys(self) -> list[str | Level | None]:
        """For each item, the delegate or submodule that took it, else the tag to frame it with."""
        # An input only copies the tag of its producer.
        tags = {item.node.tag for item in self.items if item.node.op != "placeholder"}
        # A delegate's own frame already stands for its tag. If that is unknown, it may be any.
        lowered = self.level.graph.lowered
        if lowered is not None:
            tags = tags - {lowered.tag} if lowered.tag else set()
        keys: list[str | Level | None] = []
        for item in self.items:
            if item.taken_by is not None:
                keys.append(item.taken_by)
            else:
                keys.append(item.node.tag if item.node.tag in tags else None)
        return keys

    def _partition(self, owner: str | Level, members: list[Part], piece: int, pieces: int) -> Group:
        """The nodes with one tag, or the removed nodes that went into one subgraph."""
        if isinstance(owner, str):
            tag = owner
            origin = _origin_of_tag(self.level, tag)
            title = partition_title(tag, origin)
            key = f"{self.level.key}tag:{origin.round}:{tag}"
        else:
            lowered = owner.graph.lowered or Lowered("")
            tag = lowered.tag or owner.name
            origin = Partition(lowered.round)
            title = f"{partition_title(lowered.tag or 'partition', origin)} → {owner.name}"
            key = f"{self.level.key}tag:{origin.round}:{tag}:{owner.name}"
        if pieces > 1:
            title += f" · part {piece} of {pieces}"
        module = common(self.modules[member] for member in members)

        def children() -> list[Part]:
            if len(members) <= FRAMELESS:
                return members
            return self._nest(members, self.item_reads, len(module), f"{key}/")

        group = Group(_numbered(key, piece), "partition", title, items_of(members), children, tag)
        self.modules[group] = module
        return group

    def _nest(
        self, parts: list[Part], reads: Reads, depth: int, key_prefix: str | None = None
    ) -> list[Part]:
        """Gathers parts into the modules at `depth` of their module stacks.

        `key_prefix` tells a module inside a partition, or inside a later piece, from its namesake.
        """
        if key_prefix is None:
            key_prefix = self.level.key
        stacks = [self.modules[part] for part in parts]
        framed = _modules_to_frame(parts, stacks, depth)
        if not framed:
            return _banded(self.level, parts)
        names = [framed[stack][-1] if stack in framed else None for stack in stacks]
        seen: Counter[str] = Counter()
        children: list[Part] = []
        for piece in gather(parts, names, reads):
            members = piece.members
            if piece.key is None or len(members) == 1 or len(items_of(members)) < _SMALLEST_MODULE:
                children += members
                continue
            seen[piece.key] += 1
            module = framed[self.modules[members[0]]]
            key = _numbered(f"{key_prefix}module:{piece.key}", seen[piece.key])
            inner_prefix = key_prefix if seen[piece.key] == 1 else f"{key}/"
            inside = partial(self._nest, members, reads, len(module), inner_prefix)
            title = _module_title(module)
            children.append(Group(key, "module", title, items_of(members), inside, piece.key))
        return _banded(self.level, children)


def _origin_of_tag(level: Level, tag: str) -> Partition:
    subject = level.subject
    graphs = [subject] if isinstance(subject, Graph) else [subject.after, subject.before]
    for graph in graphs:
        if tag in graph.partitions:
            return graph.partitions[tag]
    return Partition()


def _module_title(module: Module) -> str:
    """Its name within its parent. A bare number keeps the name of its list: `layers.0`."""
    name = module[-1]
    title = name.removeprefix(f"{module[-2]}.") if len(module) > 1 else name
    if title.isdigit():
        return ".".join(name.split(".")[-2:])
    return title


def _modules_to_frame(parts: list[Part], stacks: list[Module], depth: int) -> dict[Module, Module]:
    """For each module stack that goes deeper than `depth`, the module that is framed next.

    A module that holds nearly everything gets no frame: what is in it moves up.
    """
    sizes = Counter(stacks)
    for part, stack in zip(parts, stacks, strict=True):
        if isinstance(part, Group):
            sizes[stack] += len(part.items) - 1
        elif not stack and part.node.op in ("placeholder", "output"):
            sizes[stack] -= 1
    total = sizes.total()
    framed: dict[Module, Module] = {}
    deeper = [stack for stack in sizes if len(stack) > depth]
    while deeper:
        shares: Counter[str] = Counter()
        for stack in deeper:
            shares[stack[depth]] += sizes[stack]
            framed[stack] = stack[: depth + 1]
        largest = max(shares, key=shares.__getitem__)
        if shares[largest] < _WRAPPER_SHARE * total:
            break
        wrapped = [stack for stack in deeper if stack[depth] == largest]
        for stack in wrapped:
            del framed[stack]
        total = shares[largest]
        depth += 1
        deeper = [stack for stack in wrapped if len(stack) > depth]
    return framed


def _numbered(key: str, piece: int) -> str:
    return key if piece == 1 else f"{key}#{piece}"


class _Alike(NamedTuple):
    """Equal for boxes that would stand side by side: a cache's inputs, a delegate's results."""

    title: str
    producer: Item | None = None


def _alike(part: Part) -> _Alike | None:
    if isinstance(part, Group):
        return None
    if is_input(part.node):
        return _Alike("inputs")
    if is_getitem(part.node) and len(part.inputs) == 1:
        return _Alike("results", part.inputs[0].source)
    return None


def _with_lists(level: Level, parts: list[Part]) -> list[Part]:
    """Makes a group of each long stretch of boxes that would stand side by side."""
    result: list[Part] = []
    for alike, stretch in groupby(parts, _alike):
        members = list(stretch)
        if alike is None or len(members) <= _MOST_SIDE_BY_SIDE:
            result += members
        else:
            items = items_of(members)
            key = f"{level.key}{alike.title}:{items[0].node.name}"
            result.append(Group(key, "list", alike.title, items, members.copy))
    return result


def _banded(level: Level, parts: list[Part]) -> list[Part]:
    """Cuts a long list into bands. A series of like modules is left whole: it folds as a run."""
    if len(parts) > _MOST_SIDE_BY_SIDE:
        parts = _with_lists(level, parts)
    if len(parts) <= _MOST_CHILDREN:
        return parts
    series = [part for part in parts if is_in_series(part)]
    if len(series) < 3 or 2 * len(items_of(series)) < len(items_of(parts)):
        return _bands(level, parts)
    banded: list[Part] = []
    for in_series, stretch in groupby(parts, is_in_series):
        members = list(stretch)
        if in_series or len(members) <= _MOST_CHILDREN:
            banded += members
        else:
            banded += _bands(level, members)
    return banded


def _bands(level: Level, parts: list[Part]) -> list[Part]:
    """Each cut is near its even share, where the fewest values are live."""
    if len(parts) < 2 * _BAND:
        return parts
    live = _live_values(parts)
    count = min(_MOST_BANDS, len(parts) // _BAND)
    leeway = len(parts) // count // 3
    cuts = [0]
    for number in range(1, count):
        even = len(parts) * number // count
        candidates = range(even - leeway, even + leeway + 1)
        cuts.append(min(candidates, key=lambda cut: (live[cut], abs(cut - even))))
    cuts.append(len(parts))
    bands: list[Part] = []
    for start, stop in pairwise(cuts):
        band = neighbours_group(level, "band", parts[start:stop])
        band.make_children = partial(_bands, level, parts[start:stop])
        bands.append(band)
    return bands


def _live_values(parts: list[Part]) -> list[int]:
    """For a cut before each part, how many values are made above it and read below it."""
    position = {item: index for index, part in enumerate(parts) for item in items_of([part])}
    last_read = {}
    for item, index in position.items():
        for link in item.inputs:
            if link.source in position:
                last_read[link.source] = index
    growth = [0] * (len(parts) + 1)
    for source, index in last_read.items():
        growth[position[source] + 1] += 1
        growth[index + 1] -= 1
    return list(accumulate(growth))
