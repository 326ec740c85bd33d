"""The small pieces of SVG that boxes, frames and legends are made of."""

from dataclasses import dataclass, field

from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.counts import FoldCounts
from graphscope.drawing.scene.text import attribute, short, xml
from graphscope.drawing.scene.union import Change, Item


@dataclass(slots=True)
class Painted:
    """Markup with its top left at the origin, and where in it the nodes and groups are."""

    markup: str
    nodes: list[tuple[Item, Rect]] = field(default_factory=list)
    groups: list[tuple[str, Rect]] = field(default_factory=list)


def text(x: float, y: float, classes: str, content: str) -> str:
    return f'<text x="{x}" y="{y}" class="{classes}">{xml(content)}</text>' if content else ""


def rect(area: Rect, classes: str, radius: int = 0) -> str:
    x, y, width, height = area
    place = f'x="{x}" y="{y}" ' if x or y else ""
    corners = f'rx="{radius}" ' if radius else ""
    return f'<rect {place}width="{width}" height="{height}" {corners}class="{classes}"/>'


def node_element(item: Item, content: str) -> str:
    change = f' data-change="{item.change}"' if item.change else ""
    return f'<g data-node="{attribute(item.path)}"{change}>{content}</g>'


def group_element(key: str, is_open: bool, content: str) -> str:
    state = "true" if is_open else "false"
    return f'<g data-group="{attribute(key)}" aria-expanded="{state}">{content}</g>'


def tinted(classes: str, change: Change) -> str:
    """Adds the class that fills and outlines a shape in the colour of a change."""
    return f"{classes} g-is-{change}" if change else classes


def outlined(classes: str, change: Change) -> str:
    """Adds the class that only outlines it."""
    return f"{classes} g-on-{change}" if change else classes


def coloured(classes: str, colour: str | None) -> str:
    """Adds the class that gives a text or a small sign the colour of a change or a hue."""
    return f"{classes} g-{colour}" if colour else classes


def moved(content: str, x: float, y: float) -> str:
    return f'<g transform="translate({x} {y})">{content}</g>'


def disc(x: float, y: float, classes: str, sign: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="7.5" class="{classes}"/>{text(x, y + 4, "g-sign", sign)}'


def chevron(x: float, y: float, is_open: bool, classes: str = "g-tip") -> str:
    """Drawn, since not every font has the triangles."""
    shape = f"M{x} {y - 3}h8l-4 6z" if is_open else f"M{x + 1} {y - 4}v8l6-4z"
    return f'<path d="{shape}" class="{classes}"/>'


def counts_text(x: float, y: float, counts: FoldCounts) -> str:
    words = []
    for word, change in counts.words.items():
        words.append(f'<tspan class="g-{change}">{word}</tspan>' if change else word)
    return f'<text x="{x}" y="{y}" class="g-p g-end">{" ".join(words)}</text>'


def tooltip(*lines: str) -> str:
    if not lines:
        return ""
    content = "&#10;".join(xml(short(line, 300)) for line in lines)
    return f"<title>{content}</title>"
