"""Runs the benchmarks and prints their figures as Markdown: `python -m benchmarks [part ...]`."""

import argparse
import importlib
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.workloads import Workloads

PARTS = (
    "recording", "findings", "growth", "verify", "accuracy", "answers", "coverage", "healthy",
    "pretrained_checks", "planted", "exports", "shrinking", "rerunning", "pass_tests",
    "improving_accuracy", "remedies", "compiling", "drawing", "files", "browser", "page",
)  # fmt: skip
VERDICTS = {True: "met", False: "**missed**", None: ""}


def run_part(name: str, folder: Path) -> None:
    part = importlib.import_module(f"benchmarks.{name}")
    for figure in part.run(Workloads(folder)):
        cells = (figure.work, figure.measured, figure.target, VERDICTS[figure.met])
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--traces", type=Path, help="keep the recorded traces here, and reuse them")
    parser.add_argument("--in-process", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for part in options.parts:
        if part not in PARTS:
            parser.error(f"no part named {part!r}; there are {', '.join(PARTS)}")
    if options.in_process:
        run_part(options.parts[0], options.traces)
        return 0
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "executorch"))
    print(f"{platform.machine()}, Python {platform.python_version()}, {packages}\n")
    print("| work | measured | target | |\n| --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "benchmarks", "--in-process"]
        command += ["--traces", str(options.traces or scratch)]
        # A process for each part, so that none inherits another's caches or heap.
        statuses = [subprocess.call([*command, part]) for part in options.parts or PARTS]
    return 1 if any(statuses) else 0


if __name__ == "__main__":
    sys.exit(main())
