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
from benchmarks.workloads import Figure, Workloads, alarms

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
    log = workloads.folder.resolve() / "healthy.jsonl"
    log.parent.mkdir(exist_ok=True)
    log.write_text("")
    _run_tests(log)
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    healthy = [row for row in rows if row["healthy"]]
    alarmed = [row for row in healthy if row["findings"]]
    work = "ExecuTorch's tests that pass and make steps: those with an error or a warning"
    yield Figure(work, f"{len(alarmed)} of {len(healthy)}", "none that is false")
    for row in alarmed:
        for finding in row["findings"]:
            one_line = " ".join(finding.split())
            yield Figure(row["test"], one_line[:300])


def _run_tests(log: Path) -> None:
    """Each test adds a line to `log`."""
    root = Path(next(iter(find_spec("executorch").submodule_search_locations)))
    command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider"]
    command += ["--import-mode=importlib", "--continue-on-collection-errors"]
    command += ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]
    command += ["-n", "2", "-o", "addopts="]
    command += [str(root / place) for place in SAMPLE]
    variables = {"GRAPHSCOPE_FINDINGS": str(log), "PYTHONPATH": str(Path(__file__).parents[1])}
    environment = os.environ | variables
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    usable = [item for item in items if not _needs_a_device(item)]
    items.clear()
    for place, count in SAMPLE.items():
        in_place = [item for item in usable if place in item.path.as_posix()]
        items += _evenly_spaced(in_place, count)


def _needs_a_device(item: pytest.Item) -> bool:
    return any(word in item.name.lower() for word in NEED_A_DEVICE)


def _evenly_spaced(items: list[pytest.Item], count: int) -> list[pytest.Item]:
    if len(items) <= count:
        return items
    return [items[len(items) * number // count] for number in range(count)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    with gs.record(verify=True) as trace:
        outcome = yield
    faults = alarms(trace.findings)
    raised = any(step.error for step in trace.steps if step.parent is None)
    row = {
        "test": item.nodeid,
        # A test that expects an exception has a fault on purpose.
        "healthy": outcome.excinfo is None and bool(trace.steps) and not raised,
        "findings": [f"{finding.rule}: {finding.message}" for finding in faults],
    }
    with Path(os.environ["GRAPHSCOPE_FINDINGS"]).open("a") as log:
        log.write(json.dumps(row) + "\n")
