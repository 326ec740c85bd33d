"""Size, memory, time and reasons on pretrained models, and the time that an overview takes."""

import time
from collections.abc import Iterator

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
        yield from _figures(name, title, workloads)


def _reasons(title: str, trace: gs.Trace) -> Figure:
    known = [NO_REASON not in row.reasons for row in trace._analysis.not_delegated]
    measured = f"{sum(known)} of {len(known)}"
    work = f"{title}: ops left outside that have a reason"
    return Figure(work, measured, "95%", sum(known) >= 0.95 * len(known))


def _figures(name: str, title: str, workloads: Workloads) -> Iterator[Figure]:
    from benchmarks.pretrained import lower, pretrained, quantized

    model, inputs = pretrained(name)
    with gs.record(profile=True) as trace:
        manager = lower(quantized(name, model, inputs), inputs)
    trace.save(workloads.folder / f"{name}.gscope")
    if trace.delegation:
        yield _reasons(title, trace)
    counted, length = sum(row.bytes for row in trace.size), len(manager.buffer)
    arenas = [row.bytes for row in trace.memory]
    planned = manager.executorch_program.execution_plan[0].non_const_buffer_sizes[1:]
    yield Figure(
        f"{title}: size rows against the file; arenas against ExecuTorch's plan",
        f"{counted:,} of {length:,} bytes; {sum(arenas):,} of {sum(planned):,} bytes",
        "exact",
        (counted, arenas) == (length, planned),
    )
    (whole,) = next(
        m for m in trace._analysis.recording.metrics if m.name == RUN_TIME
    ).values.values()
    ratio = sum(row.seconds for row in trace.timing) / whole
    measured = f"{ratio:.2f}× of {whole * 1000:.0f} ms, over {len(trace.timing)} calls"
    work = f"{title}: the sum of op times against a whole run"
    yield Figure(work, measured, "within 20%", abs(ratio - 1) <= 0.2)
