"""Gives ranks their heights, and draws each net as curves between the ranks.

Within a rank an edge only runs straight down, in a lane of its own or from its own block. It
bends in the channels between ranks, which hold nothing else. So no edge can cross a box or a label.
"""

from graphscope.drawing.layout.ranks import Hop, Ranking
from graphscope.drawing.layout.tile import (
    STEM_GAP,
    Layout,
    Point,
    RankExtent,
    Route,
    RoutePiece,
    Tile,
    Vertex,
)
from graphscope.drawing.picture import Rect

_TIP = 7
"""The length of an arrowhead."""
_CHANNEL = 14
_CHANNEL_BETWEEN_BOXES = 22
_LANDING_GAP = 18


def route(tile: Tile, ranking: Ranking, xs: list[int]) -> Layout:
    hops = [hop for hop in ranking.hops if tile.nets[hop.net].drawn]
    starts = _start_xs(hops, xs)
    ends = _end_xs(tile, hops, xs, starts)
    segments = [
        RoutePiece(hop.net, hop.upper, hop.lower, start, end)
        for hop, start, end in zip(hops, starts, ends, strict=True)
    ]
    # The ports of an open group have no arrowhead, since the edge goes on inside it.
    with_tip = {
        segment
        for hop, segment in zip(hops, segments, strict=True)
        if hop.lower_port is None and tile.blocks[hop.lower].arrow
    }
    extents = _rank_extents(tile, ranking, segments, with_tip)
    anchors = _anchors(tile, ranking, segments, xs, extents)

    by_net: dict[int, list[RoutePiece]] = {}
    exits = {}
    for segment in segments:
        by_net.setdefault(segment.net, []).append(segment)
        if ranking.ranks[segment.lower] == ranking.last:
            exits[segment.net] = segment.end_x
    routes = {}
    entries = {}
    for net, its_segments in by_net.items():
        source = its_segments[0].upper
        if source < len(tile.blocks):
            top = anchors[source].y + tile.blocks[source].height
        else:
            top = 0
            entries[net] = its_segments[0].start_x
        routes[net] = _draw_net(tile, ranking, extents, its_segments, with_tip, top)

    vertices = list(map(Vertex, ranking.ranks, xs, ranking.widths))
    width = max((vertex.x + vertex.width // 2 for vertex in vertices), default=0)
    height = extents[-1].top
    return Layout(width, height, anchors, routes, entries, exits, vertices, segments, extents)


def _draw_net(
    tile: Tile,
    ranking: Ranking,
    extents: list[RankExtent],
    segments: list[RoutePiece],
    with_tip: set[RoutePiece],
    top: int,
) -> Route:
    """The trunk is one stroke from `top` to the last target. Each other target has a branch."""
    trunk = f"M{segments[0].start_x} {top}"
    branches = ""
    tips = ""
    bottom = top
    xs = []
    for segment in segments:
        start, end = segment.start_x, segment.end_x
        xs += [start, end]
        rank = ranking.ranks[segment.lower]
        leave = extents[rank - 1].bottom
        arrive = extents[rank].top
        bottom = max(bottom, arrive)
        if segment in with_tip:
            tips += f"M{end} {arrive}l-4-{_TIP}h8z"
            arrive -= _TIP - 1
        middle = (leave + arrive) // 2
        curve = f"C{start} {middle} {end} {middle} {end} {arrive}"
        is_straight = start == end
        if segment is segments[-1]:
            trunk += f"V{arrive}" if is_straight else f"V{leave}{curve}"
        elif segment.lower < len(tile.blocks):
            branches += f"M{start} {leave}"
            branches += f"V{arrive}" if is_straight else curve
        elif not is_straight:
            trunk += f"V{leave}{curve}"
    bounds = Rect(min(xs) - 5, top, max(xs) - min(xs) + 10, bottom - top)
    return Route(trunk + branches, tips, bounds)


def _start_xs(hops: list[Hop], xs: list[int]) -> list[int]:
    """Nets that leave one block do so side by side, in the order of where they go."""
    goals_by_block: dict[int, dict[int, int]] = {}
    for hop in hops:
        if hop.upper_port is None:
            goals_by_block.setdefault(hop.upper, {})[hop.net] = xs[hop.lower] + hop.lower_offset
    offset_of_net = {}
    for goals in goals_by_block.values():
        leftmost = -((len(goals) - 1) * STEM_GAP // 2)
        for position, net in enumerate(sorted(goals, key=goals.__getitem__)):
            offset_of_net[net] = leftmost + position * STEM_GAP
    starts = []
    for hop in hops:
        offset = offset_of_net[hop.net] if hop.upper_port is None else hop.upper_port
        starts.append(xs[hop.upper] + offset)
    return starts


def _end_xs(tile: Tile, hops: list[Hop], xs: list[int], starts: list[int]) -> list[int]:
    ends = [xs[hop.lower] + hop.lower_offset for hop in hops]
    arrivals_by_block: dict[int, list[int]] = {}
    for index, hop in enumerate(hops):
        if hop.lower_port is None:
            arrivals_by_block.setdefault(hop.lower, []).append(index)
    for block, arrivals in arrivals_by_block.items():
        arrivals.sort(key=starts.__getitem__)
        origins = [starts[index] for index in arrivals]
        landings = _landings(origins, xs[block], tile.blocks[block].reach)
        for index, x in zip(arrivals, landings, strict=True):
            ends[index] = x
    return ends


def _landings(origins: list[int], centre: int, reach: int) -> list[int]:
    """Where edges from these xs land on a block: with gaps, and straight where they can."""
    if len(origins) == 1:
        return origins if abs(origins[0] - centre) <= reach else [centre]
    gap = min(_LANDING_GAP, 2 * reach / (len(origins) - 1))
    leftmost = float(centre - reach)
    landings = []
    for position, origin in enumerate(origins):
        preferred = origin
        if abs(origin - centre) > reach:
            side = reach if origin > centre else -reach
            preferred = centre + side * 2 // 3
        still_to_land = len(origins) - 1 - position
        rightmost = centre + reach - gap * still_to_land
        x = min(max(preferred, leftmost), rightmost)
        landings.append(round(x))
        leftmost = x + gap
    return landings


def _rank_extents(
    tile: Tile, ranking: Ranking, segments: list[RoutePiece], with_tip: set[RoutePiece]
) -> list[RankExtent]:
    """A rank is as tall as its tallest block. The channel above it is as deep as its edges need."""
    heights = [0] * (ranking.last + 1)
    for block, rank in zip(tile.blocks, ranking.ranks, strict=False):
        heights[rank] = max(heights[rank], block.height + block.tail)
    channels = [_CHANNEL if 1 < rank < ranking.last else 0 for rank in range(ranking.last + 1)]
    for segment in segments:
        rank = ranking.ranks[segment.lower]
        channels[rank] = max(channels[rank], _depth_needed(tile, segment, segment in with_tip))
    extents = []
    bottom = 0
    for channel, height in zip(channels, heights, strict=True):
        top = bottom + channel
        bottom = top + height
        extents.append(RankExtent(top, bottom))
    return extents


def _depth_needed(tile: Tile, segment: RoutePiece, has_tip: bool) -> int:
    """The farther an edge swings sideways, the more room it needs to bend in."""
    swing = abs(segment.start_x - segment.end_x)
    depth = min(16 + swing // 7, 48 + swing // 24, 120) if swing else 0
    if not has_tip:
        return depth
    from_block = segment.upper < len(tile.blocks)
    if from_block and not tile.blocks[segment.upper].tail:
        return max(depth + _TIP, _CHANNEL_BETWEEN_BOXES)
    return depth + _TIP


def _anchors(
    tile: Tile,
    ranking: Ranking,
    segments: list[RoutePiece],
    xs: list[int],
    extents: list[RankExtent],
) -> tuple[Point, ...]:
    """A block stands at the top of its rank. One that only feeds others stands at the bottom."""
    only_feeding = {segment.upper for segment in segments} - {segment.lower for segment in segments}
    anchors = []
    for index, block in enumerate(tile.blocks):
        extent = extents[ranking.ranks[index]]
        y = extent.bottom - block.height - block.tail if index in only_feeding else extent.top
        anchors.append(Point(xs[index], y))
    return tuple(anchors)
