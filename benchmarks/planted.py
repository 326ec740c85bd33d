"""Plants one fault at each of a seeded sample of steps, and counts those that `verify` pins.

Whether a fault changes the result is decided without graphscope's verdict: the lowering goes on to
its end, and what it made is run and compared with what the healthy lowering made. The
healthy lowering is forked at each sampled step, so that a fault costs only the steps after it.
"""

import os
import pickle
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from unittest import mock

import torch

import graphscope as gs
from benchmarks import planting
from benchmarks.planted_lowerings import LOWERINGS, Results
from benchmarks.planting import Fault
from benchmarks.workloads import Figure, Workloads, alarms
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.calls import RunningStep
from graphscope.capture.steps.instruments import Instruments
from graphscope.verify.runtime.checks import RuntimeChecks

STEPS_OF_EACH = 40
_NO_USE = re.compile(r"(.*/)?(getitem|output)(_\d+)?")


@dataclass(frozen=True)
class Trial:
    """A fault that changes the result, and what graphscope said."""

    description: str
    is_pinned: bool
    reads_same: bool
    names_a_node: bool
    said: str


def run(workloads: Workloads) -> Iterator[Figure]:
    torch.set_num_threads(1)  # A forked child hangs if its parent has used several.
    fates: Counter[str] = Counter()
    trials = []
    for name in LOWERINGS:
        own = try_sample(name, STEPS_OF_EACH)
        fates.update(fate for fate in own if isinstance(fate, str))
        changing = [fate for fate in own if isinstance(fate, Trial)]
        pinned = sum(trial.is_pinned for trial in changing)
        counts = f"{pinned} of {len(changing)} that change the result, of {len(own)}"
        yield Figure(f"planted faults that are pinned on their step, {name}", counts)
        trials += changing
    others = ", ".join(f"{count} {fate}" for fate, count in fates.most_common())
    planted = f"{len(trials) + fates.total()}: {len(trials)} change the result, {others}"
    yield Figure("planted faults", planted, "200 steps", len(trials) + fates.total() >= 200)
    yield from _figures(trials)


def _figures(trials: list[Trial]) -> Iterator[Figure]:
    pinned = [trial for trial in trials if trial.is_pinned]
    share = len(pinned) / len(trials)
    counts = f"{len(pinned)} of {len(trials)} ({share:.1%})"
    yield Figure("planted faults that are pinned on their step", counts, "95%", share >= 0.95)
    same = sum(trial.reads_same for trial in trials)
    yield Figure('planted faults whose step reads "same"', str(same), "none", same == 0)
    useless = sum(not trial.names_a_node for trial in pinned)
    yield Figure("pinned faults that name no node, `getitem` or `output`", str(useless))
    for trial in trials:
        if not trial.is_pinned:
            yield Figure(f"missed: {trial.description}", trial.said)


def try_sample(name: str, count: int) -> list[Trial | str]:
    """For each fault a Trial, or else why it does not count."""
    places: dict[int, dict[str, list[str]]] = {}

    def survey(step: RunningStep, live: LiveGraph) -> None:
        if found := planting.places(live.graph):
            places[step.index] = found

    # Whatever is done only once in a process must not shift the steps.
    healthy = LOWERINGS[name]()()
    with planting.at_the_end_of_each_pass(survey), gs.record():
        LOWERINGS[name]()
    faults = {fault.step: fault for fault in _sample(places, count, random.Random(name))}
    with tempfile.TemporaryDirectory() as folder:
        return _Forks(name, faults, healthy, Path(folder) / "answer").fates()


def _sample(
    places: dict[int, dict[str, list[str]]], count: int, chance: random.Random
) -> Iterator[Fault]:
    for number, step in enumerate(chance.sample(sorted(places), min(count, len(places)))):
        kind = chance.choice(sorted(places[step]))
        yield Fault(step, kind, chance.choice(places[step][kind]), marks=number % 2 == 1)


class _Forks:
    """A healthy lowering that waits at each faulty step, while a child goes on with the fault."""

    def __init__(
        self, name: str, faults: dict[int, Fault], healthy: list[torch.Tensor], answer: Path
    ) -> None:
        self._name = name
        self._faults = faults
        self._healthy = healthy
        self._answer = answer
        self._fates: list[Trial | str] = []
        self._planted: Fault | None = None
        """Set in a child."""

    def fates(self) -> list[Trial | str]:
        try:
            trace, results = self._record()
        except Exception:
            if self._planted is None:
                raise
            self._end_child(lambda: "make the lowering raise")
        if (fault := self._planted) is not None:
            self._end_child(lambda: self._fate(fault, trace, results))
        if found := _errors(trace):
            raise RuntimeError(f"the healthy {self._name} has a finding: {found[0].message}")
        return self._fates

    def _record(self) -> tuple[gs.Trace, Results]:
        # Only the verdicts on steps are measured, and the runtime's worker takes long to start.
        with (
            mock.patch.object(RuntimeChecks, "finish", return_value=[]),
            mock.patch.object(Instruments, "are_in_forked_child", False),
            planting.at_the_end_of_each_pass(self._visit),
            gs.record(verify=True) as trace,
        ):
            results = LOWERINGS[self._name]()
        return trace, results

    def _visit(self, step: RunningStep, live: LiveGraph) -> None:
        if self._planted is not None or step.index not in self._faults:
            return
        self._answer.write_bytes(pickle.dumps("make what was lowered fail to run"))
        if child := os.fork():
            os.waitpid(child, 0)
            self._fates.append(pickle.loads(self._answer.read_bytes()))
            return
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        self._planted = self._faults[step.index]
        planting.plant(self._planted, live)

    def _fate(self, fault: Fault, trace: gs.Trace, results: Results) -> Trial | str:
        for result, expected in zip(results(), self._healthy, strict=True):
            if not torch.allclose(result, expected, 0, 1e-3 * float(expected.abs().max())):
                return _trial(self._name, fault, trace)
        return "change nothing"

    def _end_child(self, fate: Callable[[], Trial | str]) -> NoReturn:
        try:
            self._answer.write_bytes(pickle.dumps(fate()))
        finally:
            os._exit(0)


def _errors(trace: gs.Trace) -> list[gs.Finding]:
    return [finding for finding in alarms(trace.findings) if finding.rule == "values-changed"]


def _trial(name: str, fault: Fault, trace: gs.Trace) -> Trial:
    found = _errors(trace)
    own = [finding for finding in found if finding.step.index == fault.step]
    checks = trace._analysis.recording.checks
    outcomes = [c.description for c in checks if c.step == fault.step and c.outcome != "same"]
    mark = ", with an unknown key" if fault.marks else ""
    step = trace.steps[fault.step].name
    return Trial(
        description=f"{name}, {step}, {fault.kind} at {fault.node}{mark}",
        is_pinned=bool(own),
        reads_same=not outcomes,
        names_a_node=any(f.nodes and not _NO_USE.fullmatch(f.nodes[0]) for f in own),
        said="; ".join([finding.message for finding in own or found] or outcomes)[:400],
    )
