"""Each layer's SQNR on pretrained models, beside torchao's numeric debugger.

Each side runs in a process of its own, and only its measuring of the converted model is counted.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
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
        alone = (ours["s"] - ours["ranking"]) / peer["s"]
        yield Figure("the same: CPU without the runs that rank the layers", f"{alone:.2f}×")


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


def _measure_graphscope(name: str) -> dict[str, Any]:
    import torch

    from benchmarks.pretrained import int8, pretrained
    from graphscope.verify.accuracy import accuracy, measure

    model, inputs = pretrained(name)
    program = torch.export.export(model, inputs)
    costs: dict[str, Any] = {}
    measure_layers, rank_layers = accuracy.measure, measure.with_costs

    def timed_ranking(*args: Any) -> Any:
        start = time.process_time()
        layers = rank_layers(*args)
        costs["ranking"] = time.process_time() - start
        return layers

    def counted_measure(*args: Any) -> Any:
        with _counted(costs):
            measured = measure_layers(*args)
        # This runs in a forked child.
        costs_file.write_text(json.dumps(costs))
        return measured

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(accuracy, "measure", counted_measure),
        mock.patch.object(measure, "with_costs", timed_ranking),
        gs.record(verify=True) as trace,
    ):
        costs_file = Path(folder, "costs.json")
        int8(name, program, inputs)
        costs = json.loads(costs_file.read_text())
    return costs | {"sqnr": dict(trace._analysis.recording.metrics[0].values)}


def _measure_torchao(name: str) -> dict[str, Any]:
    import torch
    from torchao.quantization import pt2e
    from torchao.quantization.utils import compute_error as compute_sqnr

    from benchmarks.pretrained import int8, pretrained

    model, inputs = pretrained(name)
    program = torch.export.export(model, inputs)
    modules = program.module(), int8(name, program, inputs)
    costs: dict[str, Any] = {}
    sqnr = {}
    with _counted(costs):
        logged = [pt2e.prepare_for_propagation_comparison(module) for module in modules]
        for module in logged:
            module(*inputs)
        compared = pt2e.compare_results(*map(pt2e.extract_results_from_loggers, logged))
        for node in compared.values():
            if COMPARABLE.fullmatch(node.ref_node_name):
                # Its own `sqnr` takes the quantized value for the signal.
                result = node.results[0]
                sqnr[node.actual_node_name] = float(compute_sqnr(result.ref, result.actual))
    return costs | {"sqnr": sqnr}


if __name__ == "__main__":
    side, name = sys.argv[1:]
    print(json.dumps(_measure_graphscope(name) if side == "graphscope" else _measure_torchao(name)))
