"""The small pieces of SVG that boxes, frames and legends are made of."""

from dataclasses import dataclass, field

from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.counts import FoldCounts
from graphscope.drawing.scene.text import attribute, short, xml
from graphscope.drawing.scene.union import Change, Item


@dataclass(slots=True)
class Figure:
    """Markup with its top left at the origin, and where in it the nodes and groups are."""

    markup: str
    nodes: list[tuple[Item, Rect]] = field(default_factory=list)
    groups: list[tuple[str, Rect]] = field(default_factory=list)


def text(x: float, y: float, classes: str, content: str) -> str:
    return f'<text x="{x}" y="{y}" class="{classes}">{xml(content)}</text>' if content else ""


def rect(area: Rect, classes: str, radius: int = 0) -> str:
    x, y, w, h = area
    place = f'x="{x}" y="{y}" ' if x or y else ""
    corners = f'rx="{radius}" ' if radius else ""
    return f'<rect {place}width="{w}" height="{h}" {corners}class="{classes}"/>'


def node_element(item: Item, content: str) -> str:
    change = f' data-change="{item.change}"' if item.change else ""
    return f'<g data-node="{attribute(item.path)}"{change}>{content}</g>'


def group_element(key: str, is_open: bool, content: str) -> str:
    state = "true" if is_open else "false"
    return f'<g data-group="{attribute(key)}" aria-expanded="{state}">{content}</g>'


def styled(base: str, style: str, change: Change) -> str:
    """Adds the class for a change: `is` tints a shape, `on` outlines it."""
    return f"{base} g-{style}-{change}" if change else base


def inked(base: str, change: Change) -> str:
    return f"{base} g-{change}" if change else base


def disc(x: float, y: float, classes: str, sign: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="7.5" class="{classes}"/>{text(x, y + 4, "g-sign", sign)}'


def chevron(x: float, y: float, is_open: bool, classes: str = "g-tip") -> str:
    """Drawn, since not every font has the triangles."""
    shape = f"M{x} {y - 3}h8l-4 6z" if is_open else f"M{x + 1} {y - 4}v8l6-4z"
    return f'<path d="{shape}" class="{classes}"/>'


def counts_text(x: float, y: float, counts: FoldCounts) -> str:
    words = (
        f'<tspan class="g-{change}">{word}</tspan>' if change else word
        for word, change in counts.words.items()
    )
    return f'<text x="{x}" y="{y}" class="g-p g-end">{" ".join(words)}</text>'


def tooltip(*lines: str) -> str:
    content = "&#10;".join(xml(short(line, 300)) for line in lines)
    return f"<title>{content}</title>" if lines else ""
