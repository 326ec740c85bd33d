"""False alarms and the reach of history, on healthy full-size lowerings."""

import time
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.workloads import TITLES, Figure, Workloads, alarms
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.quant import quant_op


def run(workloads: Workloads) -> Iterator[Figure]:
    for name in ("mobilenet", "llama32"):
        recording = workloads.trace(name)._analysis.recording
        # Without the summary that the file keeps, every diff and rule is worked out again.
        analysis = Analysis(replace(recording, summary=None))
        yield _false_alarms(TITLES[name], analysis)
        yield _reach_of_history(TITLES[name], analysis)


def _false_alarms(title: str, analysis: Analysis) -> Figure:
    start = time.process_time()
    analysis.with_summary()
    seconds = time.process_time() - start
    count = len(alarms(analysis.findings))
    return Figure(
        f"errors and warnings other than `not-delegated`, {title}",
        f"{count}; {len(analysis.steps)} diffs and all rules in {seconds:.1f} s",
        "none",
        count == 0,
    )


def _reach_of_history(title: str, analysis: Analysis) -> Figure:
    last = analysis.children(None)[-1]
    reached = total = 0
    for path, node in last.after.walk():
        is_delegated = "/" in path
        # The quantizer makes its quantize and dequantize nodes from nothing that was exported.
        if is_delegated and node.operator and not quant_op(node):
            total += 1
            origins = analysis.history(last.index, path).origins
            if any(origin.step == 0 for origin in origins):
                reached += 1
    return Figure(
        f"delegated ops whose history reaches the exported graph, {title}",
        f"{reached} of {total}",
        "99%",
        reached >= 0.99 * total,
    )
