"""What recording costs: CPU time against the same lowering without it, and a trace's memory."""

import gc
import json
import subprocess
import sys
import time
from types import FunctionType, ModuleType

import graphscope as gs
from benchmarks.workloads import Figure, Workloads, lower

REPEATS = 2


def run(workloads: Workloads) -> list[Figure]:
    return [_overhead("llama8"), _overhead("mobilenet"), _memory("llama32")]


def _overhead(name: str) -> Figure:
    """The best of alternating runs, each in a process of its own."""
    runs = [(_child(name, "plain"), _child(name, "recorded")) for _ in range(REPEATS)]
    plain, recorded = (min(each["seconds"] for each in side) for side in zip(*runs, strict=True))
    added = recorded / plain - 1
    return Figure(
        f"recording {name}, CPU",
        f"{added:+.1%} ({recorded:.1f} s against {plain:.1f} s)",
        "under 5%",
        added < 0.05,
    )


def _memory(name: str) -> Figure:
    megabytes = _child(name, "recorded")["bytes"] / 1e6
    work = f"the trace of {name}, in memory"
    return Figure(work, f"{megabytes:.0f} MB", "under 200 MB", megabytes < 200)


def _child(name: str, mode: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.recording", name, mode]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    measured: dict[str, float] = json.loads(output.splitlines()[-1])
    return measured


def _measure(name: str, mode: str) -> dict[str, float]:
    # Imports and caches that are filled once would make recording look cheaper than it is.
    with gs.record():
        lower("llama1")
    gc.collect()
    start = time.process_time()
    if mode == "plain":
        lower(name)
        return {"seconds": time.process_time() - start}
    with gs.record() as trace:
        lower(name)
    return {"seconds": time.process_time() - start, "bytes": _size(trace._analysis.recording)}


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
