"""Size, memory, time and reasons on pretrained models, and the time that an overview takes."""

import time
from collections.abc import Iterator
from typing import Any

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from graphscope.analysis.facts.reasons import NO_REASON
from graphscope.model.pte import RUN_TIME


def run(workloads: Workloads) -> Iterator[Figure]:
    from benchmarks.pretrained import TITLES

    trace = workloads.trace("llama32")
    start = time.process_time()
    str(trace.summary)
    seconds = time.process_time() - start
    yield Figure("the overview of Llama-32, once loaded", f"{seconds:.2f} s", "1 s", seconds <= 1)
    yield _reasons("32-layer Llama", trace)
    for name, title in TITLES.items():
        yield from _pretrained_figures(name, title, workloads)


def _reasons(title: str, trace: gs.Trace) -> Figure:
    rows = trace._analysis.not_delegated
    explained = sum(NO_REASON not in row.reasons for row in rows)
    work = f"{title}: ops left outside that have a reason"
    return Figure(work, f"{explained} of {len(rows)}", "95%", explained >= 0.95 * len(rows))


def _pretrained_figures(name: str, title: str, workloads: Workloads) -> Iterator[Figure]:
    from benchmarks.pretrained import lower, pretrained, quantized

    model, inputs = pretrained(name)
    with gs.record(profile=True) as trace:
        manager = lower(quantized(name, model, inputs), inputs)
    trace.save(workloads.folder / f"{name}.gscope")
    if trace.delegation:
        yield _reasons(title, trace)
    yield _size_and_memory(title, trace, manager)
    yield _time(title, trace)


def _size_and_memory(title: str, trace: gs.Trace, manager: Any) -> Figure:
    counted = sum(row.bytes for row in trace.size)
    length = len(manager.buffer)
    arenas = [row.bytes for row in trace.memory]
    # ExecuTorch numbers its arenas from 1.
    planned = manager.executorch_program.execution_plan[0].non_const_buffer_sizes[1:]
    return Figure(
        f"{title}: size rows against the file; arenas against ExecuTorch's plan",
        f"{counted:,} of {length:,} bytes; {sum(arenas):,} of {sum(planned):,} bytes",
        "exact",
        counted == length and arenas == planned,
    )


def _time(title: str, trace: gs.Trace) -> Figure:
    metrics = trace._analysis.recording.metrics
    run_time = next(metric for metric in metrics if metric.name == RUN_TIME)
    (whole,) = run_time.values.values()
    ratio = sum(row.seconds for row in trace.timing) / whole
    measured = f"{ratio:.2f}× of {whole * 1000:.0f} ms, over {len(trace.timing)} calls"
    work = f"{title}: the sum of op times against a whole run"
    return Figure(work, measured, "within 20%", abs(ratio - 1) <= 0.2)
