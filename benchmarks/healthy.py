"""Runs a sample of ExecuTorch's own tests inside `gs.record(verify=True)`, and lists the findings.

This module is also the pytest plugin that chooses and wraps those tests.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest

import graphscope as gs
from benchmarks.workloads import Figure, Workloads

SAMPLE = {
    "backends/arm/test/passes": 90,
    "backends/transforms/test": 60,
    "exir/tests/test_passes.py": 30,
    "exir/tests/test_memory_planning.py": 15,
    "exir/tests/test_reinplace_pass.py": 5,
    "backends/xnnpack/test/passes": 15,
    "backends/xnnpack/test/ops": 25,
    "backends/cortex_m/test/ops": 20,
    "backends/arm/test/ops/test_add.py": 4,
    "backends/arm/test/ops/test_conv2d.py": 4,
}
"""How many tests to take from each place, evenly spaced."""
NEED_A_DEVICE = ("u55", "u65", "u85", "vgf", "implementation")


def run(workloads: Workloads) -> Iterator[Figure]:
    root = Path(next(iter(find_spec("executorch").submodule_search_locations)))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider"]
        command += ["--import-mode=importlib", "--continue-on-collection-errors"]
        command += ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]
        command += ["-n", "2", "-o", "addopts=", *(str(root / place) for place in SAMPLE)]
        (log := workloads.folder.resolve() / "healthy.jsonl").parent.mkdir(exist_ok=True)
        log.write_text("")
        own = {"GRAPHSCOPE_FINDINGS": str(log), "PYTHONPATH": str(Path(__file__).parents[1])}
        subprocess.run(command, cwd=folder, env=os.environ | own, capture_output=True, check=False)
    rows = [row for row in map(json.loads, log.read_text().splitlines()) if row["healthy"]]
    found = [(row["test"], finding) for row in rows for finding in row["findings"]]
    alarmed = len({test for test, _ in found})
    work = "ExecuTorch's tests that pass and make steps: those with an error or a warning"
    yield Figure(work, f"{alarmed} of {len(rows)}", "none that is false")
    yield from (Figure(test, " ".join(finding.split())[:300]) for test, finding in found)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    usable = [
        item for item in items if not any(word in item.name.lower() for word in NEED_A_DEVICE)
    ]
    items.clear()
    for place, count in SAMPLE.items():
        own = [item for item in usable if place in item.path.as_posix()]
        items += [own[at] for at in sorted({len(own) * k // count for k in range(count)}) if own]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    with gs.record(verify=True) as trace:
        outcome = yield
    faults = [f for f in trace.findings if f.severity != "note" and f.rule != "not-delegated"]
    raised = any(step.error for step in trace.steps if step.parent is None)
    row = {
        "test": item.nodeid,
        # A test that expects an exception has a fault on purpose.
        "healthy": outcome.excinfo is None and bool(trace.steps) and not raised,
        "findings": [f"{finding.rule}: {finding.message}" for finding in faults],
    }
    with Path(os.environ["GRAPHSCOPE_FINDINGS"]).open("a") as log:
        log.write(json.dumps(row) + "\n")
