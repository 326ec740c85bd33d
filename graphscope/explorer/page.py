"""The standalone page: one HTML file that shows a trace offline, without Python."""

import gzip
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from html import escape
from importlib.resources import files

from graphscope.drawing.draw import warm
from graphscope.explorer.content import Content
from graphscope.explorer.messages import encode
from graphscope.explorer.opening import first_step, opening
from graphscope.explorer.step_data import Sheets
from graphscope.explorer.tables import other_tables

MOST_SHEET_BYTES = 14_000_000
"""With the pool of inspector text and the tables, a page then stays under 20 MB."""
SMALL_TRACE = 12_000
"""Up to so many nodes, summed over the changing steps, a page holds every view of them."""


def page(content: Content, title: str) -> str:
    warm()
    start = first_step(content)
    wanted = _telling_steps(content, start)
    graphs = (content.analysis.steps[index].after for index in wanted)
    size = sum(len(level.nodes) for graph in graphs if graph for _, level in graph.graphs())
    sheets = Sheets(content, whole=size <= SMALL_TRACE)
    steps = _fitting((_block(f"step-{at}", sheets.sheet(at)) for at in wanted), MOST_SHEET_BYTES)
    expanded = _fitting(
        (_block(f"expanded-{at}", sheets.expanded(at)) for at in wanted[: len(steps)]),
        MOST_SHEET_BYTES - sum(map(len, steps)),
    )
    contents = {
        "opening": opening(content, start),
        "tables": other_tables(content),
        "omissions": _omissions(sheets.whole, len(wanted) - len(steps), len(steps) - len(expanded)),
    }
    script = files("graphscope").joinpath("static", "page.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return "\n".join(
        (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<link rel="icon" href="data:,"><title>{escape(title)}</title></head>',
            '<body style="margin:0"><noscript>This page needs JavaScript.</noscript>',
            '<div id="explorer"></div>',
            _block("contents", contents),
            _block("pool", sheets.pool),
            *steps,
            *expanded,
            f"<script>{script}</script></body></html>\n",
        )
    )


def _telling_steps(content: Content, start: int) -> list[int]:
    """The steps to draw, with those first that must not be left out for lack of room."""
    analysis = content.analysis
    first = [start] if analysis.steps else []
    first += [finding.step for finding in content.findings]
    first += [step.index for step in analysis.steps if step.error or step.gaps]
    first += [step.index for step in analysis.children(None)]
    changing = [step.index for step in analysis.steps if analysis.changed(step.index)]
    return list(dict.fromkeys(first + changing))


def _fitting(blocks: Iterator[str], room: int) -> list[str]:
    """Makes blocks only for as long as there is room."""
    kept = []
    for block in blocks:
        room -= len(block)
        if room < 0:
            break
        kept.append(block)
    return kept


def _omissions(whole: bool, steps_left_out: int, left_folded: int) -> list[str]:
    notes = ["This page leaves out the pictures of passes that changed nothing."]
    if not whole:
        notes.append(
            "To stay small, it also leaves out Before, After, FX code, and the neighbours and "
            "history of nodes in folded groups."
        )
    if left_folded:
        notes.append(f"In the last {left_folded} steps, folded groups do not open.")
    if steps_left_out:
        notes.append(f"There was no room for the last {steps_left_out} changing steps.")
    return [*notes, "For everything, open the trace in a notebook with gs.load."]


def _block(name: str, data: object) -> str:
    """Base64 keeps users' text out of the HTML parser's sight."""
    packed = b64encode(gzip.compress(encode(data).encode(), 6, mtime=0)).decode()
    return f'<script type="application/gzip" id="{name}">{packed}</script>'
