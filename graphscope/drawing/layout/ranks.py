"""Sorts a tile's blocks into ranks, and gives each net a lane through the ranks that it passes."""

from math import isqrt
from typing import NamedTuple

from graphscope.drawing.layout.tile import ANYWHERE, BORDER, End, Net, Tile

LANE_WIDTH = 2
_MOST_UNCONNECTED_IN_A_ROW = 4
_EXIT_WEIGHT = 8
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

    @property
    def upper_offset(self) -> int:
        """The port, or the centre where the router has yet to choose."""
        return 0 if self.upper_port is None else self.upper_port

    @property
    def lower_offset(self) -> int:
        return 0 if self.lower_port is None else self.lower_port


class Ranking(NamedTuple):
    """The first vertices are the blocks, and the others are lanes."""

    ranks: list[int]
    widths: list[int]
    hops: list[Hop]
    last: int
    """The rank of the tile's bottom edge. That of its top edge is 0."""


def ranking(tile: Tile) -> Ranking:
    ranks = _block_ranks(tile)
    widths = [block.width for block in tile.blocks]
    ranked = Ranking(ranks, widths, hops=[], last=max(ranks, default=0) + 1)
    for index in range(len(tile.nets)):
        _add_net(ranked, tile, index)
    return ranked


def _add_lane(ranked: Ranking, rank: int) -> int:
    ranked.ranks.append(rank)
    ranked.widths.append(LANE_WIDTH)
    return len(ranked.ranks) - 1


def _add_net(ranked: Ranking, tile: Tile, index: int) -> None:
    """Runs a trunk of lanes down to the net's deepest target, with a branch to each target."""
    net = tile.nets[index]
    upper = net.source.block
    upper_port = None
    if net.source.block == BORDER:
        upper = _add_lane(ranked, 0)
        upper_port = 0
    elif net.source.port != ANYWHERE:
        upper_port = tile.blocks[upper].exits[net.source.port]

    targets_by_rank: dict[int, list[End]] = {}
    for target in net.targets:
        rank = ranked.last if target.block == BORDER else ranked.ranks[target.block]
        targets_by_rank.setdefault(rank, []).append(target)
    first = ranked.ranks[upper] + 1
    deepest = max(targets_by_rank)

    for rank in range(first, deepest + 1):
        for target in targets_by_rank.get(rank, ()):
            if target.block == BORDER:
                lane = _add_lane(ranked, rank)
                ranked.hops.append(Hop(index, upper, lane, upper_port, 0, _EXIT_WEIGHT))
                continue
            lower_port = None
            if target.port != ANYWHERE:
                lower_port = tile.blocks[target.block].entries[target.port]
            weight = _weight(net, is_first=rank == first, to_lane=False)
            ranked.hops.append(Hop(index, upper, target.block, upper_port, lower_port, weight))
        if rank < deepest:
            lane = _add_lane(ranked, rank)
            weight = _weight(net, is_first=rank == first, to_lane=True)
            ranked.hops.append(Hop(index, upper, lane, upper_port, 0, weight))
            upper = lane
            upper_port = 0


def _weight(net: Net, *, is_first: bool, to_lane: bool) -> int:
    """Where a net forks at its start, the edge to a block goes straight and the bypass bends.

    Further down it is the bypass that goes straight.
    """
    if not net.drawn:
        return 1
    if is_first:
        return 2 if to_lane else 4
    return 12 if to_lane else 2


def _block_ranks(tile: Tile) -> list[int]:
    readers: list[list[int]] = [[] for _ in tile.blocks]
    fed_from_outside: set[int] = set()
    connected: set[int] = set()
    for net in tile.nets:
        connected.add(net.source.block)
        for target in net.targets:
            connected.add(target.block)
            if target.block == BORDER:
                continue
            if net.source.block == BORDER:
                fed_from_outside.add(target.block)
            else:
                readers[net.source.block].append(target.block)

    ranks = [1] * len(tile.blocks)
    for block, its_readers in enumerate(readers):
        for reader in its_readers:
            ranks[reader] = max(ranks[reader], ranks[block] + 1)
    _sink_side_chains(ranks, readers, fed_from_outside)
    _place_unconnected(ranks, tile, connected)
    without_gaps = {rank: index for index, rank in enumerate(sorted(set(ranks)), 1)}
    return [without_gaps[rank] for rank in ranks]


def _sink_side_chains(
    ranks: list[int], readers: list[list[int]], fed_from_outside: set[int]
) -> None:
    """Moves a chain that hangs from no fork, such as one from a weight, down to its reader."""
    stays_up = set(fed_from_outside)
    for block, its_readers in enumerate(readers):
        if block in stays_up or len(its_readers) > 1:
            stays_up.update(its_readers)
    for block in reversed(range(len(ranks))):
        if readers[block] and block not in stays_up:
            ranks[block] = min(ranks[reader] for reader in readers[block]) - 1


def _place_unconnected(ranks: list[int], tile: Tile, connected: set[int]) -> None:
    """Blocks without any edge fill columns, and not one endless row.

    Beside connected blocks they must not stretch the ranks, so a tall one goes below.
    """
    unconnected = [index for index in range(len(ranks)) if index not in connected]
    depth = max(ranks, default=1)
    column_height = depth
    if len(unconnected) > _MOST_UNCONNECTED_IN_A_ROW:
        column_height = max(depth, 2 * isqrt(len(unconnected)))
    lowest = depth
    for position, index in enumerate(unconnected):
        block = tile.blocks[index]
        if connected and (block.below_flow or block.height > _TALL):
            lowest += 1
            ranks[index] = lowest
        else:
            ranks[index] = 1 + position % column_height
