"""Looks behind the first blocker of a failed export, and tries fixes."""

from typing import Any

from graphscope.capture.steps.instrument import Call, Live, Result
from graphscope.model import Recording


class ExportFixes:
    def __init__(self, batches: object = ()) -> None:
        pass

    def opened(self, call: Call, before: Live | None) -> None:
        pass

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        pass

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        return []
