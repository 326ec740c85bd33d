"""Drawing against torch's own drawer, and how snapshot, diff and drawing grow with depth."""

import gc
import shutil
import subprocess
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from graphscope.drawing.layout.solver import forget_layouts

MOST_GROWTH = 12
_RUNS = 5
_QUICK = 5.0
"""A baseline that takes more seconds than this is run once."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def run(workloads: Workloads) -> list[Figure]:
    from tests.cases import models

    return [
        _against_torch("MobileNetV2", _edge_program(*models.mobilenet_v2()), 2),
        _against_torch("32-layer Llama", _edge_program(*models.llama(32)), 300),
        *_growth(8, 80),
    ]


def _edge_program(model: Any, inputs: Any) -> Any:
    import torch
    from executorch.exir import to_edge

    return to_edge(torch.export.export(model, inputs)).exported_program()


def _seconds(work: Callable[[], object]) -> float:
    """Wall time, since Graphviz runs in another process on both sides."""
    forget_layouts()
    gc.collect()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _against_torch(name: str, program: Any, factor: int) -> Figure:
    def draw() -> str:
        return gs.snapshot(program).to_svg(expand="all")

    draw()  # The first picture starts the layout's worker.
    ours = median(_seconds(draw) for _ in range(_RUNS))
    work = f"{name}: live edge program to SVG with every op"
    target = f"{factor}× faster than FxGraphDrawer + dot"
    if shutil.which("dot") is None:
        return Figure(work, f"{ours:.3f} s; no baseline without a system dot", target)
    cap = max(30.0, 1.1 * factor * ours)
    theirs = _torch_seconds(program, cap)
    if theirs >= cap:
        measured = f"{ours:.3f} s against over {cap:.0f} s (stopped): over {cap / ours:.0f}×"
        return Figure(work, measured, target, True)
    if theirs < _QUICK:
        # The two take turns, so that a busy spell on the machine falls on both.
        our_times = []
        their_times = []
        for _ in range(2 * _RUNS):
            our_times.append(_seconds(draw))
            their_times.append(_torch_seconds(program, cap))
        ours = median(our_times)
        theirs = median(their_times)
    measured = f"{ours:.3f} s against {theirs:.3f} s: {theirs / ours:.1f}×"
    return Figure(work, measured, target, theirs >= factor * ours)


def _torch_seconds(program: Any, cap: float) -> float:
    """What `create_svg()` does, but with a `dot` that can be stopped at the cap."""
    from torch.fx.passes.graph_drawer import FxGraphDrawer

    def draw() -> None:
        source = FxGraphDrawer(program.graph_module, "model").get_dot_graph().to_string()
        subprocess.run(
            ["dot", "-Tsvg"], input=source.encode(), capture_output=True, timeout=cap, check=True
        )

    try:
        return _seconds(draw)
    except subprocess.TimeoutExpired:
        return cap


def _growth(few: int, many: int) -> list[Figure]:
    small_costs = _costs(few)
    large_costs = _costs(many)
    figures = []
    for work, small in small_costs.items():
        large = large_costs[work]
        slower = large.seconds / small.seconds
        larger = large.peak_bytes / small.peak_bytes
        measured = (
            f"{small.seconds:.3f} → {large.seconds:.3f} s ({slower:.1f}×), "
            f"{small.peak_bytes / 1e6:.1f} → {large.peak_bytes / 1e6:.1f} MB ({larger:.1f}×)"
        )
        met = max(slower, larger) <= MOST_GROWTH
        figures.append(
            Figure(f"Llama, {few} → {many} layers: {work}", measured, f"≤ {MOST_GROWTH}×", met)
        )
    return figures


def _costs(layers: int) -> dict[str, Cost]:
    """Every layer's activation is replaced. The diff of that has no lineage to help it."""
    import torch

    from tests.cases import models

    program = torch.export.export(*models.llama(layers))
    before = gs.snapshot(program)
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.silu.default):
        with program.graph.inserting_before(node):
            gelu = program.graph.call_function(torch.ops.aten.gelu.default, node.args)
        node.replace_all_uses_with(gelu, propagate_meta=True)
        program.graph.erase_node(node)
    after = gs.snapshot(program)
    diff = gs.diff(before, after)
    works: dict[str, Callable[[], object]] = {
        "snapshot": lambda: gs.snapshot(program),
        "diff": lambda: gs.diff(before, after).added,
        "drawing the diff with every op": lambda: diff.to_svg(expand="all"),
    }
    return {name: _cost(work) for name, work in works.items()}


def _cost(work: Callable[[], object]) -> Cost:
    fastest = min(_seconds(work) for _ in range(_RUNS))
    return Cost(fastest, _peak_bytes(work))


def _peak_bytes(work: Callable[[], object]) -> int:
    forget_layouts()
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
