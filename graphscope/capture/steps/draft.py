"""What a recording holds while it still grows."""

from dataclasses import replace
from typing import Any

from graphscope.capture.steps.programs import Programs
from graphscope.model import Metric, Pte, Remark, Step


class Draft:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.programs = Programs()
        self.ptes: list[Pte] = []
        self.metrics: list[Metric] = []
        self.model: str | None = None
        """The name of the first module that was exported, or the first frame that was compiled."""
        self.unsaved: set[int] = set()
        """The steps that are new or have changed since the journal was last written."""

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.unsaved.add(step.index)

    def amend(self, index: int, **fields: Any) -> None:
        self.steps[index] = replace(self.steps[index], **fields)
        self.unsaved.add(index)

    def add_remark(self, index: int, remark: Remark) -> None:
        remarks = self.steps[index].remarks
        if remark not in remarks:
            self.amend(index, remarks=(*remarks, remark))

    def add_gap(self, index: int, gap: str) -> None:
        gaps = self.steps[index].gaps
        if gap not in gaps:
            self.amend(index, gaps=(*gaps, gap))
