"""What recording costs: CPU time against the same lowering without it, and a trace's memory."""

import gc
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import FrameType, FunctionType, ModuleType

import graphscope as gs
from benchmarks.workloads import Figure, Workloads, lower

SAMPLE_SECONDS = 0.005


def run(workloads: Workloads) -> list[Figure]:
    """Leaves each trace in the workloads' folder, so that nothing has to lower it again."""
    workloads.folder.mkdir(parents=True, exist_ok=True)
    figures = [_overhead(name, workloads.folder) for name in ("llama8", "mobilenet")]
    megabytes = _child("llama32", workloads.folder)["bytes"] / 1e6
    work = "the trace of llama32, in memory"
    return [*figures, Figure(work, f"{megabytes:.0f} MB", "under 200 MB", megabytes < 200)]


def _overhead(name: str, folder: Path) -> Figure:
    """Two runs differ by several percent anyway, so the samples of one run decide."""
    plain, recorded = _child(name)["seconds"], _child(name, folder)
    added = recorded["share"] / (1 - recorded["share"])
    return Figure(
        f"recording {name}, CPU",
        f"{added:+.1%} by sampling ({recorded['seconds']:.1f} s against {plain:.1f} s unrecorded)",
        "under 5%",
        added < 0.05,
    )


def _child(name: str, *folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.recording", name, *map(str, folder)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    measured: dict[str, float] = json.loads(output.splitlines()[-1])
    return measured


def _measure(name: str, folder: str | None = None) -> dict[str, float]:
    # Imports and caches that are filled once would make recording look cheaper than it is.
    with gs.record():
        lower("llama1")
    gc.collect()
    start = time.process_time()
    if folder is None:
        lower(name)
        return {"seconds": time.process_time() - start}
    samples: list[bool] = []
    signal.signal(signal.SIGPROF, lambda _, frame: samples.append(_is_recording(frame)))
    signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS, SAMPLE_SECONDS)
    with gs.record() as trace:
        lower(name)
    signal.setitimer(signal.ITIMER_PROF, 0)
    seconds, size = time.process_time() - start, _size(trace._analysis.recording)
    trace.save(Path(folder) / f"{name}.gscope")
    return {"seconds": seconds, "share": sum(samples) / len(samples), "bytes": size}


def _is_recording(frame: FrameType | None) -> bool:
    """Whether graphscope is at work here, as opposed to the function that it has hooked."""
    innermost = frame
    while frame is not None:
        code = frame.f_code
        if code.co_name == "_hooked" or code.co_filename == "<graphscope hook>":
            return frame is innermost
        if frame.f_globals.get("__name__", "").startswith("graphscope."):
            return True
        frame = frame.f_back
    return False


def _size(root: object) -> int:
    """The bytes of all the data that `root` reaches."""
    seen, queue = {id(root)}, [root]
    for current in queue:
        # The collector does not report keys that are all strings.
        keys = current if isinstance(current, dict) else ()
        for held in (*gc.get_referents(current), *keys):
            if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType):
                seen.add(id(held))
                queue.append(held)
    return sum(map(sys.getsizeof, queue))


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
