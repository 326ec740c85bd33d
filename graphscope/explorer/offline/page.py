"""The offline page: one HTML file that shows a trace without Python."""

import gc
from base64 import b64encode
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import accumulate
from typing import TypeAlias

from graphscope.drawing.draw import warm
from graphscope.drawing.svg import export, painting
from graphscope.explorer.content import Content
from graphscope.explorer.logs import log_index
from graphscope.explorer.node_panel import ORDER, RENAMING
from graphscope.explorer.offline.geometry import CHANGES
from graphscope.explorer.offline.meanwhile import meanwhile
from graphscope.explorer.offline.pool import packed
from graphscope.explorer.offline.steps import Steps
from graphscope.explorer.offline.texts import Texts
from graphscope.explorer.opening import first_step, opening
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import is_plain
from graphscope.explorer.tables import other_tables
from graphscope.model import SEVERITIES, Step
from graphscope.model.collector import collector_paused
from graphscope.model.text import visible

CUT_OFF = (
    "This graphscope page is incomplete. Unless it is still loading, the file was cut off: "
    "copy it again, or write it anew with trace.to_html."
)
Report: TypeAlias = Callable[[int], None]
"""Is told how many percent of the pictures are drawn, which is most of the work."""
_WORTH_A_SECOND_CORE = 10_000
"""The nodes of all steps together, which take a second or two."""


def page(content: Content, report: Report = lambda percent: None) -> str:
    warm()
    with collector_paused():
        blocks = _blocks(content, report)
    name = content.compared.title if content.compared else content.analysis.recording.model
    return _html(visible(f"{name or 'A trace'} · graphscope"), blocks)


def _blocks(content: Content, report: Report) -> dict[str, str]:
    start = first_step(content)
    held = _worth_holding(content, start)
    sizes = [_size(content.analysis.steps[index]) for index in held]
    total = sum(sizes)
    write_texts = partial(_text_blocks, content, start, held)
    apart = meanwhile if total >= _WORTH_A_SECOND_CORE else nullcontext
    with apart(write_texts) as text_blocks:
        steps = Steps(content)
        for index, done in zip(held, accumulate(sizes), strict=True):
            steps.add(index)
            report(100 * done // max(total, 1))
            # Scenes are full of cycles. This frees the step's, and looks at nothing older.
            gc.collect(0)
        blocks = {name: pool.packed() for name, pool in steps.pools.items()}
        return blocks | {"legend": packed(steps.legend())} | text_blocks()


def _text_blocks(content: Content, start: int, held: list[int]) -> dict[str, str]:
    texts = Texts(content)
    for index in held:
        texts.add(index)
    blocks = {name: pool.packed() for name, pool in texts.pools.items()}
    blocks["logs"] = packed(log_index(content))
    return blocks | {"contents": packed(_contents(content, start, held))}


def _size(step: Step) -> int:
    graph = step.after or step.before
    return sum(len(level.nodes) for _, level in graph.graphs()) if graph else 0


def _contents(content: Content, start: int, held: list[int]) -> Json:
    """What the page unpacks at once."""
    grave = [finding for finding in content.findings if finding.severity != "note"]
    reports = content.analysis.bug_reports(grave)
    edges = []
    for change in CHANGES:
        plain = painting.edge("$line", "", change)
        edges.append({"plain": plain, "tipped": painting.edge("$line", "$tips", change)})
    return {
        "opening": opening(content, start),
        "tables": other_tables(content),
        "reports": {content.numbers[finding]: report for finding, report in reports.items()},
        "held": {index: record for record, index in enumerate(held)},
        "sectionOrder": ORDER,
        "renaming": RENAMING,
        "edges": edges,
        "head": export.HEAD.template,
        "tail": export.TAIL,
        "marks": {severity: painting.mark(0, 0, severity) for severity in SEVERITIES},
    }


def _html(title: str, blocks: dict[str, str]) -> str:
    script = files("graphscope").joinpath("static", "page.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title></head>',
        '<body style="margin:0"><noscript>This page needs JavaScript.</noscript>',
        f'<p id="trouble" style="margin:2em;font-family:sans-serif">{CUT_OFF}</p>',
        '<div id="explorer"></div>',
    ]
    for name, data in blocks.items():
        lines.append(f'<script type="application/gzip" id="{name}">{data}</script>')
    lines.append(f"<script>{script}</script>")
    # Only a file that is whole gets as far as this.
    lines.append("<style>#trouble{display:none}</style></body></html>\n")
    return "\n".join(lines)


def _worth_holding(content: Content, start: int) -> list[int]:
    """The steps that changed or show something, with those around them."""
    held: set[int] = set()
    for step in content.analysis.steps:
        if step.index == start or _shows_something(content, step):
            held.update(outer.index for outer in content.analysis.around(step.index))
    return sorted(held)


def _shows_something(content: Content, step: Step) -> bool:
    if content.findings_of(step.index) or step.index in content.overlays:
        return True
    if step.error or step.gaps or step.refusals or step.skipped:
        return True
    return step.parent is None or is_plain(step) or content.analysis.changed(step.index)
