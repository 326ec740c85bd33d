"""The rows of a Trace that say what `torch.compile` did."""

from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts import compiles
from graphscope.analysis.facts.modules import line_of, source_of
from graphscope.api.answers import tabulated


@dataclass(frozen=True, slots=True)
class RemarkRow:
    source: str | None
    reason: str
    detail: str
    step: int


@dataclass(frozen=True, slots=True)
class SavedRow:
    name: str
    kind: str
    bytes: int
    type: str
    module: str | None
    source: str | None
    path: str
    step: int


@dataclass(frozen=True, slots=True)
class KernelRow:
    name: str
    nodes: list[str]
    code: str | None
    step: int


def remarks(analysis: Analysis, topic: str) -> list[RemarkRow]:
    found = compiles.remarks(analysis, topic)
    rows = [RemarkRow(line_of(r.source), r.reason, r.detail, step.index) for step, r in found]
    return tabulated(f"{topic}s".capitalize(), rows)


def saved(analysis: Analysis) -> list[SavedRow]:
    rows = [
        SavedRow(
            name,
            kind,
            size,
            str(node.type),
            next(reversed(node.module), None),
            source_of(node),
            path,
            step,
        )
        for step, path, node, name, size, kind in compiles.saved(analysis)
    ]
    return tabulated("Saved for backward", rows, lambda: "No compiled graph needed a gradient.")


def kernels(analysis: Analysis) -> list[KernelRow]:
    calls = compiles.kernel_calls(analysis)
    rows = [KernelRow(call.kernel.name, call.paths, call.kernel.code, call.step) for call in calls]
    return tabulated("Kernels", rows, lambda: "Inductor generated no code in this recording.")
