"""A script that times one method in ExecuTorch's runtime, an instruction at a time.

The runtime reads each instruction from the mapped file as it goes. So by writing two numbers into
the file, the first jump's destination and the count of instructions, any span can be run alone.
Run in order, the spans compute what the whole method does.
"""

import importlib
import json
import mmap
import struct
import sys
import time
from pathlib import Path
from statistics import median

_SECONDS = 2.0
_FEWEST_RUNS, _MOST_RUNS = 3, 200


def main(path: Path) -> None:
    import torch

    runtime = importlib.import_module("executorch.extension.pybindings._portable_lib")
    importlib.import_module("executorch.kernels.quantized")
    job = torch.load(path, weights_only=True)
    (count_at, jump_at), spans = job["places"], job["spans"]
    whole = 1, spans[-1][1] if spans else 1
    print("== start", file=sys.stderr, flush=True)
    with open(job["files"][0], "r+b") as file, mmap.mmap(file.fileno(), 0) as program:

        def choose(first: int, end: int) -> None:
            struct.pack_into("<I", program, jump_at, first)
            struct.pack_into("<I", program, count_at, end)

        def seconds(first: int, end: int) -> float:
            choose(first, end)
            start = time.perf_counter()
            method.execute()
            return time.perf_counter() - start

        choose(*whole)
        data = {"data_path": job["files"][1]} if job["files"][1:] else {}
        method = runtime._load_program(job["files"][0], **data).load_method(job["method"])
        runs: list[list[float]] = []
        deadline = time.perf_counter() + _SECONDS
        while len(runs) <= _FEWEST_RUNS or (
            len(runs) < _MOST_RUNS and time.perf_counter() < deadline
        ):
            method.set_inputs(job["inputs"])
            times = [seconds(1, 1), seconds(1, 1), seconds(*whole)][1:]
            method.set_inputs(job["inputs"])
            runs.append(times + [seconds(*span) for span in spans])
        choose(*whole)
    # The first run warms up, and a run of no instruction is the cost of the call itself.
    empty, *times = map(median, zip(*runs[1:], strict=True))
    total, *parts = (max(each - empty, 0.0) for each in times)
    answer = {"whole": total, "spans": [(a - 1, t) for (a, _), t in zip(spans, parts, strict=True)]}
    path.with_suffix(".json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
