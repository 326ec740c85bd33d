"""Cuts a ranked tile into problems that are small for Graphviz, and joins their answers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple, TypeAlias

from graphscope.drawing.disjoint_sets import DisjointSets
from graphscope.drawing.layout.ranks import Hop, Ranking

GAP = 20
"""Between neighbours in a rank."""
BAND_SIZE = 500
"""The most vertices, lanes included, in a band of several ranks."""


class StripEdge(NamedTuple):
    upper: int
    lower: int
    upper_port: int
    lower_port: int
    """Offsets from the centres of the two vertices."""
    weight: int


class Strip(NamedTuple):
    """A connected graph whose every edge joins a rank to the next: one problem for Graphviz.

    The answer is an x for each vertex. Equal strips are solved once.
    """

    ranks: tuple[int, ...]
    widths: tuple[int, ...]
    edges: tuple[StripEdge, ...]


class Component(NamedTuple):
    """A strip, with the numbers that its vertices have in the tile."""

    vertices: list[int]
    strip: Strip


Band: TypeAlias = list[Component]
"""The components that stand side by side in some ranks."""


def cut(ranking: Ranking) -> list[Band]:
    band_of_rank = _bands_of_ranks(ranking)
    band_of_vertex = [band_of_rank[rank] for rank in ranking.ranks]
    hops = [hop for hop in ranking.hops if band_of_vertex[hop.upper] == band_of_vertex[hop.lower]]
    connected = DisjointSets(range(len(ranking.ranks)))
    for hop in hops:
        connected.join(hop.upper, hop.lower)
    hops_by_root: dict[int, list[Hop]] = {}
    for hop in hops:
        hops_by_root.setdefault(connected.root(hop.upper), []).append(hop)
    bands: list[Band] = [[] for _ in range(band_of_rank[-1] + 1)]
    for root, vertices in connected.sets().items():
        strip = _strip(ranking, vertices, hops_by_root.get(root, []))
        bands[band_of_vertex[root]].append(Component(vertices, strip))
    return bands


def _strip(ranking: Ranking, vertices: list[int], hops: list[Hop]) -> Strip:
    """Numbers the vertices and their ranks from zero, so that like strips come out equal."""
    number = {vertex: index for index, vertex in enumerate(vertices)}
    top = min(ranking.ranks[vertex] for vertex in vertices)
    edges = [
        StripEdge(
            number[hop.upper], number[hop.lower], hop.upper_offset, hop.lower_offset, hop.weight
        )
        for hop in hops
    ]
    return Strip(
        ranks=tuple(ranking.ranks[vertex] - top for vertex in vertices),
        widths=tuple(ranking.widths[vertex] for vertex in vertices),
        edges=tuple(edges),
    )


def _bands_of_ranks(ranking: Ranking) -> list[int]:
    """Ends each band where the fewest edges cross, in the latter half of what it could hold."""
    sizes = Counter(ranking.ranks)
    edges_into = Counter(ranking.ranks[hop.lower] for hop in ranking.hops)
    band_of_rank: list[int] = []
    band = 0
    start = 0
    while start <= ranking.last:
        stop = start + 1
        size = sizes[start]
        while stop <= ranking.last and size + sizes[stop] <= BAND_SIZE:
            size += sizes[stop]
            stop += 1
        if stop <= ranking.last:
            latter_half = range(stop, (start + stop) // 2, -1)
            stop = min(latter_half, key=edges_into.__getitem__)
        band_of_rank += [band] * (stop - start)
        band += 1
        start = stop
    return band_of_rank


def join(ranking: Ranking, bands: list[Band], answers: Mapping[Strip, Sequence[int]]) -> list[int]:
    """The x of each vertex: strips stand side by side, and each band under what feeds it."""
    feeders: dict[int, list[int]] = {}
    for hop in ranking.hops:
        feeders.setdefault(hop.lower, []).append(hop.upper)
    xs: dict[int, int] = {}

    def xs_above(vertex: int) -> list[int]:
        """Where its feeders in earlier bands are."""
        return [xs[feeder] for feeder in feeders.get(vertex, ()) if feeder in xs]

    def left_to_right(component: Component) -> tuple[float, bool]:
        above = [x for vertex in component.vertices for x in xs_above(vertex)]
        return _middle(above), len(component.vertices) == 1

    for band in bands:
        packed = _side_by_side(ranking, sorted(band, key=left_to_right), answers)
        distances = [above - x for vertex, x in packed.items() for above in xs_above(vertex)]
        shift = int(_middle(distances))
        for vertex, x in packed.items():
            xs[vertex] = x + shift
    return [xs[vertex] for vertex in range(len(xs))]


def _side_by_side(
    ranking: Ranking, components: list[Component], answers: Mapping[Strip, Sequence[int]]
) -> dict[int, int]:
    """Pushes each component as far left as the earlier ones allow."""
    xs: dict[int, int] = {}
    # For each rank, the x at which its free room begins.
    free_from: dict[int, int] = defaultdict(int)
    for vertices, strip in components:
        own_xs = dict(zip(vertices, answers[strip], strict=True))
        shift = max(
            free_from[ranking.ranks[vertex]] - (x - ranking.widths[vertex] // 2)
            for vertex, x in own_xs.items()
        )
        for vertex, x in own_xs.items():
            xs[vertex] = x + shift
            rank = ranking.ranks[vertex]
            free_from[rank] = max(free_from[rank], xs[vertex] + ranking.widths[vertex] // 2 + GAP)
    return xs


def _middle(numbers: list[int]) -> float:
    return median(numbers) if numbers else 0


def place_plainly(strip: Strip) -> list[int]:
    """Puts each vertex under what feeds it, rank by rank: exact for a chain, else a fallback."""
    xs = [0] * len(strip.ranks)
    incoming: dict[int, list[StripEdge]] = {}
    for edge in strip.edges:
        incoming.setdefault(edge.lower, []).append(edge)
    by_rank: dict[int, list[int]] = {}
    for vertex, rank in enumerate(strip.ranks):
        by_rank.setdefault(rank, []).append(vertex)

    def under_its_feeders(vertex: int) -> int:
        straight = [xs[edge.upper] + edge.upper_port - edge.lower_port for edge in incoming[vertex]]
        return sum(straight) // len(straight)

    for _, vertices in sorted(by_rank.items()):
        preferred = {vertex: under_its_feeders(vertex) for vertex in vertices if vertex in incoming}
        unfed = [vertex for vertex in vertices if vertex not in preferred]
        right_edge = None
        for vertex in sorted(preferred, key=preferred.__getitem__) + unfed:
            half = strip.widths[vertex] // 2
            if right_edge is None:
                xs[vertex] = preferred.get(vertex, 0)
            else:
                leftmost = right_edge + GAP + half
                xs[vertex] = max(leftmost, preferred.get(vertex, leftmost))
            right_edge = xs[vertex] + half
        shift = int(_middle([x - xs[vertex] for vertex, x in preferred.items()]))
        for vertex in vertices:
            xs[vertex] += shift
    return xs


def to_dot(strip: Strip) -> str:
    """Graphviz gets only generated ids and widths. Heights and curves are left to the router."""
    ports: dict[int, set[int]] = {}
    for edge in strip.edges:
        if edge.upper_port != 0:
            ports.setdefault(edge.upper, set()).add(edge.upper_port)
        if edge.lower_port != 0:
            ports.setdefault(edge.lower, set()).add(edge.lower_port)
    lines = [
        f"digraph{{splines=none;nodesep={GAP / 72:.4f};",
        'node[shape=box,fixedsize=true,label="",height=.1]',
    ]
    for vertex, width in enumerate(strip.widths):
        if vertex in ports:
            lines.append(f"{vertex}[shape=plain,fixedsize=false,{_table(width, ports[vertex])}]")
        else:
            lines.append(f"{vertex}[width={width / 72:.4f}]")
    for edge in strip.edges:
        tail = _endpoint(edge.upper, edge.upper_port)
        head = _endpoint(edge.lower, edge.lower_port)
        lines.append(f"{tail}->{head}[weight={edge.weight}]")
    return "\n".join([*lines, "}"])


def _endpoint(vertex: int, port: int) -> str:
    return str(vertex) if port == 0 else f'{vertex}:"{port}"'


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
