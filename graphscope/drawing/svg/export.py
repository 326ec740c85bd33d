"""Makes a picture an SVG file that stands alone, with a title and a legend.

The offline page puts the same pieces together, in widgets/src/offline/frame.ts.
"""

from collections.abc import Iterable
from string import Template
from typing import NamedTuple

from graphscope.drawing.picture import LegendEntry, Picture, Rect
from graphscope.drawing.scene.text import PLAIN, TITLE, short, width, xml
from graphscope.drawing.scene.union import SIGNS
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.theme import stylesheet

HEAD = Template(
    '<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height" '
    'viewBox="0 0 $width $height" role="img">'
    f"<title>$title</title><style>{stylesheet(dark=False)}</style>"
    '<rect width="$width" height="$height" class="g-page"/>$heading'
    '<g aria-label="Legend">$legend</g>'
    '<path d="M0 ${rule}h$width" class="g-rule"/>'
    '<g transform="translate($left $top)">'
)
TAIL = "</g></svg>\n"

_MARGIN = 16
_NARROWEST = 420
_FIRST_LINE = 45
_LINE = 20
_GAP = 10
_LONGEST_LEGEND = 16


class Caption(NamedTuple):
    """What a file says above its picture, whatever is open in that."""

    title: str
    heading: str
    note: str
    """All three are markup. The note is a line of its own after the legend, or empty."""
    width: int
    """The least that the file must have."""


class PaintedEntry(NamedTuple):
    """An entry of the legend, with its left end at the origin."""

    markup: str
    width: int


def frame(picture: Picture, title: str) -> tuple[str, str]:
    """The markup that goes before and after the picture's parts."""
    said = caption(title, picture.notice, is_empty=not picture.parts)
    page_width = max(int(picture.width), said.width)
    legend, top = _legend(map(paint_entry, picture.legend[:_LONGEST_LEGEND]), page_width)
    if said.note:
        legend += markup.moved(said.note, _MARGIN, top)
        top += _LINE
    head = HEAD.substitute(
        title=said.title,
        heading=said.heading,
        legend=legend,
        width=page_width,
        height=top + int(picture.height),
        rule=top - 4,
        left=(page_width - int(picture.width)) // 2,
        top=top,
    )
    return head, TAIL


def caption(title: str, notice: str | None, *, is_empty: bool) -> Caption:
    heading = short(title, 100)
    note = short(notice or ("The graph is empty." if is_empty else ""), 120)
    text_width = max(width(heading, TITLE), width(note, PLAIN)) + 2 * _MARGIN
    return Caption(
        title=xml(title),
        heading=markup.text(_MARGIN, 25, "g-t", heading),
        note=markup.text(0, 4, "g-p", note),
        width=max(_NARROWEST, text_width),
    )


def paint_entry(entry: LegendEntry) -> PaintedEntry:
    style = entry.style
    words = short(entry.meaning, 32)
    is_heat = style.startswith("heat")
    indent = 20 if style in SIGNS or is_heat else 9
    if style in SIGNS:
        sample = markup.disc(7.5, 0, f"g-{style}", SIGNS[style])
    else:
        sample = markup.rect(Rect(0, -7, 15 if is_heat else 4, 14), f"g-{style}", 2)
    content = sample + markup.text(indent, 4, "g-p", words)
    return PaintedEntry(content, indent + width(words, PLAIN))


def _legend(entries: Iterable[PaintedEntry], room: int) -> tuple[str, int]:
    """Its markup, and the y of the line after it."""
    content = ""
    x = _MARGIN
    y = _FIRST_LINE
    for entry in entries:
        if x + entry.width > room - _MARGIN:
            x = _MARGIN
            y += _LINE
        content += markup.moved(entry.markup, x, y)
        x += entry.width + _GAP
    return content, y + _LINE if content else y
