"""Turns the runtime's answers for one finished method into its checks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.execute.runtime.job_file import JobFile
from graphscope.execute.runtime.jobs import Answer, NoResult, Outputs, RuntimeJob
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.model import Check, Recording
from graphscope.verify.calls.calls import named
from graphscope.verify.runtime import hazards
from graphscope.verify.runtime.delegates import run_delegates
from graphscope.verify.runtime.final import Finish, final_check
from graphscope.verify.runtime.first_op import first_wrong_op
from graphscope.verify.runtime.method_runs import MethodRuns
from graphscope.verify.runtime.runtime_run import RuntimeRun, as_result, compare, prefix_of

_OTHER_RESULTS = "the later graphs give other results by design"


class MethodChecks:
    def __init__(
        self,
        runs: MethodRuns,
        answers: Mapping[RuntimeJob, Answer],
        recording: Recording,
        file: JobFile,
    ) -> None:
        self._runs = runs
        self._answers = dict(answers)
        self._recording = recording
        self._file = file
        self._results: dict[Inputs, RunResult] = {}
        """The runtime's, for each call up to the first in its row that gave none."""

    def all(self) -> list[Check]:
        runs, seen = self._runs, self._runs.seen
        whole, wrong_run = self._whole_method()
        faults = []
        if seen.why_not is not None and runs.rows:
            # The runtime was held against an earlier graph, across the steps that do not run.
            if whole.outcome == "differs" and seen.reference is not None:
                faults.append(replace(whole, since=seen.reference.since or whole.step))
            finish = self._finish(whole)
            checks = [replace(runs.check, detail=seen.why_not.reason, said=seen.why_not.said)]
        else:
            finish = self._finish(whole)
            checks = self._with_delegates(whole, wrong_run)
            faults = [check for check in checks if check.outcome == "differs"]
        prefix = prefix_of(runs.check)
        for hazard in self._hazards(finish, is_sound=not faults):
            checks.append(replace(hazard, nodes=tuple(prefix + name for name in hazard.nodes)))
            if hazard.outcome == "differs":
                faults.append(hazard)
        return [*checks, final_check(runs.check, seen, finish, faults)]

    def _whole_method(self) -> tuple[Check, RuntimeRun | None]:
        """Its check on all calls, and the first run that it gets wrong."""
        runs = self._runs
        if runs.why_not is not None:
            return replace(runs.check, detail=runs.why_not.reason, said=runs.why_not.said), None
        for row in runs.rows:
            for planned in row:
                result = as_result(planned.expected, self._answers[planned.job])
                if result is not None:
                    self._results[planned.expected.inputs] = result
        agreed: dict[Inputs, Check] = {}
        for row in runs.rows:
            for planned in row:
                call = planned.expected.inputs
                if call.previous is not None and call.previous not in agreed:
                    break
                accepted = min(map(_sqnr, agreed.values()), default=math.inf)
                check = compare(planned, self._answers[planned.job], True, accepted)
                if check.outcome == "differs":
                    return check, planned
                if check.outcome != "not checked":
                    agreed[call] = check
                elif not agreed:
                    return check, None
        return replace(min(agreed.values(), key=_sqnr), inputs=named(list(agreed))), None

    def _with_delegates(self, whole: Check, wrong_run: RuntimeRun | None) -> list[Check]:
        checks = [self._delegate(planned, whole.refused) for planned in self._runs.delegates]
        if wrong_run is not None and all(check.outcome != "differs" for check in checks):
            by_part = {check.part: check for check in self._wrong_delegates(wrong_run, whole)}
            checks = [by_part.pop(check.part, check) for check in checks] + list(by_part.values())
        if whole.outcome in {check.outcome for check in checks} & {"differs", "not checked"}:
            # What a delegate got wrong, or could not do, is not reported again for its method.
            whole = replace(whole, secondary=self._runs.why_not is None)
        elif wrong_run is not None:
            whole = replace(whole, first=self._first_wrong_op(wrong_run))
        return [*checks, whole]

    def _wrong_delegates(self, wrong_run: RuntimeRun, whole: Check) -> list[Check]:
        """On a call other than the example, on which they have been run already."""
        delegates, expected = self._runs.delegates_again, wrong_run.expected
        if delegates is None or wrong_run is self._runs.rows[0][0]:
            return []
        planned_runs = []
        with suppress(UnrunnableError):
            ran = run_again(lambda: run_delegates(expected, delegates.root), expected)
            planned_runs = delegates.plan(ran.delegates, wrong_run.check, self._file)
        jobs = [planned.job for planned in planned_runs]
        self._answers.update(zip(jobs, run_in_runtime(jobs, self._file), strict=True))
        checks = (self._delegate(planned, whole.refused) for planned in planned_runs)
        return [check for check in checks if check.outcome == "differs"]

    def _delegate(self, planned: RuntimeRun, method_refused: bool) -> Check:
        check = compare(planned, self._answers[planned.job], method_refused)
        if check.outcome == "differs":
            return replace(check, first=self._first_wrong_op(planned))
        return check

    def _first_wrong_op(self, planned: RuntimeRun) -> str | None:
        earlier: Sequence[RuntimeRun] = ()
        if planned.expected.inputs.previous is not None:
            row = next(row for row in self._runs.rows if planned in row)
            earlier = row[: row.index(planned)]
        answer = self._answers[planned.job]
        return first_wrong_op(planned, earlier, answer, self._recording, self._file)

    def _finish(self, whole: Check) -> Finish:
        seen = self._runs.seen
        if seen.finished and seen.checked is not seen.finished:
            return Finish(seen.checked, _OTHER_RESULTS)
        if self._results or whole.refused:
            return Finish(self._results)
        return Finish(seen.checked, whole.detail or "the runtime on this machine cannot run it")

    def _hazards(self, finish: Finish, is_sound: bool) -> Iterator[Check]:
        runs, seen = self._runs, self._runs.seen
        if seen.lost_contents is not None:
            yield seen.lost_contents
        if not is_sound:
            return
        ruled_out = replace(finish, results=seen.ruled_out)
        if finish.why_in_pytorch is None:
            results = {}
            for call, job in runs.ruled_out.items():
                if result := as_result(seen.ruled_out[call], self._answers[job]):
                    results[call] = result
            ruled_out = Finish(results)
        if seen.checked is seen.finished:
            yield from hazards.lost_guards(runs.check, seen, runs.input_names, finish, ruled_out)
        if misread := self._misread_strides():
            yield misread

    def _misread_strides(self) -> Check | None:
        """For the first call that shows it."""
        for call, names in self._runs.lying_otherwise.items():
            answer = self._answers[self._runs.as_given[call]]
            if (laid_out := self._results.get(call)) is None:
                continue
            as_given = as_result(laid_out, answer) if isinstance(answer, Outputs) else answer
            if not isinstance(as_given, RunResult | NoResult):
                continue
            if check := hazards.misread_strides(self._runs.check, names, laid_out, as_given):
                return check
        return None


def _sqnr(check: Check) -> float:
    return -math.inf if check.sqnr is None else check.sqnr
