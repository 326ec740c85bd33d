"""Makes a picture an SVG file that stands alone, with a title and a legend."""

from graphscope.drawing.picture import Picture, Rect
from graphscope.drawing.scene.text import PLAIN, TITLE, short, width, xml
from graphscope.drawing.scene.union import SIGNS
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.theme import stylesheet

_MARGIN = 16
_NARROWEST = 420
_LINE = 20
_LONGEST_LEGEND = 16


def frame(picture: Picture, title: str, *, wider: int = 0) -> tuple[str, str]:
    """What goes before and after the picture's parts. `wider` adds room on the right."""
    heading = short(title, 100)
    note = short(picture.notice or ("" if picture.parts else "The graph is empty."), 120)
    words = max(width(heading, TITLE), width(note, PLAIN)) + 2 * _MARGIN
    w = max(int(picture.width), _NARROWEST, words)
    legend, y = _legend(picture, w, 45)
    if note:
        legend += markup.text(_MARGIN, y + 4, "g-p", note)
        y += _LINE
    left, w, h = (w - int(picture.width)) // 2, w + wider, y + int(picture.height)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{w}" height="{h}" viewBox="0 0 {w} {h}" '
        f'role="img"><title>{xml(title)}</title><style>{stylesheet(False)}</style>'
        f"{markup.rect(Rect(0, 0, w, h), 'g-page')}{markup.text(_MARGIN, 25, 'g-t', heading)}"
        f'<g aria-label="Legend">{legend}</g><path d="M0 {y - 4}h{w}" class="g-rule"/>'
        f'<g transform="translate({left} {y})">'
    )
    return head, "</g></svg>\n"


def _legend(picture: Picture, room: int, y: int) -> tuple[str, int]:
    """Its markup, and the y of the line after it."""
    content, x = "", _MARGIN
    for kind, meaning in picture.legend[:_LONGEST_LEGEND]:
        words, is_heat = short(meaning, 32), kind.startswith("heat")
        indent = 20 if kind in SIGNS or is_heat else 9
        if x + indent + width(words, PLAIN) > room - _MARGIN:
            x, y = _MARGIN, y + _LINE
        if kind in SIGNS:
            content += markup.disc(x + 7.5, y, f"g-{kind}", SIGNS[kind])
        else:
            content += markup.rect(Rect(x, y - 7, 15 if is_heat else 4, 14), f"g-{kind}", 2)
        content += markup.text(x + indent, y + 4, "g-p", words)
        x += indent + width(words, PLAIN) + 10
    return content, y + _LINE * bool(picture.legend)
