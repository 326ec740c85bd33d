"""Calls a recording's instruments, and keeps a fault in one from the others and from the user."""

from collections.abc import Iterable
from typing import Any

from graphscope.capture.snapshot.meta import ReportGap
from graphscope.capture.steps.instrument import Call, Instrument, Live, Result
from graphscope.model import Recording
from graphscope.model.process import process_id


class Instruments:
    """In a forked child they get no call at all: their processes and files are the parent's."""

    def __init__(self, instruments: Iterable[Instrument], report_gap: ReportGap) -> None:
        self.results: list[Result] = []
        self._unfinished = list(instruments)
        self._report_gap = report_gap
        self._process = process_id()
        self._open: dict[int, tuple[Call, list[Instrument]]] = {}
        """For each running step, its call and the instruments that wait for its end."""

    @property
    def are_in_forked_child(self) -> bool:
        return process_id() != self._process

    def opened(self, call: Call, before: Live | None) -> None:
        if self.are_in_forked_child:
            return
        waiting: list[Instrument] = []
        self._open[call.index] = call, waiting
        for instrument in self._unfinished:
            try:
                instrument.opened(call, before)
            except Exception as error:  # noqa: BLE001
                self._report(instrument, error)
            waiting.append(instrument)

    def closed(self, index: int, after: Live | None, result: Any, raised: bool) -> None:
        """Called again after an interrupt, it tells the instruments that were not yet told."""
        if index not in self._open or self.are_in_forked_child:
            return
        call, waiting = self._open[index]
        while waiting:
            instrument = waiting.pop(0)
            try:
                instrument.closed(call, after, result, raised)
            except Exception as error:  # noqa: BLE001
                self._report(instrument, error)
        del self._open[index]

    def finish(self, recording: Recording, interrupted: bool) -> None:
        """Adds to `results`. Called again after an interrupt, it goes on with the next one."""
        while self._unfinished and not self.are_in_forked_child:
            instrument = self._unfinished.pop(0)
            try:
                self.results += instrument.finish(recording, interrupted)
            except Exception as error:  # noqa: BLE001
                self._report(instrument, error)

    def _report(self, instrument: Instrument, error: Exception) -> None:
        self._report_gap(f"the check {type(instrument).__name__}", error)
