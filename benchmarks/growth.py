"""How the diff and the findings grow with a value's readers, the outputs and the partitions."""

import time
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import fx

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from graphscope.model.collector import collector_paused

MOST_TIMES = 15
Work: TypeAlias = Callable[[], object]


def run(workloads: Workloads) -> list[Figure]:
    figures = []
    for work, prepare, count in (
        ("diff, readers of one value", _readers, 300),
        ("findings, outputs", _outputs, 300),
        ("findings, partitions with a cycle", _partitions, 100),
    ):
        small, large = (min(_seconds(prepare(n)) for _ in range(5)) for n in (count, 10 * count))
        measured = f"{large / small:.1f}× ({1000 * large:.0f} ms against {1000 * small:.1f} ms)"
        title = f"{work}: {10 * count:,} against {count}"
        figures.append(Figure(title, measured, f"{MOST_TIMES}×", large <= MOST_TIMES * small))
    return figures


def _seconds(work: Work) -> float:
    with collector_paused():
        start = time.process_time()
        assert work()
        return time.process_time() - start


def _fan(count: int, first: Callable[..., object] = torch.abs, factor: int = 2) -> fx.GraphModule:
    return fx.symbolic_trace(lambda x: [y + n for y in [first(x) * factor] for n in range(count)])


def _readers(count: int) -> Work:
    before, after = gs.snapshot(_fan(count)), gs.snapshot(_fan(count, torch.neg, 3))
    return lambda: gs.diff(before, after).changed


def _outputs(count: int) -> Work:
    module = _fan(count)
    with gs.record() as trace, gs.step("drop an output", module):
        output = module.graph.output_node()
        output.args = (output.args[0][1:],)
    return lambda: trace.findings


def _partitions(count: int) -> Work:
    def model(x: torch.Tensor) -> torch.Tensor:
        for _ in range(count):
            x = x.relu()
            x = x.add(x.sin())
        return x

    module = fx.symbolic_trace(model)
    with gs.record() as trace, gs.step("tag all but sin", module):
        calls = [node for node in module.graph.nodes if node.target in ("relu", "add")]
        for position, node in enumerate(calls):
            node.meta["delegation_tag"] = f"tag{position // 2}"
    return lambda: trace.findings
