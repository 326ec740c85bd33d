"""Lays out tiles: from the cache, else by Graphviz, else plainly with a notice."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from graphscope.drawing.layout import engine
from graphscope.drawing.layout.ranks import ranking
from graphscope.drawing.layout.routing import route
from graphscope.drawing.layout.strips import Band, Strip, cut, join, place_plainly, to_dot
from graphscope.drawing.layout.tidying import tidy
from graphscope.drawing.layout.tile import Layout, Tile

_CACHE_SIZE = 1000
_MOST_EDGES = 1500
_MOST_WIDTH = 60_000
"""Graphviz keeps the width of a table's cell in 16 bits."""

_cache: dict[Tile, Layout] = {}
_cache_lock = threading.Lock()


def forget_layouts() -> None:
    with _cache_lock:
        _cache.clear()


class Solver:
    """Serves one picture, whose tiles share one time limit."""

    def __init__(self) -> None:
        self.notice: str | None = None
        self._seconds_left = engine.TIME_LIMIT

    def lay_out(self, tiles: Sequence[Tile]) -> list[Layout]:
        """All that is not cached goes to the worker in one request."""
        with _cache_lock:
            known = {tile: _cache[tile] for tile in tiles if tile in _cache}
        rankings = {tile: ranking(tile) for tile in dict.fromkeys(tiles) if tile not in known}
        bands = {tile: cut(ranked) for tile, ranked in rankings.items()}
        answers = self._place(_all_strips(bands.values()))
        for tile, ranked in rankings.items():
            xs = join(ranked, bands[tile], answers)
            xs = tidy(ranked, len(tile.blocks), xs)
            known[tile] = route(tile, ranked, xs)
        if self.notice is None:
            _remember(known)
        return [known[tile] for tile in tiles]

    def _place(self, strips: Iterable[Strip]) -> dict[Strip, list[int]]:
        distinct = dict.fromkeys(strips)
        asked = [strip for strip in distinct if _suits_graphviz(strip)]
        answers: dict[Strip, list[int]] = {}
        if asked and self.notice is None:
            started = time.monotonic()
            try:
                placed = engine.ENGINE.solve([to_dot(strip) for strip in asked], self._seconds_left)
                answers.update(zip(asked, placed, strict=True))
            except engine.LayoutFailed as failure:
                self.notice = f"{failure}, so this is a plainer layout, in bands."
            self._seconds_left = max(0.0, self._seconds_left - (time.monotonic() - started))
        for strip in distinct:
            if strip not in answers:
                answers[strip] = place_plainly(strip)
        return answers


def _all_strips(bands_of_tiles: Iterable[list[Band]]) -> Iterator[Strip]:
    for bands in bands_of_tiles:
        for band in bands:
            for component in band:
                yield component.strip


def _remember(layouts: dict[Tile, Layout]) -> None:
    """The cache drops the layouts that have gone unused the longest."""
    with _cache_lock:
        for tile, layout in layouts.items():
            _cache.pop(tile, None)
            _cache[tile] = layout
        while len(_cache) > _CACHE_SIZE:
            oldest = next(iter(_cache))
            del _cache[oldest]


def _suits_graphviz(strip: Strip) -> bool:
    is_chain = len(strip.ranks) == max(strip.ranks) + 1
    return not is_chain and len(strip.edges) <= _MOST_EDGES and max(strip.widths) <= _MOST_WIDTH
