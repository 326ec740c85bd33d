"""The static picture that stands for an explorer in a reopened or exported notebook."""

from base64 import b64encode
from html import escape

from graphscope.drawing.view import View
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import StepGraphs

MOST_BYTES = 100_000


def static_picture(content: Content, step: int, picture: Json, name: str) -> str:
    """HTML of class `name`. An `img` shows in an untrusted notebook too, unlike an SVG output."""
    graphs = StepGraphs(content.analysis, step)
    svg = _svg(picture)
    if len(svg) > MOST_BYTES:
        svg = _svg(pictures.picture(content, graphs, "diff", View(expand="none")))
    label = escape(content.label(graphs.step))
    image = (
        f'<img alt="{label}" style="max-width:100%" '
        f'src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
    )
    shown = image if len(svg) <= MOST_BYTES else f"{label} is too large for a static picture."
    return (
        f'<div class="{name} tex2jax_ignore mathjax_ignore">'
        f'<div style="max-height:640px;overflow:auto">{shown}</div>'
        "<small>Run this cell to explore it.</small></div>"
    )


def _svg(picture: Json) -> bytes:
    head, tail = picture["frame"]
    return "".join((head, *(part for _, part in picture["parts"]), tail)).encode(errors="replace")
