"""What recording adds to a cold `torch.compile`, and how far the history of its nodes reaches."""

import contextlib
import gc
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.recording import together
from benchmarks.workloads import Figure, Workloads

TITLES = {"resnet": "ResNet-50, inference", "llama8": "8-layer Llama, a training step"}
MOST_ADDED = 0.05
LEAST_REACHED = 0.99


def run(workloads: Workloads) -> list[Figure]:
    workloads.folder.mkdir(parents=True, exist_ok=True)
    return [figure for name in TITLES for figure in _figures(name, workloads.folder)]


def _figures(name: str, folder: Path) -> list[Figure]:
    runs = ((how, name, str(folder)) for how in ("plain", "recorded", "debug"))
    plain, recorded, debug = together(*runs, module="compiling")

    def added(run: dict[str, float], seconds: str) -> float:
        return run[seconds] / plain[seconds] - 1

    def described(seconds: str) -> str:
        ours = f"{added(recorded, seconds):+.1%} of {plain[seconds]:.0f} s"
        return f"{ours}; TORCH_COMPILE_DEBUG=1 {added(debug, seconds):+.1%}"

    reached, ops, faults = recorded["reached"], recorded["ops"], recorded["faults"]
    return [
        Figure(
            f"CPU added to a cold compile, {TITLES[name]}",
            described("all"),
            "5%",
            added(recorded, "all") < MOST_ADDED,
        ),
        Figure("the same, without the C++ compiler's", described("python")),
        Figure(
            "post-grad ops whose history reaches a source line",
            f"{reached:,} of {ops:,}",
            "99%",
            reached >= LEAST_REACHED * ops,
        ),
        Figure("errors and warnings, compiled again with `verify`", str(faults), "0", not faults),
    ]


def _workload(name: str) -> Callable[[], object]:
    import torch

    from benchmarks.pretrained import pretrained
    from tests.cases.models import llama

    if name == "resnet":
        model, inputs = pretrained(name)
        return lambda: torch.compile(model)(*inputs)
    model, inputs = llama(int(name.removeprefix("llama")))
    return lambda: torch.compile(model.train())(*inputs).sum().backward()


def _measure(how: str, name: str, folder: str) -> dict[str, float]:
    import torch

    import graphscope as gs
    from tests.cases.compiles import ScaledTanh, reaching_a_line

    # Imports, Inductor's patterns and its precompiled header would make recording look cheaper.
    with gs.record():
        torch.compile(ScaledTanh())(torch.ones(1, 8)).sum().backward()
    work = _workload(name)
    gc.collect()
    print("ready", flush=True)
    input()
    start = os.times()
    with gs.record() if how == "recorded" else contextlib.nullcontext() as trace:
        work()
    end = os.times()
    python = end.user + end.system - start.user - start.system
    cpp = end.children_user + end.children_system - start.children_user - start.children_system
    figures = {"python": python, "all": python + cpp}
    if trace is None:
        return figures
    trace.save(Path(folder) / f"compiled-{name}.gscope")
    torch.compiler.reset()
    with torch._inductor.config.patch(fx_graph_cache=False), gs.record(verify=True) as checked:
        work()
    faults = sum(finding.severity != "note" for finding in checked.findings)
    reached, ops = reaching_a_line(trace)
    return figures | {"reached": reached, "ops": ops, "faults": faults}


if __name__ == "__main__":
    _measure.__code__ = _measure.__code__.replace(co_stacksize=1 << 16)  # As in `recording`.
    with tempfile.TemporaryDirectory() as scratch:
        # torch reads these as it is imported. With one thread, each C++ compiler is waited for.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TORCH_COMPILE_DEBUG_DIR"] = scratch
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        os.environ["TORCH_COMPILE_DEBUG"] = str(int(sys.argv[1] == "debug"))
        assert "torch" not in sys.modules
        print(json.dumps(_measure(*sys.argv[1:])))
