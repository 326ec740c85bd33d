"""What recording costs: CPU time against the same lowering without it, and a trace's memory."""

import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import FunctionType, ModuleType

import graphscope as gs
from benchmarks.workloads import TITLES, Figure, Workloads, lower

MOST_ADDED = 0.05
MOST_MEGABYTES = 200


def run(workloads: Workloads) -> list[Figure]:
    """Leaves each trace in the workloads' folder, so that nothing has to lower it again."""
    workloads.folder.mkdir(parents=True, exist_ok=True)
    return [
        *overhead("llama8", workloads.folder),
        *overhead("mobilenet", workloads.folder),
        memory("llama32", workloads.folder),
    ]


def overhead(name: str, folder: Path) -> list[Figure]:
    """The lowerings take turns on one core: run one after the other, they differ by 10% anyway."""
    plain, recorded, saved = together(
        ("plain", name), ("recorded", name, str(folder)), ("saved", name, str(folder))
    )
    base = plain["seconds"]
    added = recorded["seconds"] / base - 1
    measured = (
        f"{added:+.1%} ({recorded['seconds']:.1f} s against {base:.1f} s unrecorded); "
        f"counts and findings then take {recorded['analysis'] / base:.1%}"
    )
    points = 100 * (saved["seconds"] - recorded["seconds"]) / base
    points_at_end = 100 * saved["closing"] / base
    saving = f"{points:+.1f} points, of which {points_at_end:.1f} are at the end of the block"
    work = f"CPU added by recording, {TITLES[name]}"
    return [
        Figure(work, measured, f"{MOST_ADDED:.0%}", added < MOST_ADDED),
        Figure("the same: added by `save=`", saving, "1 point", points <= 1),
    ]


def memory(name: str, folder: Path) -> Figure:
    (recorded,) = together(("recorded", name, str(folder)))
    megabytes = recorded["bytes"] / 1e6
    work = f"the trace in memory, {TITLES[name]}"
    return Figure(work, f"{megabytes:.0f} MB", f"{MOST_MEGABYTES} MB", megabytes < MOST_MEGABYTES)


def together(*runs: tuple[str, ...], module: str = "recording") -> list[dict[str, float]]:
    """Starts a process with the arguments of each run, and lets them go once all have warmed up."""
    command = [sys.executable, "-m", f"benchmarks.{module}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    children = [
        subprocess.Popen([*command, *arguments], text=True, env=environment, **pipes)
        for arguments in runs
    ]
    for child in children:
        next(line for line in child.stdout if line == "ready\n")
    for child in children:
        if len(children) > 1 and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(child.pid, {max(os.sched_getaffinity(0))})
        print(file=child.stdin, flush=True)
    return [_figures_from(child) for child in children]


def _figures_from(child: subprocess.Popen) -> dict[str, float]:
    """They are the last line that it prints."""
    printed, _ = child.communicate()
    return json.loads(printed.splitlines()[-1])


def _measure(how: str, name: str, folder: str = "") -> dict[str, float]:
    # Imports and caches that are filled once would make recording look cheaper than it is.
    with gs.record():
        lower("llama1")
    gc.collect()
    print("ready", flush=True)
    input()
    start = time.process_time()
    if how == "plain":
        lower(name)
        return {"seconds": time.process_time() - start}
    if how == "saved":
        with gs.record(save=Path(folder) / "saved.gscope"):
            lower(name)
            lowered = time.process_time()
        return {"seconds": time.process_time() - start, "closing": time.process_time() - lowered}
    with gs.record() as trace:
        lower(name)
    seconds = time.process_time() - start
    recording = trace._analysis.with_summary()
    analysis = time.process_time() - start - seconds
    trace.save(Path(folder) / f"{name}.gscope")
    return {"seconds": seconds, "analysis": analysis, "bytes": _size(recording)}


def _size(root: object) -> int:
    """The bytes of all the data that `root` reaches."""
    seen = {id(root)}
    queue = [root]
    for current in queue:
        # The collector does not report keys that are all strings.
        keys = current if isinstance(current, dict) else ()
        for held in (*gc.get_referents(current), *keys):
            if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType):
                seen.add(id(held))
                queue.append(held)
    return sum(map(sys.getsizeof, queue))


if __name__ == "__main__":
    # CPython maps and unmaps a chunk of stack whenever the depth of calls crosses a border, which
    # costs either side up to 5% by chance. A frame this large gives each one chunk for all calls.
    _measure.__code__ = _measure.__code__.replace(co_stacksize=1 << 16)
    print(json.dumps(_measure(*sys.argv[1:])))
