"""Paints a whole overview as one picture, for a notebook's static output and for export."""

from collections.abc import Iterator
from itertools import zip_longest
from textwrap import wrap

from graphscope.analysis.reports.parts import Card, Overview
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.text import PLAIN, TITLE, short, width, xml
from graphscope.drawing.svg import charts
from graphscope.drawing.svg.markup import disc, rect, text
from graphscope.drawing.svg.theme import stylesheet

_CARD, _GAP, _LINE = 500, 14, 18
_WIDTH = 2 * _CARD + 3 * _GAP
_INNER = _CARD - 2 * _GAP
_LETTER = 5.9
"""The mean width of a plain letter."""


def paint_overview(shown: Overview) -> str:
    title = short(shown.title, 60)
    parts = [text(_GAP, 26, "g-t", title)]
    parts.append(text(_GAP + width(title, TITLE) + 8, 26, "g-p", short(shown.facts, 110)))
    y = 38
    for severity, sentence, detail, _ in shown.alerts:
        parts.append(disc(_GAP + 8, y + 9, f"g-{severity}", "i" if severity == "note" else "!"))
        for line in _lines(f"{sentence.text} {detail}", _WIDTH - 4 * _GAP):
            parts.append(text(_GAP + 24, y + 13, "g-p g-ink", line))
            y += _LINE
        y += 4
    stages = "  ›  ".join(f"{cell.text} ({outcome})" for cell, outcome in shown.stages)
    for line in _lines(stages, _WIDTH - 2 * _GAP):
        parts.append(text(_GAP, (y := y + _LINE) - 5, "g-p", line))
    y += 8
    for pair in zip_longest(shown.cards[::2], shown.cards[1::2]):
        painted = [_card(card) for card in pair if card]
        tall = max(h for _, h in painted)
        for column, (content, _) in enumerate(painted):
            place = f"{_GAP + column * (_CARD + _GAP)} {y}"
            box = rect(Rect(0, 0, _CARD, tall), "g-box", 8)
            parts.append(f'<g transform="translate({place})">{box}{content}</g>')
        y += tall + _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" '
        f'viewBox="0 0 {_WIDTH} {y}" role="img"><title>{xml(shown.title)}</title>'
        f"<style>{stylesheet(False)}</style>{rect(Rect(0, 0, _WIDTH, y), 'g-page')}"
        f"{''.join(parts)}</svg>\n"
    )


def _lines(words: str, room: float) -> Iterator[str]:
    return iter(wrap(short(words, 600), max(int(room / _LETTER), 8), max_lines=3, placeholder=" …"))


def _card(card: Card) -> tuple[str, int]:
    """Its content, and its height."""
    parts = [text(_GAP, 22, "g-h g-note", f"{card.topic.upper()} {card.side}")]
    parts.append(text(_GAP, 46, "g-t g-large", card.headline))
    y = 50 if card.headline else 26
    for line in _lines(card.caption, _INNER):
        parts.append(text(_GAP, (y := y + _LINE) - 5, "g-p", line))
    if card.chart:
        place = f'x="{_GAP}" y="{y + 4}" width="{_INNER}" height="{charts.height(card.chart)}"'
        parts.append(f"<svg {place}>{charts.paint_chart(card.chart, links=False)}</svg>")
        y += charts.height(card.chart) + 10
    for (first, *others), share, hot in card.rows:
        parts.append(text(_GAP, y + 13, "g-p g-blue", short(first.text, 32)))
        words, left = " — ".join(cell.text for cell in others), _GAP + 196
        if share is not None:
            room = _INNER - 196 - width("000.0 MB · stored twice", PLAIN)
            bar = Rect(left, y + 4, max(round(share * room), 2), 10)
            parts.append(rect(bar, "g-hot" if hot else "g-cool", 2))
            parts.append(text(_CARD - _GAP, (y := y + _LINE) - 5, "g-p g-end", words))
        for line in _lines(words, _CARD - _GAP - left) if share is None else ():
            parts.append(text(left, (y := y + _LINE) - 5, "g-p", line))
    for line in _lines(card.note, _INNER):
        parts.append(text(_GAP, (y := y + _LINE) - 3, "g-p", line))
    return "".join(parts), y + 10
