"""False alarms and the reach of history, on healthy full-size lowerings."""

import time
from dataclasses import replace

from benchmarks.workloads import TITLES, Figure, Workloads
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.quant import quant_op


def run(workloads: Workloads) -> list[Figure]:
    figures = []
    for name in ("mobilenet", "llama32"):
        title = TITLES[name]
        analysis = Analysis(replace(workloads.trace(name)._analysis.recording, summary=None))
        start = time.process_time()
        analysis.with_summary()
        seconds = time.process_time() - start
        alarms = [
            f for f in analysis.findings if f.severity != "note" and f.rule != "not-delegated"
        ]
        reached, total = _reach(analysis)
        figures += [
            Figure(
                f"errors and warnings other than `not-delegated`, {title}",
                f"{len(alarms)}; {len(analysis.steps)} diffs and all rules in {seconds:.1f} s",
                "none",
                not alarms,
            ),
            Figure(
                f"delegated ops whose history reaches the exported graph, {title}",
                f"{reached} of {total}",
                "99%",
                reached >= 0.99 * total,
            ),
        ]
    return figures


def _reach(analysis: Analysis) -> tuple[int, int]:
    last = analysis.children(None)[-1]
    # The quantizer makes its quantize and dequantize nodes from nothing that was exported.
    ops = [path for path, node in last.after.walk() if node.operator and not quant_op(node)]
    paths = [path for path in ops if "/" in path]
    origins = (analysis.history(last.index, path).origins for path in paths)
    return sum(any(place.step == 0 for place in places) for places in origins), len(paths)
