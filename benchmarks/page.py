"""The offline page of a Llama: the time to write it, its size, and the time to open it."""

import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

import graphscope as gs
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

FEW_METHODS = 4
MANY_METHODS = 32
MOST_TIMES = 10


@dataclass(frozen=True)
class Writing:
    steps: int
    seconds: float
    """Wall time, with no layout cached."""
    cpu_seconds: float
    """With those of the second process, which only a large page has."""


def run(workloads: Workloads) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small = _write(workloads.trace("llama8"), Path(folder) / "llama8.html")
        path = Path(folder) / "llama32.html"
        large = _write(workloads.trace("llama32"), path)
        megabytes = path.stat().st_size / 1e6
        opening = _seconds_to_open(path)
        in_methods = _growth_in_methods(Path(folder) / "methods.html")
    measured = f"{large.seconds:.1f} s, with {large.cpu_seconds:.1f} s of CPU time"
    more_steps = large.steps / small.steps
    more_time = large.seconds / small.seconds
    return [
        Figure("writing the page, Llama-32", measured, "8 s", large.seconds <= 8),
        Figure(
            "the same, against Llama-8",
            f"{more_time:.1f}× the time for {more_steps:.1f}× the steps",
            "linear",
            more_time <= 1.1 * more_steps,
        ),
        in_methods,
        Figure("the page's size", f"{megabytes:.1f} MB", "6 MB", megabytes <= 6),
        Figure("opening it, to its first picture", f"{opening:.2f} s", "1 s", opening <= 1),
    ]


def _growth_in_methods(path: Path) -> Figure:
    few = _write(_with_methods(FEW_METHODS), path)
    many = _write(_with_methods(MANY_METHODS), path)
    more_methods = MANY_METHODS / FEW_METHODS
    more_time = many.cpu_seconds / few.cpu_seconds
    return Figure(
        f"the same, {MANY_METHODS} methods against {FEW_METHODS}",
        f"{more_time:.1f}× the CPU time for {more_methods:.0f}× the methods",
        f"{MOST_TIMES}×",
        more_time <= MOST_TIMES,
    )


def _with_methods(count: int) -> gs.Trace:
    """Each method is a small network of its own width, so no two are drawn alike."""
    with gs.record() as trace:
        programs = {}
        for number in range(count):
            width = 4 + number
            layers = [torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.LayerNorm(width)]
            model = torch.nn.Sequential(*layers, *layers, *layers)
            programs[f"method{number}"] = torch.export.export(model, (torch.ones(2, width),))
        to_edge_transform_and_lower(programs, partitioner=[XnnpackPartitioner()]).to_executorch()
    return trace


def _write(trace: gs.Trace, path: Path) -> Writing:
    forget_layouts()
    cpu_start = _cpu_seconds()
    start = time.perf_counter()
    trace.to_html(path)
    seconds = time.perf_counter() - start
    return Writing(len(trace.steps), seconds, _cpu_seconds() - cpu_start)


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _seconds_to_open(path: Path) -> float:
    times = []
    with chromium.launch() as browser:
        for _ in range(5):
            with browser.new_context(viewport={"width": 1440, "height": 960}) as context:
                page = context.new_page()
                page.goto(path.as_uri())
                times.append(page.evaluate(OPENED))
    return statistics.median(times)
