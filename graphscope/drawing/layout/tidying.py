"""Mends what Graphviz's shortest edges leave ugly: sideways drift, and needless bends."""

from itertools import groupby, pairwise

from graphscope.drawing.layout.ranks import Hop, Ranking
from graphscope.drawing.layout.strips import GAP

_SPARE_WIDTH = 200


def tidy(ranking: Ranking, block_count: int, xs: list[int]) -> list[int]:
    """Keeps the order within each rank, and starts the result at zero."""
    xs = list(xs)
    rows: list[list[int]] = [[] for _ in range(ranking.last + 1)]
    for vertex in sorted(range(len(xs)), key=xs.__getitem__):
        rows[ranking.ranks[vertex]].append(vertex)
    _stop_drift(ranking, [row for row in rows if row], xs)
    entries, exits = rows[0], rows[-1]
    if entries and len(exits) == 1:
        # An exit under an entry keeps a stack of like layers from becoming a staircase.
        nearest_entry = min(entries, key=lambda entry: abs(xs[entry] - xs[exits[0]]))
        xs[exits[0]] = xs[nearest_entry]
    _straighten_lanes(ranking, block_count, rows, xs)
    left = min((x - width // 2 for x, width in zip(xs, ranking.widths, strict=True)), default=0)
    return [x - left for x in xs]


def _stop_drift(ranking: Ranking, rows: list[list[int]], xs: list[int]) -> None:
    """Straight edges can lead a long graph ever further sideways.

    Where a row would make the whole much wider than the widest row, it is centred again, and the
    rows below it follow.
    """
    if not rows:
        return
    lefts = [xs[row[0]] - ranking.widths[row[0]] // 2 for row in rows]
    rights = [xs[row[-1]] + ranking.widths[row[-1]] // 2 for row in rows]
    widest = max(right - left for left, right in zip(lefts, rights, strict=True))
    allowed_width = widest * 5 // 4 + _SPARE_WIDTH
    shift = 0
    leftmost = lefts[0]
    rightmost = rights[0]
    for row, left, right in zip(rows, lefts, rights, strict=True):
        if max(rightmost, right + shift) - min(leftmost, left + shift) > allowed_width:
            shift = (leftmost + rightmost) // 2 - (left + right) // 2
        leftmost = min(leftmost, left + shift)
        rightmost = max(rightmost, right + shift)
        for vertex in row:
            xs[vertex] += shift


def _straighten_lanes(
    ranking: Ranking, block_count: int, rows: list[list[int]], xs: list[int]
) -> None:
    """A stretch of lanes with a bend at both ends lines up with one end, where there is room."""
    on_left = {right: left for row in rows for left, right in pairwise(row)}
    on_right = {left: right for right, left in on_left.items()}

    def fits(lane: int, x: int) -> bool:
        left = on_left.get(lane)
        if left is not None and x < xs[left] + ranking.widths[left] // 2 + GAP:
            return False
        right = on_right.get(lane)
        return right is None or x <= xs[right] - ranking.widths[right] // 2 - GAP

    leaving = {hop.upper: hop for hop in ranking.hops}
    trunks: dict[int, list[Hop]] = {}
    for hop in ranking.hops:
        if hop.lower >= block_count and hop.lower in leaving:
            trunks.setdefault(hop.net, []).append(hop)
    for trunk in trunks.values():
        stretches = [list(hops) for _, hops in groupby(trunk, lambda hop: xs[hop.lower])]
        for stretch in stretches:
            lanes = [hop.lower for hop in stretch]
            hop_in = stretch[0]
            hop_out = leaving[lanes[-1]]
            ends = [
                xs[hop_in.upper] + hop_in.upper_offset,
                xs[hop_out.lower] + hop_out.lower_offset,
            ]
            if xs[lanes[0]] in ends:
                continue
            for x in ends:
                if all(fits(lane, x) for lane in lanes):
                    for lane in lanes:
                        xs[lane] = x
                    break
