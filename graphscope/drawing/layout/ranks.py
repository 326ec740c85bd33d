"""Sorts a tile's blocks into ranks, and gives each net a lane through the ranks that it passes."""

from math import isqrt
from typing import NamedTuple

from graphscope.drawing.layout.tile import ANYWHERE, BORDER, End, Tile

LANE_WIDTH = 2
_ROW_OF_LONERS = 4
_TALL = 120


class Hop(NamedTuple):
    """A piece of a net, from a vertex to one in the next rank."""

    net: int
    upper: int
    lower: int
    upper_port: int | None
    lower_port: int | None
    """Offsets from the vertices' centres; None where the router may choose."""
    weight: int
    """How much it matters that it is straight."""


class Ranking(NamedTuple):
    """The first vertices are the blocks, the others lanes. The outer ranks are the border."""

    ranks: list[int]
    widths: list[int]
    hops: list[Hop]
    last: int


def ranking(tile: Tile) -> Ranking:
    ranks = _block_ranks(tile)
    last = max(ranks, default=0) + 1
    widths = [block.width for block in tile.blocks]
    hops: list[Hop] = []

    def lane(rank: int) -> int:
        ranks.append(rank)
        widths.append(LANE_WIDTH)
        return len(ranks) - 1

    for index, net in enumerate(tile.nets):
        source, port = net.source
        upper = lane(0) if source == BORDER else source
        offset = 0 if source == BORDER else None
        if port != ANYWHERE:
            offset = tile.blocks[source].exits[port]
        by_rank: dict[int, list[End]] = {}
        for end in net.targets:
            by_rank.setdefault(last if end.block == BORDER else ranks[end.block], []).append(end)
        deepest = max(by_rank)
        for rank in range(ranks[upper] + 1, deepest + 1):
            for block, port in by_rank.get(rank, ()):
                if block == BORDER:
                    hops.append(Hop(index, upper, lane(last), offset, 0, 8))
                    continue
                entry = None if port == ANYWHERE else tile.blocks[block].entries[port]
                weight = 1 if not net.drawn else 4 if upper == source or rank == 1 else 2
                hops.append(Hop(index, upper, block, offset, entry, weight))
            if rank < deepest:
                # Where a net forks at its start, the main flow goes straight and the bypass bends.
                starts = upper == source or rank == 1
                weight = 1 if not net.drawn else 2 if starts else 12
                hops.append(Hop(index, upper, lane(rank), offset, 0, weight))
                upper, offset = hops[-1].lower, 0
    return Ranking(ranks, widths, hops, last)


def _block_ranks(tile: Tile) -> list[int]:
    count = len(tile.blocks)
    readers: list[list[int]] = [[] for _ in range(count)]
    sources: list[set[int]] = [set() for _ in range(count)]
    linked = set()
    for index, net in enumerate(tile.nets):
        source = net.source.block
        linked.add(source)
        for block, _ in net.targets:
            linked.add(block)
            if block != BORDER:
                sources[block].add(source if source != BORDER else -1 - index)
                if source != BORDER:
                    readers[source].append(block)
    ranks = [1] * count
    for block in range(count):
        for reader in readers[block]:
            ranks[reader] = max(ranks[reader], ranks[block] + 1)
    # What hangs from no fork, as a chain from a weight does, sinks to where it is read.
    held = [bool(above) and min(above) < 0 for above in sources]
    for block in range(count):
        held[block] |= any(s >= 0 and (held[s] or len(readers[s]) > 1) for s in sources[block])
    for block in reversed(range(count)):
        if readers[block] and not held[block]:
            ranks[block] = min(ranks[reader] for reader in readers[block]) - 1
    # Blocks with no edge at all fill columns, not one endless row. Beside a flow they must not
    # stretch its ranks, so a tall one goes below.
    loners = [block for block in range(count) if block not in linked]
    depth = max(ranks, default=1)
    column = max(depth, 2 * isqrt(len(loners)) if len(loners) > _ROW_OF_LONERS else 1)
    below = [
        b for b in loners if linked and (tile.blocks[b].aside or tile.blocks[b].height > _TALL)
    ]
    for position, block in enumerate(loners):
        ranks[block] = 1 + position % column
    for position, block in enumerate(below):
        ranks[block] = depth + 1 + position
    without_gaps = {rank: index for index, rank in enumerate(sorted(set(ranks)), 1)}
    return [without_gaps[rank] for rank in ranks]
