"""The size and the opening time of the 32-layer Llama's `.gscope` file, beside a pickle's."""

import gc
import pickle
import statistics
import time
from collections.abc import Callable

import graphscope as gs
from benchmarks.workloads import Figure, Workloads

MOST_BYTES = 10_000_000
MOST_SECONDS = 2.0
RUNS = 3


def run(workloads: Workloads) -> list[Figure]:
    path = workloads.trace_file("llama32")
    pickled = pickle.dumps(gs.load(path)._analysis.recording)
    size = path.stat().st_size

    def open_whole() -> object:
        trace = gs.load(path)
        return [step.changed for step in trace.steps], trace.findings

    opening = _seconds(open_whole)
    unpickling = _seconds(lambda: pickle.loads(pickled))
    return [
        Figure(
            "size of the 32-layer Llama's .gscope file",
            f"{size / 1e6:.1f} MB; {len(pickled) / 1e6:.1f} MB as a pickle",
            "under 10 MB",
            size < MOST_BYTES,
        ),
        Figure(
            "opening it, with its steps' counts and its findings",
            f"{opening:.2f} s; {opening / unpickling:.1f}× pickle.loads, which checks nothing",
            "2 s",
            opening <= MOST_SECONDS,
        ),
    ]


def _seconds(work: Callable[[], object]) -> float:
    """The median CPU time. Opening uses one thread and a file that the system has cached."""
    times = []
    for _ in range(RUNS):
        gc.collect()
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
        del result  # To free it is no part of the time.
    return statistics.median(times)
