"""The offline page of a Llama: the time to write it, its size, and the time to open it."""

import statistics
import tempfile
import time
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Writing:
    steps: int
    seconds: float
    """Wall time, with no layout cached."""


def run(workloads: Workloads) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small = _write(workloads, "llama8", Path(folder) / "llama8.html")
        path = Path(folder) / "llama32.html"
        large = _write(workloads, "llama32", path)
        megabytes = path.stat().st_size / 1e6
        opening = _seconds_to_open(path)
    more_steps = large.steps / small.steps
    more_time = large.seconds / small.seconds
    return [
        Figure("writing the page, Llama-32", f"{large.seconds:.1f} s", "8 s", large.seconds <= 8),
        Figure(
            "the same, against Llama-8",
            f"{more_time:.1f}× the time for {more_steps:.1f}× the steps",
            "linear",
            more_time <= 1.1 * more_steps,
        ),
        Figure("the page's size", f"{megabytes:.1f} MB", "6 MB", megabytes <= 6),
        Figure("opening it, to its first picture", f"{opening:.2f} s", "1 s", opening <= 1),
    ]


def _write(workloads: Workloads, name: str, path: Path) -> Writing:
    trace = workloads.trace(name)
    forget_layouts()
    start = time.perf_counter()
    trace.to_html(path)
    seconds = time.perf_counter() - start
    return Writing(len(trace.steps), seconds)


def _seconds_to_open(path: Path) -> float:
    times = []
    with chromium.launch() as browser:
        for _ in range(5):
            with browser.new_context(viewport={"width": 1440, "height": 960}) as context:
                page = context.new_page()
                page.goto(path.as_uri())
                times.append(page.evaluate(OPENED))
    return statistics.median(times)
