"""The static picture that stands for an explorer in a reopened or exported notebook."""

from base64 import b64encode
from dataclasses import replace
from html import escape

from graphscope.analysis.reports.parts import Overview
from graphscope.drawing.svg.overview import paint_overview
from graphscope.drawing.view import View
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import StepGraphs

MOST_BYTES = 100_000
HIDE_DEAD_WIDGET = (
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .graphscope-static)"
    ":not(:has([data-lm-suppress-shortcuts])){display:none!important}"
)
"""With no explorer in it, the output above says "model not found". An untrusted notebook drops
this style, but does not look for the model either."""


def static_picture(content: Content, step: int, picture: Json, model_id: str) -> str:
    graphs = StepGraphs(content.analysis, step)
    svg = _svg(picture)
    if len(svg) > MOST_BYTES:
        svg = _svg(pictures.picture(content, graphs, "diff", View(expand="none")))
    return _static_html(svg, content.label(graphs.step), model_id)


def static_overview(overview: Overview, model_id: str) -> str:
    """If the cards of a Fix make it too large, its table, its plot and its code are enough."""
    svg = paint_overview(overview).encode()
    if len(svg) > MOST_BYTES and overview.fix:
        svg = paint_overview(replace(overview, sections=())).encode()
    return _static_html(svg, "Overview", model_id)


def _static_html(svg: bytes, name: str, model_id: str) -> str:
    """An `img` shows in an untrusted notebook too, unlike an SVG output."""
    label = escape(name)
    image = (
        f'<img alt="{label}" style="max-width:100%" '
        f'src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
    )
    shown = image if len(svg) <= MOST_BYTES else f"{label} is too large for a static picture."
    return (
        f'<div class="graphscope-static graphscope-static-{model_id} '
        'tex2jax_ignore mathjax_ignore">'
        f"<style>{HIDE_DEAD_WIDGET}</style>"
        f'<div style="max-height:900px;overflow:auto">{shown}</div>'
        "<small>Run this cell to explore it.</small></div>"
    )


def _svg(picture: Json) -> bytes:
    head, tail = picture["frame"]
    body = "".join(markup for _, markup in picture["parts"])
    return f"{head}{body}{tail}".encode(errors="replace")
