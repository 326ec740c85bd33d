"""The offline page of a Llama: the time to write it, its size, and the time to open it."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.browser import PAINTED
from benchmarks.workloads import Figure, Workloads
from graphscope.drawing.layout.solver import forget_layouts
from tests.browser import chromium

OPENED = f"""async () => {{
    const host = document.getElementById("explorer");
    const drawn = () => host.shadowRoot?.querySelector("[data-overview=true], [data-node]");
    while (!drawn()) await new Promise(requestAnimationFrame);
    await ({PAINTED})();
    return performance.now() / 1000;
}}"""


def run(workloads: Workloads) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, chromium.launch() as browser:
        path = Path(folder) / "llama.html"
        (few, short), (many, long) = (_write(workloads, f"llama{n}", path) for n in (8, 32))
        size, times = path.stat().st_size / 1e6, []
        for _ in range(5):
            with browser.new_context(viewport={"width": 1440, "height": 960}) as context:
                page = context.new_page()
                page.goto(path.as_uri())
                times.append(page.evaluate(OPENED))
    opening, steps, growth = statistics.median(times), many / few, long / short
    return [
        Figure("writing the page, Llama-32", f"{long:.1f} s", "8 s", long <= 8),
        Figure(
            "the same, against Llama-8",
            f"{growth:.1f}× the time for {steps:.1f}× the steps",
            "linear",
            growth <= 1.1 * steps,
        ),
        Figure("the page's size", f"{size:.1f} MB", "6 MB", size <= 6),
        Figure("opening it, to its first picture", f"{opening:.2f} s", "1 s", opening <= 1),
    ]


def _write(workloads: Workloads, name: str, path: Path) -> tuple[int, float]:
    """The trace's steps, and the wall time with no layout cached."""
    trace = workloads.trace(name)
    forget_layouts()
    start = time.perf_counter()
    trace.to_html(path)
    return len(trace.steps), time.perf_counter() - start
