"""The models and traces that the benchmarks share, each made once in a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import graphscope as gs

TITLES = {"mobilenet": "MobileNetV2 int8", "llama8": "8-layer Llama", "llama32": "32-layer Llama"}


@dataclass(frozen=True)
class Figure:
    """One row of the report."""

    work: str
    measured: str
    """The figure with its unit, and the peer's beside it where there is one."""
    target: str = ""
    met: bool | None = None


class Workloads:
    """Keeps the recorded traces as files in `folder`, where a later run may find them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def trace_file(self, name: str) -> Path:
        """`name` is `mobilenet`, or `llama` with a depth, as in `llama32`."""
        path = self.folder / f"{name}.gscope"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with gs.record() as trace:
                lower(name)
            trace.save(path)
        return path

    def trace(self, name: str) -> gs.Trace:
        """The trace is loaded anew, so that nothing is cached in it."""
        return gs.load(self.trace_file(name))


def alarms(findings: Iterable[gs.Finding]) -> list[gs.Finding]:
    """The errors and warnings that a healthy lowering must not have."""
    return [
        finding
        for finding in findings
        if finding.severity != "note" and finding.rule != "not-delegated"
    ]


def lower(name: str) -> object:
    """Runs a workload's whole XNNPACK lowering."""
    from tests.cases import models

    if name == "mobilenet":
        return models.lower_mobilenet_v2()
    return models.lower_llama(int(name.removeprefix("llama")))
