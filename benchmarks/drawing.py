"""Drawing against torch's own drawer, and how snapshot, diff and drawing grow with depth."""

import gc
import shutil
import subprocess
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from typing import Any

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from graphscope.drawing.layout.solver import forget_layouts

MOST_GROWTH = 12
_RUNS = 5
_QUICK = 5.0
"""A baseline that takes more seconds than this is run once."""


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
    def ours() -> str:
        return gs.snapshot(program).to_svg(expand="all")

    ours()  # starts the worker
    mine = median(_seconds(ours) for _ in range(_RUNS))
    work = f"{name}: live edge program to SVG with every op"
    target = f"{factor}× faster than FxGraphDrawer + dot"
    if shutil.which("dot") is None:
        return Figure(work, f"{mine:.3f} s; no baseline without a system dot", target)
    cap = max(30.0, 1.1 * factor * mine)
    first = _torch_seconds(program, cap)
    if first >= cap:
        measured = f"{mine:.3f} s against over {cap:.0f} s (stopped): over {cap / mine:.0f}×"
        return Figure(work, measured, target, True)
    theirs = first
    if first < _QUICK:
        # In turns, so that a busy spell on the machine falls on both.
        turns = [(_seconds(ours), _torch_seconds(program, cap)) for _ in range(2 * _RUNS)]
        mine, theirs = (median(times) for times in zip(*turns, strict=True))
    measured = f"{mine:.3f} s against {theirs:.3f} s: {theirs / mine:.1f}×"
    return Figure(work, measured, target, theirs >= factor * mine)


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
    small, large = _costs(few), _costs(many)
    figures = []
    for work in small:
        (time_a, bytes_a), (time_b, bytes_b) = small[work], large[work]
        slower, larger = time_b / time_a, bytes_b / bytes_a
        measured = (
            f"{time_a:.3f} → {time_b:.3f} s ({slower:.1f}×), "
            f"{bytes_a / 1e6:.1f} → {bytes_b / 1e6:.1f} MB ({larger:.1f}×)"
        )
        met = max(slower, larger) <= MOST_GROWTH
        figures.append(
            Figure(f"Llama, {few} → {many} layers: {work}", measured, f"≤ {MOST_GROWTH}×", met)
        )
    return figures


def _costs(layers: int) -> dict[str, tuple[float, int]]:
    """The diff has no lineage, and is of an activation replaced in every layer."""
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
    return {
        name: (min(_seconds(work) for _ in range(_RUNS)), _peak_bytes(work))
        for name, work in works.items()
    }


def _peak_bytes(work: Callable[[], object]) -> int:
    forget_layouts()
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
