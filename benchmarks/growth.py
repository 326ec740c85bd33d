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
RUNS = 5
Work: TypeAlias = Callable[[], object]


def run(workloads: Workloads) -> list[Figure]:
    return [
        _growth("diff, readers of one value", _readers, 300),
        _growth("findings, outputs", _outputs, 300),
        _growth("findings, partitions with a cycle", _partitions, 100),
    ]


def _growth(title: str, prepare: Callable[[int], Work], count: int) -> Figure:
    """`prepare(count)` gives the work of that size, with nothing cached."""
    small = min(_seconds(prepare(count)) for _ in range(RUNS))
    large = min(_seconds(prepare(10 * count)) for _ in range(RUNS))
    return Figure(
        f"{title}: {10 * count:,} against {count}",
        f"{large / small:.1f}× ({1000 * large:.0f} ms against {1000 * small:.1f} ms)",
        f"{MOST_TIMES}×",
        large <= MOST_TIMES * small,
    )


def _seconds(work: Work) -> float:
    with collector_paused():
        start = time.process_time()
        assert work()
        return time.process_time() - start


def _fan(count: int, first: Callable[..., object] = torch.abs, factor: int = 2) -> fx.GraphModule:
    """A graph in which `count` ops read one value, and each of them is an output."""

    def model(x: torch.Tensor) -> list[torch.Tensor]:
        shared = first(x) * factor
        return [shared + number for number in range(count)]

    return fx.symbolic_trace(model)


def _readers(count: int) -> Work:
    before = gs.snapshot(_fan(count))
    after = gs.snapshot(_fan(count, torch.neg, 3))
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
