"""The offline page: one HTML file that shows a trace without Python."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files

from graphscope.analysis.reports.bug_report import bug_report
from graphscope.drawing.draw import warm
from graphscope.drawing.svg import painting
from graphscope.explorer.content import Content
from graphscope.explorer.node_panel import ORDER
from graphscope.explorer.offline.pool import packed
from graphscope.explorer.offline.steps import Steps
from graphscope.explorer.offline.tiles import CHANGES
from graphscope.explorer.opening import first_step, opening
from graphscope.explorer.step_graphs import is_plain
from graphscope.explorer.tables import other_tables
from graphscope.model import SEVERITIES
from graphscope.model.collector import collector_paused
from graphscope.model.text import visible

CUT_OFF = (
    "This graphscope page is incomplete. Unless it is still loading, the file was cut off: "
    "copy it again, or write it anew with trace.to_html."
)


def page(content: Content) -> str:
    warm()
    start, steps = first_step(content), Steps(content)
    held = {}
    for index in _worth_holding(content, start):
        with collector_paused():
            held[index] = steps.add(index)
    contents = {
        "opening": opening(content, start),
        "tables": other_tables(content),
        "reports": {
            number: bug_report(content.analysis, finding)
            for finding, number in content.numbers.items()
            if finding.severity != "note"
        },
        "held": held,
        "sections": ORDER,
        "edges": [[painting.edge("$line", tips, c) for tips in ("", "$tips")] for c in CHANGES],
        "marks": {severity: painting.mark(0, 0, severity) for severity in SEVERITIES},
    }
    blocks = {"contents": packed(contents)} | {name: p.packed() for name, p in steps.pools.items()}
    title = visible(f"{content.analysis.recording.model or 'A trace'} · graphscope")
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
            f'<p id="trouble" style="margin:2em;font-family:sans-serif">{CUT_OFF}</p>',
            '<div id="explorer"></div>',
            *(
                f'<script type="application/gzip" id="{id_}">{b}</script>'
                for id_, b in blocks.items()
            ),
            f"<script>{script}</script>",
            # Only a file that is whole gets as far as this.
            "<style>#trouble{display:none}</style></body></html>\n",
        )
    )


def _worth_holding(content: Content, start: int) -> list[int]:
    """The steps that changed or show something, with those around them."""
    analysis = content.analysis
    named = {start, *(finding.step for finding in content.findings)}
    named |= content.overlays.keys()
    telling = (
        step.index
        for step in analysis.steps
        if step.index in named
        or step.parent is None
        or step.error
        or step.gaps
        or step.refusals
        or is_plain(step)
        or analysis.changed(step.index)
    )
    return sorted({step.index for index in telling for step in analysis.around(index)})
