"""Each layer's SQNR on pretrained models, beside torchao's numeric debugger.

Each side runs in a process of its own, and only its measuring of the converted model is counted.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import graphscope as gs
from benchmarks.workloads import Figure, Workloads

MOST_DB = 0.1
# A convolution has taken in its batch norm, so the debugger compares it with another value.
COMPARABLE = re.compile(r"(relu|linear)(_\d+)?")


def run(workloads: Workloads) -> Iterator[Figure]:
    from benchmarks.pretrained import TITLES

    for name in ("resnet", "minilm"):
        ours, peer = (_in_own_process(side, name) for side in ("graphscope", "torchao"))
        shared = ours["sqnr"].keys() & peer["sqnr"].keys()
        gap = max(abs(ours["sqnr"][node] - peer["sqnr"][node]) for node in shared)
        work = f"{TITLES[name]} int8: SQNR against torchao's numeric debugger"
        yield Figure(
            work, f"at most {gap:.3f} dB apart, on {len(shared)} ops", "0.1 dB", gap < MOST_DB
        )
        for what, unit in (("CPU", "s"), ("peak memory added", "MB")):
            a, b = ours[unit], peer[unit]
            measured = f"{a / b:.2f}× ({a:.3g} {unit} against {b:.3g} {unit})"
            yield Figure(f"the same: {what}", measured, "1×", a <= b)
        alone = (ours["s"] - ours["suspects"]) / peer["s"]
        yield Figure("the same: CPU without the runs that confirm suspects", f"{alone:.2f}×")


def _in_own_process(side: str, name: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.accuracy", side, name]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@contextmanager
def _counted(costs: dict[str, Any]) -> Iterator[None]:
    def megabytes() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

    # Freed memory goes back to the system, and the peak starts again from here.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    held, start = megabytes(), time.process_time()
    yield
    costs.update(s=time.process_time() - start, MB=megabytes() - held)


def _measure(side: str, name: str) -> dict[str, Any]:
    import torch
    from torchao.quantization import pt2e
    from torchao.quantization.utils import compute_error as compute_sqnr

    from benchmarks.pretrained import int8, pretrained
    from graphscope.verify.accuracy import accuracy, measure

    model, inputs = pretrained(name)
    program, found = torch.export.export(model, inputs), dict[str, Any]()
    if side == "graphscope":
        counted = _counted(found)(accuracy.measure)
        found["suspects"], confirm = 0.0, measure._with_suspects

        def timed(*args: Any) -> Any:
            start, layers = time.process_time(), confirm(*args)
            found["suspects"] += time.process_time() - start
            return layers

        with (
            mock.patch.object(accuracy, "measure", counted),
            mock.patch.object(measure, "_with_suspects", timed),
            gs.record(verify=True) as trace,
        ):
            int8(name, program, inputs)
        return found | {"sqnr": dict(trace._analysis.recording.metrics[0].values)}
    modules = program.module(), int8(name, program, inputs)
    with _counted(found):
        logged = [pt2e.prepare_for_propagation_comparison(module) for module in modules]
        for module in logged:
            module(*inputs)
        compared = pt2e.compare_results(*map(pt2e.extract_results_from_loggers, logged))
        found["sqnr"] = {
            # Its own `sqnr` takes the quantized value for the signal.
            each.actual_node_name: float(compute_sqnr(each.results[0].ref, each.results[0].actual))
            for each in compared.values()
            if COMPARABLE.fullmatch(each.ref_node_name)
        }
    return found


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
