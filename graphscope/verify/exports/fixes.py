"""Looks behind the first blocker of a failed export, and tries fixes, each in a forked child."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch

from graphscope.capture.frontends.failed_export.call import ExportCall, export_call
from graphscope.capture.steps.instrument import Call, Live, Result
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.job import current_job
from graphscope.execute.jobs import deadlines, launch
from graphscope.execute.jobs.fork import run_in_fork
from graphscope.model import Recording, Retry
from graphscope.model.traits import EXPORTS
from graphscope.verify.exports.agreement import NoFixError
from graphscope.verify.exports.behind import look_behind
from graphscope.verify.exports.search import search_fix

T = TypeVar("T")


class ExportFixes:
    """It works as the export raises, since the user's code may then change the model."""

    def __init__(self, batches: Sequence[Inputs] = ()) -> None:
        self._batches = batches
        self._began: dict[int, float] = {}
        self._retries: list[Result] = []

    def opened(self, call: Call, before: Live | None) -> None:
        if EXPORTS in call.traits:
            self._began[call.index] = time.perf_counter()

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        began = self._began.pop(call.index, None)
        if began is None or not raised:
            return
        if not isinstance(sys.exc_info()[1], Exception):  # After an interrupt no work may begin.
            return
        if export := export_call(call.args, call.kwargs):
            time_limit = deadlines.after_run(time.perf_counter() - began)
            self._retries.append(self._retry(call.index, export, time_limit))

    def finish(self, recording: Recording, interrupted: bool) -> list[Result]:
        self._batches = ()
        return self._retries

    def _retry(self, step: int, call: ExportCall, time_limit: float) -> Retry:
        if reason := _why_no_fork(call):
            return Retry(step, unseen=reason, no_fix=reason)
        search = partial(search_fix, step, call, self._batches)
        try:
            retry, may_hide_more = _in_child(search, time_limit)
        except NoFixError as error:
            retry, may_hide_more = Retry(step, no_fix=str(error)), True
        if not may_hide_more:
            return retry
        try:
            behind = _in_child(partial(look_behind, step, call), time_limit)
        except NoFixError as error:
            return replace(retry, unseen=str(error))
        return replace(retry, behind=behind.behind, unseen=behind.unseen)


def _tensors(call: ExportCall) -> list[torch.Tensor]:
    leaves = torch.utils._pytree.tree_leaves((call.args, call.kwargs))
    inputs = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return [*call.module.parameters(), *call.module.buffers(), *inputs]


def _why_no_fork(call: ExportCall) -> str | None:
    """In the user's own process, another export could change their model or Dynamo's state."""
    if not launch.CAN_FORK:
        return "this system cannot fork a process to export in"
    if any(
        not tensor.is_cpu or torch._subclasses.fake_tensor.is_fake(tensor)
        for tensor in _tensors(call)
    ):
        return "the model or its example has no values on the CPU"
    return None


def _in_child(work: Callable[[], T], time_limit: float) -> T:
    has_grad = torch.is_grad_enabled()

    def as_the_user_would() -> T:
        current_job.get().confine()
        torch.manual_seed(0)
        with torch.set_grad_enabled(has_grad):
            return work()

    try:
        return run_in_fork(as_the_user_would, (), time_limit)
    except UnrunnableError as error:
        is_slow = isinstance(error, StoppedError) and error.timed_out
        reason = (
            "another export took too long" if is_slow else "the process for another export ended"
        )
    except Exception as error:  # noqa: BLE001 - the user's own objects may raise anything
        reason = f"another export could not be set up ({type(error).__name__})"
    raise NoFixError(reason)
