"""The rows of a Trace that say what `torch.compile` did."""

from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts import compiles
from graphscope.analysis.facts.modules import innermost_module, line_of, source_of
from graphscope.api.display import tabulated


@dataclass(frozen=True, slots=True)
class RemarkRow:
    source: str | None
    reason: str
    detail: str
    step: int
    effect: str = ""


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
    rows = [
        RemarkRow(
            source=line_of(remark.source),
            reason=remark.reason,
            detail=remark.detail or "\n".join(remark.hints),
            step=step.index,
            effect=remark.effect,
        )
        for step, remark in compiles.remarks(analysis, topic)
    ]
    return tabulated(f"{topic}s".capitalize(), rows)


def saved(analysis: Analysis) -> list[SavedRow]:
    rows = [
        SavedRow(
            name=tensor.name,
            kind=tensor.kind,
            bytes=tensor.bytes,
            type=str(tensor.node.type),
            module=innermost_module(tensor.node),
            source=source_of(tensor.node),
            path=tensor.path,
            step=tensor.step,
        )
        for tensor in analysis.saved
    ]
    return tabulated("Saved for backward", rows, "No compiled graph needed a gradient.")


def kernels(analysis: Analysis) -> list[KernelRow]:
    calls = compiles.kernel_calls(analysis)
    rows = [KernelRow(call.kernel.name, call.paths, call.kernel.code, call.step) for call in calls]
    return tabulated("Kernels", rows, "Inductor generated no code in this recording.")
