"""Cuts a ranked tile into problems that are small for Graphviz, and joins their answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple, TypeAlias

from graphscope.drawing.layout.ranks import Hop, Ranking

GAP = 20
"""Between neighbours in a rank."""
BAND_SIZE = 500
"""The most vertices, lanes included, in a band of several ranks."""


class Strip(NamedTuple):
    """A connected graph whose every edge joins a rank to the next. Its answer is an x for each."""

    ranks: tuple[int, ...]
    widths: tuple[int, ...]
    edges: tuple[tuple[int, int, int, int, int], ...]
    """Upper and lower vertex, the offset of the port on each, and the weight."""


Band: TypeAlias = list[tuple[list[int], Strip]]
"""The strips that share some ranks, each with the tile's numbers for its vertices."""


def cut(ranking: Ranking) -> list[Band]:
    band_of = _bands_of_ranks(ranking)
    roots = list(range(len(ranking.ranks)))

    def root(vertex: int) -> int:
        while roots[vertex] != vertex:
            roots[vertex] = vertex = roots[roots[vertex]]
        return vertex

    ranks = ranking.ranks
    inner = [hop for hop in ranking.hops if band_of[ranks[hop.upper]] == band_of[ranks[hop.lower]]]
    for hop in inner:
        roots[root(hop.lower)] = root(hop.upper)
    components: dict[int, tuple[list[int], list[Hop]]] = {}
    for vertex in range(len(ranks)):
        components.setdefault(root(vertex), ([], []))[0].append(vertex)
    for hop in inner:
        components[root(hop.upper)][1].append(hop)
    bands: list[Band] = [[] for _ in range(band_of[-1] + 1)]
    for vertices, hops in components.values():
        local = {vertex: index for index, vertex in enumerate(vertices)}
        top = min(ranks[vertex] for vertex in vertices)
        strip = Strip(
            tuple(ranks[vertex] - top for vertex in vertices),
            tuple(ranking.widths[vertex] for vertex in vertices),
            tuple(
                (local[h.upper], local[h.lower], h.upper_port or 0, h.lower_port or 0, h.weight)
                for h in hops
            ),
        )
        bands[band_of[top]].append((vertices, strip))
    return bands


def _bands_of_ranks(ranking: Ranking) -> list[int]:
    """Ends each band where the fewest edges cross, in the latter half of what it could hold."""
    sizes = Counter(ranking.ranks)
    crossing = Counter(ranking.ranks[hop.lower] for hop in ranking.hops)
    band_of: list[int] = []
    band = 0
    while (start := len(band_of)) <= ranking.last:
        stop, size = start + 1, sizes[start]
        while stop <= ranking.last and size + sizes[stop] <= BAND_SIZE:
            size += sizes[stop]
            stop += 1
        if stop <= ranking.last:
            stop = min(range(stop, (start + stop) // 2, -1), key=crossing.__getitem__)
        band_of += [band] * (stop - start)
        band += 1
    return band_of


def join(ranking: Ranking, bands: list[Band], answers: Mapping[Strip, Sequence[int]]) -> list[int]:
    """The x of each vertex: strips side by side, and each band under what feeds it."""
    xs: dict[int, int] = {}
    feeds: dict[int, list[int]] = {}
    for hop in ranking.hops:
        feeds.setdefault(hop.lower, []).append(hop.upper)
    for band in bands:
        above = [
            [(vertex, xs[up]) for vertex in vertices for up in feeds.get(vertex, ()) if up in xs]
            for vertices, _ in band
        ]
        keys = [
            (median([x for _, x in pairs] or [0]), len(vertices) == 1)
            for pairs, (vertices, _) in zip(above, band, strict=True)
        ]
        order = sorted(range(len(band)), key=keys.__getitem__)
        skyline: dict[int, int] = {}
        for vertices, strip in (band[index] for index in order):
            spots = list(zip(vertices, answers[strip], strip.widths, strict=True))
            shift = max(skyline.get(ranking.ranks[v], 0) - x + w // 2 for v, x, w in spots)
            for vertex, x, width in spots:
                xs[vertex] = x + shift
                rank = ranking.ranks[vertex]
                skyline[rank] = max(skyline.get(rank, 0), x + shift + width // 2 + GAP)
        drift = int(median([x - xs[vertex] for pairs in above for vertex, x in pairs] or [0]))
        for vertices, _ in band:
            for vertex in vertices:
                xs[vertex] += drift
    return [xs[vertex] for vertex in range(len(xs))]


def place_plainly(strip: Strip) -> list[int]:
    """Puts each vertex under what feeds it, rank by rank: exact for a chain, else a fallback."""
    xs = [0] * len(strip.ranks)
    feeds: list[list[tuple[int, int]]] = [[] for _ in xs]
    for upper, lower, upper_port, lower_port, _ in strip.edges:
        feeds[lower].append((upper, upper_port - lower_port))
    rows: dict[int, list[int]] = {}
    for vertex, rank in enumerate(strip.ranks):
        rows.setdefault(rank, []).append(vertex)
    for _, row in sorted(rows.items()):
        wishes = {
            vertex: sum(xs[upper] + offset for upper, offset in feeds[vertex]) // len(feeds[vertex])
            for vertex in row
            if feeds[vertex]
        }
        right = None
        for vertex in sorted(row, key=lambda vertex: (vertex not in wishes, wishes.get(vertex))):
            half = strip.widths[vertex] // 2
            least = wishes.get(vertex, 0) if right is None else right + GAP + half
            xs[vertex] = max(least, wishes.get(vertex, least))
            right = xs[vertex] + half
        drift = int(median([wish - xs[vertex] for vertex, wish in wishes.items()] or [0]))
        for vertex in row:
            xs[vertex] += drift
    return xs


def to_dot(strip: Strip) -> str:
    """Generated ids and sizes alone. Heights and curves are the router's business."""
    ports: dict[int, set[int]] = {}
    for upper, lower, upper_port, lower_port, _ in strip.edges:
        for vertex, port in ((upper, upper_port), (lower, lower_port)):
            if port:
                ports.setdefault(vertex, set()).add(port)
    lines = [
        f"digraph{{splines=none;nodesep={GAP / 72:.4f};",
        'node[shape=box,fixedsize=true,label="",height=.1]',
    ]
    for vertex, width in enumerate(strip.widths):
        if vertex in ports:
            lines.append(f"{vertex}[shape=plain,fixedsize=false,{_table(width, ports[vertex])}]")
        else:
            lines.append(f"{vertex}[width={width / 72:.4f}]")
    for upper, lower, upper_port, lower_port, weight in strip.edges:
        tail = f':"{upper_port}"' if upper_port else ""
        head = f':"{lower_port}"' if lower_port else ""
        lines.append(f"{upper}{tail}->{lower}{head}[weight={weight}]")
    return "\n".join([*lines, "}"])


def _table(width: int, ports: set[int]) -> str:
    """A table is the only kind of node on which Graphviz lets a port be at any given offset."""
    cells = []
    x = -(width // 2)
    for port in sorted(ports):
        if port - 1 > x:
            cells.append(f'<td width="{port - 1 - x}"></td>')
        cells.append(f'<td width="2" port="{port}"></td>')
        x = max(x, port - 1) + 2
    cells.append(f'<td width="{max(1, width // 2 - x)}" height="2"></td>')
    table = '<table border="0" cellspacing="0" cellpadding="0">'
    return f"label=<{table}<tr>{''.join(cells)}</tr></table>>"
