"""The pass author's loop: how quick a rerun is, and whether it gives the recorded graph."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field

import torch

import graphscope as gs
from benchmarks.workloads import Figure, Workloads, alarms
from tests.cases import arm, compiles, lowerings, models

SPEEDUP = 30
SAME_SHARE = 0.98
TURNS = 3


def _llama_to_tosa() -> Callable[[], object]:
    model, inputs = models.llama(1)
    return lambda: arm.lower_to_tosa(model, inputs, "FP")


def _compile(dynamic: bool, training: bool) -> Callable[[], object]:
    def run() -> None:
        layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
        with compiles.compiling_afresh(), torch.set_grad_enabled(training):
            result = torch.compile(layer, dynamic=dynamic)(torch.randn(2, 5, 16))
            if training:
                result.sum().backward()

    return run


HEALTHY = {
    "XNNPACK": (
        lowerings.backend_xnnpack,
        lowerings.backend_xnnpack_float,
        lowerings.multi_method,
        lambda: models.lower_llama(1),
    ),
    "Arm": (
        lowerings.arm_div_healthy,
        lowerings.backend_ethos_u,
        lambda: arm.lower_to_tosa(*arm.small_mobilenet()),
    ),
    "Inductor": (
        compiles.compiled_bad_pass_control,
        _compile(dynamic=False, training=True),
        _compile(dynamic=True, training=False),
    ),
}


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _turn(step: gs.Step) -> None:
    trace = step.rerun()
    _ = trace.steps[0].diff.added, trace.checks, trace.findings


def _middle_pass(trace: gs.Trace) -> gs.Step:
    """Of the passes that change the graph of the largest delegate."""
    backends = [step for step in trace.steps if step.kind == "preprocess"]
    largest = max(backends, key=lambda step: len(step.before.nodes))
    changing = [step for step in largest.children if step.kind == "pass" and step.changed]
    return changing[len(changing) // 2]


def _one_turn() -> Iterator[Figure]:
    lower = _llama_to_tosa()
    lower()  # Imports and caches count for neither side.
    bare = _seconds(lower)

    start = time.perf_counter()
    with gs.record(verify=True) as trace:
        lower()
    _ = trace.findings
    verified = time.perf_counter() - start

    index = _middle_pass(trace).index
    with gs.record(keep=index) as trace:
        lower()
    step = trace.steps[index]
    turn = statistics.median(_seconds(lambda: _turn(step)) for _ in range(TURNS))
    yield Figure(
        f"one turn of the loop: {step.name}, in Arm's pipeline on a 1-layer Llama",
        f"{turn:.2f} s, {verified / turn:.0f}× faster than lowering with verify ({verified:.0f} s)"
        f" and {bare / turn:.0f}× faster than a bare lowering ({bare:.0f} s)",
        f"{SPEEDUP}× faster",
        verified / turn >= SPEEDUP,
    )


def _reruns(lower: Callable[[], object]) -> Iterator[tuple[gs.Step, gs.Trace | None]]:
    lower()  # A first lowering may have more steps, for what it sets up.
    with gs.record() as trace:
        lower()
    with gs.record(keep=[step.index for step in trace.steps if step.kind == "pass"]) as trace:
        lower()
    for step in trace.steps:
        if step.kind == "pass":
            yield step, step.rerun() if step.kept else None


def _gives_the_same(step: gs.Step, rerun: gs.Trace | None) -> bool:
    if rerun is None or rerun.steps[0].error or rerun.gaps:
        return False
    return not gs.diff(step.after, rerun.steps[0].after)


@dataclass
class Tally:
    same: int = 0
    false_alarms: int = 0
    others: list[str] = field(default_factory=list)
    """The name of each pass that was not kept, or that gave another graph."""

    @property
    def share(self) -> float:
        return self.same / (self.same + len(self.others))

    def add(self, step: gs.Step, rerun: gs.Trace | None) -> None:
        if _gives_the_same(step, rerun):
            self.same += 1
            self.false_alarms += bool(alarms(rerun.findings))
        else:
            self.others.append(step.name)

    def __str__(self) -> str:
        text = f"{self.same} of {self.same + len(self.others)} ({self.share:.1%})"
        if self.others:
            text += f", all but {', '.join(dict.fromkeys(self.others))}"
        return f"{text}; {self.false_alarms} with a false alarm"


def run(workloads: Workloads) -> Iterator[Figure]:
    yield from _one_turn()
    work = "passes that give the recorded graph when they are rerun"
    total = Tally()
    for family, lowers in HEALTHY.items():
        tally = Tally()
        with redirect_stdout(sys.stderr):  # Arm's compiler prints a report.
            for lower in lowers:
                for step, rerun in _reruns(lower):
                    tally.add(step, rerun)
                    total.add(step, rerun)
        yield Figure(f"{family}: {work}", str(tally))
    yield Figure(f"all {work}", str(total), f"{SAME_SHARE:.0%}", total.share >= SAME_SHARE)
