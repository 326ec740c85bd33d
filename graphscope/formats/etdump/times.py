"""Turns an ETDump's runs into the time of each op and of each method."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from graphscope.formats.errors import BadFileError
from graphscope.formats.etdump.clock import counts_ticks, in_seconds
from graphscope.formats.etdump.fitting import Fit, best_fits
from graphscope.formats.etdump.runs import Route, Run, read_runs
from graphscope.model import FrozenDict, Metric, Recording
from graphscope.model.metric import TICKS, Runs, within
from graphscope.model.pte import ETDUMP, RUN_TIME, TIME, Plan


def with_times(recording: Recording, clock_hz: float | None, path: Path) -> Recording:
    """Puts the median of each op's runs on the program that they fit best; of several, the last."""
    runs = read_runs(path)
    if not runs:
        raise BadFileError(
            "it has no op's time; run the program in a runtime that was built with "
            "EXECUTORCH_ENABLE_EVENT_TRACER"
        )
    *others, fit = best_fits(recording.ptes, list(dict.fromkeys(run.route for run in runs)))
    new = _in_ticks(fit, runs, _doubts(fit, fits_others=bool(others)))
    if clock_hz is not None or not counts_ticks(recording, fit.pte):
        new = [in_seconds(metric, clock_hz) for metric in new]
    replaced = {(metric.step, metric.name) for metric in new}
    kept = [metric for metric in recording.metrics if (metric.step, metric.name) not in replaced]
    return replace(recording, metrics=(*kept, *new))


def _doubts(fit: Fit, fits_others: bool) -> FrozenDict[str]:
    """Why a method has no times, or may have another's."""
    no_method = "the ETDump names no method, and fits several equally well"
    ran = {plans[0].output for plans in fit.plans.values()}
    idle = (plan.output for plan in fit.pte.plans if plan.output not in ran)
    notes = dict.fromkeys(idle, "the ETDump has no run of this method")
    for plans in fit.plans.values():
        if len(plans) > 1:
            notes.update((plan.output, no_method) for plan in plans)
    if fits_others:
        notes.update(
            dict.fromkeys(ran, "the ETDump names no program, and fits several equally well")
        )
    return FrozenDict(notes)


def _in_ticks(fit: Fit, runs: Sequence[Run], notes: FrozenDict[str]) -> list[Metric]:
    by_method: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_method[fit.plans[run.route][0].method].append(run)
    of_ops: dict[str, float] = {}
    of_methods: dict[str, Runs] = {}
    for plan in fit.pte.plans:
        own_runs = by_method[plan.method]
        ticks = _median_ticks(plan, own_runs)
        if by_route := _whole_ticks_by_route(own_runs):
            slowest = max(by_route, key=lambda route: median(by_route[route]))
            times = by_route.pop(slowest)
            wrapped = any(run.wrapped for run in own_runs)
            others = sum(map(len, by_route.values()))
            of_methods[plan.output] = Runs(tuple(times), plan.input_sizes, wrapped, others)
            called = {plan.instructions[call.instruction].path for call in slowest.calls}
            factor = within(median(times), sum(ticks[path] for path in called))
            ticks = {path: time * factor for path, time in ticks.items()}
        of_ops |= ticks
    wholes = FrozenDict({path: median(of_method.times) for path, of_method in of_methods.items()})
    step = fit.pte.step
    return [
        Metric(TIME, TICKS, step, FrozenDict(of_ops), notes, ETDUMP),
        Metric(RUN_TIME, TICKS, step, wholes, origin=ETDUMP, runs=FrozenDict(of_methods)),
    ]


def _median_ticks(plan: Plan, runs: Sequence[Run]) -> dict[str, float]:
    """For each node, in the method's order, over the runs that called it."""
    samples: dict[str, list[int]] = {instruction.path: [] for instruction in plan.instructions}
    for run in runs:
        by_node: Counter[str] = Counter()
        for number, ticks in run.ticks.items():
            by_node[plan.instructions[number].path] += ticks
        for path, ticks in by_node.items():
            samples[path].append(ticks)
    return {path: median(ticks) for path, ticks in samples.items() if ticks}


def _whole_ticks_by_route(runs: Sequence[Run]) -> dict[Route, list[int]]:
    """Runs through different branches have no common median: a rare slow op would outlast it."""
    by_route: dict[Route, list[int]] = defaultdict(list)
    for run in runs:
        if run.whole_ticks:
            by_route[run.route] += run.whole_ticks
    return by_route
