"""Paints a whole overview as one picture, for a notebook's static output and for export."""

import re
from collections.abc import Iterator, Sequence

from graphscope.analysis.reports.parts import Alert, Card, Excerpt, FixHead, Overview, Row, Section
from graphscope.analysis.reports.tables import Table
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.text import CODE, PLAIN, short, width, xml
from graphscope.drawing.svg import charts
from graphscope.drawing.svg.markup import disc, moved, rect, text
from graphscope.drawing.svg.theme import stylesheet

_CARD, _GAP, _LINE = 500, 14, 18
_WIDTH = 2 * _CARD + 3 * _GAP
_NAME_COLUMN = 196
_BASELINE = 13
_CODE_LINE = 15
_LONGEST_TEXT = 4000
_BREAKS = (re.compile(r"(?<= )"), re.compile(r"(?<=[./_])"), re.compile(""))
"""Where a line may end, the best first: after a word, after a part of a name, or anywhere."""


class _Column:
    """Markup that grows downwards."""

    def __init__(self, top: int) -> None:
        self.parts: list[str] = []
        self.bottom = top

    def write(self, words: str, x: int, room: int, classes: str = "g-p") -> None:
        """Adds as many lines as the words need."""
        for line in _wrapped(words, room):
            self.parts.append(text(x, self.bottom + _BASELINE, classes, line))
            self.bottom += _LINE


def paint_overview(overview: Overview) -> str:
    page = _Column(12)
    page.write(overview.title, _GAP, _WIDTH * 3 // 4, "g-t")
    page.write(overview.facts, _GAP, _WIDTH - 2 * _GAP)
    page.bottom += 8
    if overview.fix:
        _paint_fix_head(page, overview.fix)
    for alert in overview.alerts:
        _paint_alert(page, alert)
    if overview.fix:
        _paint_code(page, overview.fix.code)
    if overview.figures:
        _paint_table(page, overview.figures)
    for section in overview.sections:
        if len(overview.sections) > 1:
            page.bottom += 8
            page.write(section.name, _GAP, _WIDTH * 3 // 4, "g-t")
        _paint_section(page, section)
    if overview.passes:
        _paint_side_by_side(page, [overview.passes], _WIDTH - 2 * _GAP)
    if overview.first_diff:
        _paint_excerpt(page, overview.first_diff)
    height = page.bottom
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img"><title>{xml(overview.title)}</title>'
        f"<style>{stylesheet(False)}</style>{rect(Rect(0, 0, _WIDTH, height), 'g-page')}"
        f"{''.join(page.parts)}</svg>\n"
    )


def _wrapped(words: str, room: int) -> list[str]:
    """The lines keep every letter, so that a long name stays whole."""
    lines: list[str] = []
    used = 0
    for piece in _pieces(short(words, _LONGEST_TEXT), room, _BREAKS):
        needed = width(piece, PLAIN)
        if lines and used + needed <= room:
            lines[-1] += piece
            used += needed
        elif piece:
            lines.append(piece)
            used = needed
    return lines


def _pieces(words: str, room: int, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Splits a text until each piece fits on a line."""
    if not breaks or width(words, PLAIN) <= room:
        yield words
        return
    for piece in breaks[0].split(words):
        yield from _pieces(piece, room, breaks[1:])


def _paint_fix_head(page: _Column, head: FixHead) -> None:
    """The search stands beside the table, unless that is too wide."""
    page.write(head.sentence, _GAP, _WIDTH * 3 // 4, "g-t")
    page.write(head.detail, _GAP, _WIDTH - 2 * _GAP, "g-p g-ink")
    page.bottom += 8
    top = page.bottom
    is_narrow = sum(_figure_widths(head.table)) + _NAME_COLUMN <= _CARD
    room = _CARD if is_narrow else _WIDTH - 2 * _GAP
    _paint_table(page, head.table, room)
    page.write(head.note, _GAP, room)
    for label, step in head.links:
        page.write(f"{label}: {step.text}", _GAP, room)
    page.bottom += 8
    if head.search:
        beside = _Column(top if is_narrow else page.bottom)
        _paint_side_by_side(beside, [head.search], _CARD)
        page.parts.append(moved("".join(beside.parts), _CARD + _GAP if is_narrow else 0, 0))
        page.bottom = max(page.bottom, beside.bottom)


def _paint_code(page: _Column, code: str) -> None:
    """Spaces are kept, and a line that is too long goes on in the next."""
    room = _WIDTH - 2 * _GAP
    columns = (room - 2 * _GAP) * 100 // width(" " * 100, CODE)
    lines = []
    for line in code.rstrip().split("\n"):
        lines += [line[start : start + columns] for start in range(0, len(line) or 1, columns)]
    height = len(lines) * _CODE_LINE + _GAP
    page.parts.append(rect(Rect(_GAP, page.bottom, room, height), "g-fold", 8))
    for number, line in enumerate(lines, 1):
        y = page.bottom + number * _CODE_LINE + 3
        page.parts.append(f'<g xml:space="preserve">{text(2 * _GAP, y, "g-c g-code", line)}</g>')
    page.bottom += height + _GAP


def _paint_alert(page: _Column, alert: Alert) -> None:
    sign = "i" if alert.severity == "note" else "!"
    page.parts.append(disc(_GAP + 8, page.bottom + 9, f"g-{alert.severity}", sign))
    words = f"{alert.sentence.text} {alert.detail}".strip()
    if alert.where.text:
        words += f" ({alert.where.text})"
    page.write(words, _GAP + 24, _WIDTH - 4 * _GAP, "g-p g-ink")
    page.bottom += 4


def _paint_excerpt(page: _Column, excerpt: Excerpt) -> None:
    page.write(excerpt.title.text, _GAP, _WIDTH - 2 * _GAP, "g-p g-ink")
    for line in excerpt.lines:
        change = "added" if line.startswith("+") else "removed"
        page.write(line, 2 * _GAP, _WIDTH - 4 * _GAP, f"g-p g-{change}")
    page.bottom += 8


def _lines_of(table: Table) -> list[Sequence[str]]:
    return [table.columns, *([cell.text for cell in row.cells] for row in table.rows)]


def _figure_widths(table: Table) -> list[int]:
    """Of each column but the first."""
    columns = list(zip(*_lines_of(table), strict=True))[1:]
    return [max(width(words, PLAIN) for words in column) + 2 * _GAP for column in columns]


def _paint_table(page: _Column, table: Table, room: int = _WIDTH - 2 * _GAP) -> None:
    """The figures stand at the right, and the names take the room that is left."""
    widths = _figure_widths(table)
    name_room = max(room - sum(widths), _NAME_COLUMN)
    for number, (name, *figures) in enumerate(_lines_of(table)):
        classes = "g-p g-ink" if number else "g-p"
        right = _GAP + name_room
        for figure, column_width in zip(figures, widths, strict=True):
            right += column_width
            page.parts.append(text(right, page.bottom + _BASELINE, f"{classes} g-end", figure))
        page.write(name, _GAP, name_room, classes)
        ends = f'x1="{_GAP}" x2="{_GAP + room}" y1="{page.bottom}" y2="{page.bottom}"'
        page.parts.append(f'<line {ends} class="g-rule"/>')
        page.bottom += 2
    page.bottom += 6


def _paint_section(page: _Column, section: Section) -> None:
    stages = "  ›  ".join(f"{name.text} ({outcome})" for name, outcome in section.stages)
    page.write(stages, _GAP, _WIDTH - 2 * _GAP)
    page.bottom += 8
    if section.changes:
        _paint_table(page, section.changes)
    for start in range(0, len(section.cards), 2):
        _paint_side_by_side(page, section.cards[start : start + 2], _CARD)


def _paint_side_by_side(page: _Column, cards: Sequence[Card], card_width: int) -> None:
    columns = [_card(card, card_width - 2 * _GAP) for card in cards]
    height = max(column.bottom for column in columns)
    box = rect(Rect(0, 0, card_width, height), "g-box", 8)
    for number, column in enumerate(columns):
        place = f"{_GAP + number * (card_width + _GAP)} {page.bottom}"
        page.parts.append(f'<g transform="translate({place})">{box}{"".join(column.parts)}</g>')
    page.bottom += height + _GAP


def _card(card: Card, inner: int) -> _Column:
    column = _Column(50 if card.headline else 26)
    column.parts.append(text(_GAP, 22, "g-h g-note", card.title.upper()))
    column.parts.append(text(_GAP, 46, "g-t g-large", card.headline))
    column.write(card.caption, _GAP, inner)
    if card.chart:
        height = charts.height(card.chart)
        place = f'x="{_GAP}" y="{column.bottom + 4}" width="{inner}" height="{height}"'
        column.parts.append(f"<svg {place}>{charts.paint_chart(card.chart, links=False)}</svg>")
        column.bottom += height + 10
    for row in card.first_rows:
        _paint_row(column, row, inner)
    column.write(card.more_rows, _GAP, inner)
    column.write(card.note, _GAP, inner)
    column.write(card.hint, _GAP, inner, "g-p g-ink")
    column.bottom += 10
    return column


def _paint_row(column: _Column, row: Row, inner: int) -> None:
    name, *others = (cell.text for cell in row.cells)
    words = " — ".join(others)
    name_room = _NAME_COLUMN * inner // (_CARD - 2 * _GAP)
    left = _GAP + name_room
    beside = _Column(column.bottom)
    if row.share is None:
        beside.write(words, left, inner - name_room)
    else:
        room = (
            inner - name_room - width("000.0 MB · stored twice", PLAIN) * name_room // _NAME_COLUMN
        )
        bar = Rect(left, beside.bottom + 4, max(round(row.share * room), 2), 10)
        beside.parts.append(rect(bar, "g-hot" if row.hot else "g-cool", 2))
        beside.write(words, _GAP + inner, inner, "g-p g-end")
    column.write(name, _GAP, name_room - 8, "g-p g-blue")
    column.parts += beside.parts
    column.bottom = max(column.bottom, beside.bottom)
