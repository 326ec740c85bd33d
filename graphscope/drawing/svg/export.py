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
    """The markup that goes before and after the picture's parts. `wider` adds room on the right."""
    heading = short(title, 100)
    note = short(_note(picture), 120)
    text_width = max(width(heading, TITLE), width(note, PLAIN)) + 2 * _MARGIN
    inner_width = max(int(picture.width), _NARROWEST, text_width)
    legend, top = _legend(picture, inner_width, 45)
    if note:
        legend += markup.text(_MARGIN, top + 4, "g-p", note)
        top += _LINE
    left = (inner_width - int(picture.width)) // 2
    page = Rect(0, 0, inner_width + wider, top + int(picture.height))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{page.width}" height="{page.height}" '
        f'viewBox="0 0 {page.width} {page.height}" role="img">'
        f"<title>{xml(title)}</title><style>{stylesheet(dark=False)}</style>"
        f"{markup.rect(page, 'g-page')}{markup.text(_MARGIN, 25, 'g-t', heading)}"
        f'<g aria-label="Legend">{legend}</g>'
        f'<path d="M0 {top - 4}h{page.width}" class="g-rule"/>'
        f'<g transform="translate({left} {top})">'
    )
    return head, "</g></svg>\n"


def _note(picture: Picture) -> str:
    if picture.notice:
        return picture.notice
    return "" if picture.parts else "The graph is empty."


def _legend(picture: Picture, room: int, y: int) -> tuple[str, int]:
    """Its markup, and the y of the line after it."""
    if not picture.legend:
        return "", y
    content = ""
    x = _MARGIN
    for style, meaning in picture.legend[:_LONGEST_LEGEND]:
        words = short(meaning, 32)
        is_heat = style.startswith("heat")
        indent = 20 if style in SIGNS or is_heat else 9
        entry_width = indent + width(words, PLAIN)
        if x + entry_width > room - _MARGIN:
            x = _MARGIN
            y += _LINE
        if style in SIGNS:
            content += markup.disc(x + 7.5, y, f"g-{style}", SIGNS[style])
        else:
            content += markup.rect(Rect(x, y - 7, 15 if is_heat else 4, 14), f"g-{style}", 2)
        content += markup.text(x + indent, y + 4, "g-p", words)
        x += entry_width + 10
    return content, y + _LINE
