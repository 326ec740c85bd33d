"""What `verify=True` and type inference cost, and that the large lowerings come out clean."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

import graphscope as gs
from benchmarks.recording import together
from benchmarks.workloads import TITLES, Figure, Workloads, lower

HEAVY_BLOCKS = 8
"""Of 134 MB each."""
MOST_GIGABYTES = 0.25
MOST_TIMES_HEAVY = 3.2
MOST_TIMES = {"llama8": 1.6, "mobilenet": 1.6}
ACTIVATION_BYTES = 40_000_000
MOST_ACTIVATIONS = 8


def run(workloads: Workloads) -> list[Figure]:
    figures = [activation_figure(), *heavy_figures(HEAVY_BLOCKS)]
    return [*figures, *_figures("llama8"), *_figures("mobilenet")]


def activation_figure() -> Figure:
    """The memory of the process and of its children is read from outside, as often as can be."""
    command = [sys.executable, "-m", "benchmarks.verify", "activation"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as child:
        child.stdout.readline()
        process = psutil.Process(child.pid)
        before = peak = _memory_with_children(process)
        child.stdin.close()
        while child.poll() is None:
            peak = max(peak, _memory_with_children(process))
        own = float(child.stdout.read()) / ACTIVATION_BYTES
    together = max(own, (peak - before) / ACTIVATION_BYTES)
    return Figure(
        "verify=True on one op with a 40 MB result: peak memory added",
        f"{together:.1f}× its size with the forked children, and {own:.1f}× without them",
        f"{MOST_ACTIVATIONS}×",
        together <= MOST_ACTIVATIONS,
    )


def _memory_with_children(process: psutil.Process) -> int:
    """A page that a child shares with its parent counts once."""
    try:
        return sum(part.memory_full_info().pss for part in (process, *process.children()))
    except psutil.Error:  # One of them has just ended.
        return 0


def _verify_activation() -> int:
    """Gives the bytes by which this process's own memory rose."""
    import torch

    def decompose(x: torch.Tensor) -> None:
        with gs.record(verify=True):
            torch.export.export(torch.nn.SiLU(), (x,)).run_decompositions()

    decompose(torch.ones(2))
    x = torch.randn(ACTIVATION_BYTES // 4)
    print("ready", flush=True)
    sys.stdin.read()
    before = psutil.Process().memory_info().rss
    decompose(x)
    return _peak_bytes() - before


def _peak_bytes() -> int:
    # Not ru_maxrss, which begins at the parent's peak.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def heavy_figures(blocks: int) -> list[Figure]:
    """From `export` to `to_executorch` through XNNPACK, each side in a process of its own."""
    plain, verified = (_in_own_process(how, blocks) for how in ("plain", "verified"))
    added, times = verified["peak"] - plain["peak"], verified["seconds"] / plain["seconds"]
    work = f"verify=True on {plain['weights']:.2f} GB of weights"
    memory = (
        f"{added:+.2f} GB ({verified['peak']:.2f} GB against {plain['peak']:.2f} GB unrecorded), "
        "without the child processes"
    )
    seconds = (
        f"{times:.1f}× ({verified['seconds']:.0f} s against {plain['seconds']:.0f} s unrecorded); "
        f"{verified['same']} of {verified['checks']} checks come out the same"
    )
    sound = verified["same"] == verified["checks"] > 0
    in_time = sound and times <= MOST_TIMES_HEAVY
    return [
        Figure(f"{work}: peak memory added", memory, "0.25 GB", added <= MOST_GIGABYTES),
        Figure(f"{work}: CPU, every child included", seconds, f"{MOST_TIMES_HEAVY}×", in_time),
    ]


def _in_own_process(how: str, blocks: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.verify", how, str(blocks)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _lower_heavy(how: str, blocks: int) -> dict[str, Any]:
    import torch
    from torch import nn

    from tests.cases.models import _lower_to_xnnpack

    def feed_forward(width: int, count: int) -> tuple[nn.Module, tuple[torch.Tensor]]:
        layers: list[nn.Module] = []
        for _ in range(count):
            layers += [nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(inplace=True)]
            layers.append(nn.Linear(4 * width, width))
        return nn.Sequential(*layers).eval(), (torch.randn(1, 4, width),)

    torch.manual_seed(0)
    _lower_to_xnnpack(*feed_forward(8, 1))
    model, inputs = feed_forward(2048, blocks)
    start = _cpu()
    with gs.record(verify=True) if how == "verified" else nullcontext() as trace:
        _lower_to_xnnpack(model, inputs)
    seconds = _cpu() - start
    checks = trace._analysis.recording.checks if trace else ()
    return {
        "seconds": seconds,
        "peak": _peak_bytes() / 1e9,
        "weights": sum(weight.nbytes for weight in model.parameters()) / 1e9,
        "checks": len(checks),
        "same": sum(check.outcome == "same" for check in checks),
    }


def _lower_when_told(how: str, name: str) -> dict[str, float]:
    from graphscope.verify.types.stale_types import TypeInstrument

    with gs.record():
        lower("llama1")  # Imports and first-call caches belong to neither side.
    print("ready", flush=True)
    input()
    start = _cpu()
    if how == "plain":
        lower(name)
        return {"seconds": _cpu() - start}
    typing: list[float] = []
    timed = {
        hook: _timed(getattr(TypeInstrument, hook), typing)
        for hook in ("opened", "closed", "finish")
    }
    with mock.patch.multiple(TypeInstrument, **timed), gs.record(verify=True) as trace:
        lower(name)
    seconds = _cpu() - start
    alarms = [f for f in trace.findings if f.severity != "note" and f.rule != "not-delegated"]
    return {"seconds": seconds, "typing": sum(typing), "alarms": len(alarms)}


def _figures(name: str) -> list[Figure]:
    """The two lowerings take turns on one core, as in the benchmark of recording."""
    without, with_verify = together(("plain", name), ("verified", name), module="verify")
    plain, verified = without["seconds"], with_verify["seconds"]
    share, alarms = with_verify["typing"] / plain, with_verify["alarms"]
    return [
        Figure(
            f"{TITLES[name]}: CPU with verify=True, every child included",
            f"{verified / plain:.2f}× ({verified:.0f} s against {plain:.0f} s unrecorded)",
            f"{MOST_TIMES[name]}×",
            verified / plain <= MOST_TIMES[name],
        ),
        Figure(f"{TITLES[name]}: CPU of type inference", f"{share:.1%}", "under 1%", share < 0.01),
        Figure(
            f"{TITLES[name]}: errors and warnings with verify=True, but `not-delegated`",
            str(alarms),
            "0",
            not alarms,
        ),
    ]


def _cpu() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def timed(*args: Any) -> Any:
        start = time.process_time()
        result = function(*args)
        seconds.append(time.process_time() - start)
        return result

    return timed


if __name__ == "__main__":
    if sys.argv[1] == "activation":
        print(_verify_activation())
    elif sys.argv[2] in TITLES:
        print(json.dumps(_lower_when_told(*sys.argv[1:])))
    else:
        print(json.dumps(_lower_heavy(sys.argv[1], int(sys.argv[2]))))
