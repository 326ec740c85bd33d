"""Gives ranks their heights, and draws each net as curves between the ranks.

Within a rank an edge only runs straight down, in a lane of its own or from its own block. It
bends in the channels between ranks, which hold nothing else. So no edge can cross a box or a label.
"""

from graphscope.drawing.layout.ranks import Hop, Ranking
from graphscope.drawing.layout.tile import STEM_GAP, Layout, Route, Tile
from graphscope.drawing.picture import Rect

_TIP = 7
_CHANNEL = 14
_LANDING_GAP = 18


def route(tile: Tile, ranking: Ranking, xs: list[int]) -> Layout:
    hops = [hop for hop in ranking.hops if tile.nets[hop.net].drawn]
    starts = _starts(hops, xs)
    ends = _ends(tile, hops, xs, starts)
    tops, bottoms = _heights(tile, ranking, hops, starts, ends)
    ranks, count = ranking.ranks, len(tile.blocks)
    fed = {hop.lower for hop in hops}
    feeding = {hop.upper for hop in hops}
    ys = [
        bottoms[ranks[index]] - block.height - block.tail
        if index in feeding and index not in fed
        else tops[ranks[index]]
        for index, block in enumerate(tile.blocks)
    ]

    by_net: dict[int, list[tuple[Hop, int, int]]] = {}
    for hop, start, end in zip(hops, starts, ends, strict=True):
        by_net.setdefault(hop.net, []).append((hop, start, end))
    routes, entries, exits = {}, {}, {}
    for net, pieces in by_net.items():
        first, x, _ = pieces[0]
        top = ys[first.upper] + tile.blocks[first.upper].height if first.upper < count else 0
        if first.upper >= count:
            entries[net] = x
        trunk, branches, tips = [f"M{x} {top}"], [], []
        bottom = top
        for position, (hop, start, end) in enumerate(pieces):
            rank = ranks[hop.lower]
            leave, arrive = bottoms[rank - 1], tops[rank]
            if hop.lower < count and hop.lower_port is None and tile.blocks[hop.lower].arrow:
                tips.append(f"M{end} {arrive}l-4-{_TIP}h8z")
                arrive -= _TIP - 1
            if rank == ranking.last:
                exits[net] = end
            bottom = max(bottom, tops[rank])
            middle = (leave + arrive) // 2
            curve = f"C{start} {middle} {end} {middle} {end} {arrive}"
            if position == len(pieces) - 1:
                trunk.append(f"V{arrive}" if start == end else f"V{leave}{curve}")
            elif hop.lower < count:
                branches.append(f"M{start} {leave}{f'V{arrive}' if start == end else curve}")
            elif start != end:
                trunk.append(f"V{leave}{curve}")
        spread = [x for _, start, end in pieces for x in (start, end)]
        bounds = Rect(min(spread) - 5, top, max(spread) - min(spread) + 10, bottom - top)
        routes[net] = Route("".join(trunk + branches), "".join(tips), bounds)

    width = max((x + w // 2 for x, w in zip(xs, ranking.widths, strict=True)), default=0)
    anchors = tuple(zip(xs, ys, strict=False))
    vertices = list(zip(ranks, xs, ranking.widths, strict=True))
    spans = [(*hop[:3], start, end) for pieces in by_net.values() for hop, start, end in pieces]
    rows = list(zip(tops, bottoms, strict=True))
    return Layout(width, tops[-1], anchors, routes, entries, exits, vertices, spans, rows)


def _starts(hops: list[Hop], xs: list[int]) -> list[int]:
    """Nets that leave one block do so side by side, in the order of where they go."""
    stems: dict[int, dict[int, int]] = {}
    for hop in hops:
        if hop.upper_port is None:
            stems.setdefault(hop.upper, {})[hop.net] = xs[hop.lower] + (hop.lower_port or 0)
    offsets = {
        net: position * STEM_GAP - (len(goals) - 1) * STEM_GAP // 2
        for goals in stems.values()
        for position, net in enumerate(sorted(goals, key=goals.__getitem__))
    }
    return [xs[h.upper] + (offsets[h.net] if h.upper_port is None else h.upper_port) for h in hops]


def _ends(tile: Tile, hops: list[Hop], xs: list[int], starts: list[int]) -> list[int]:
    """Edges land on a block apart from each other, and straight where they can."""
    ends = [xs[hop.lower] + (hop.lower_port or 0) for hop in hops]
    landings: dict[int, list[int]] = {}
    for index, hop in enumerate(hops):
        if hop.lower_port is None:
            landings.setdefault(hop.lower, []).append(index)
    for block, arrivals in landings.items():
        centre, reach = xs[block], tile.blocks[block].reach
        if len(arrivals) == 1:
            if abs(starts[arrivals[0]] - centre) <= reach:
                ends[arrivals[0]] = starts[arrivals[0]]
            continue
        arrivals.sort(key=starts.__getitem__)
        gap = min(_LANDING_GAP, 2 * reach / (len(arrivals) - 1))
        least = float(centre - reach)
        for position, index in enumerate(arrivals):
            wish = starts[index]
            if abs(wish - centre) > reach:
                wish = centre + (reach if wish > centre else -reach) * 2 // 3
            x = min(max(wish, least), centre + reach - gap * (len(arrivals) - 1 - position))
            ends[index], least = round(x), x + gap
    return ends


def _heights(
    tile: Tile, ranking: Ranking, hops: list[Hop], starts: list[int], ends: list[int]
) -> tuple[list[int], list[int]]:
    """The top and the bottom of each rank. A channel is deeper the farther its edges swing."""
    heights = [0] * (ranking.last + 1)
    for block, rank in zip(tile.blocks, ranking.ranks, strict=False):
        heights[rank] = max(heights[rank], block.height + block.tail)
    channels = [_CHANNEL if 1 < rank < ranking.last else 0 for rank in range(ranking.last + 1)]
    for hop, start, end in zip(hops, starts, ends, strict=True):
        lands = hop.lower_port is None and tile.blocks[hop.lower].arrow
        swing = abs(start - end)
        depth = min(16 + swing // 7, 48 + swing // 24, 120) * bool(swing) + _TIP * lands
        if lands and hop.upper < len(tile.blocks) and not tile.blocks[hop.upper].tail:
            depth = max(depth, 22)
        rank = ranking.ranks[hop.lower]
        channels[rank] = max(channels[rank], depth)
    tops, bottoms = [], []
    y = 0
    for channel, height in zip(channels, heights, strict=True):
        tops.append(y + channel)
        y += channel + height
        bottoms.append(y)
    return tops, bottoms
