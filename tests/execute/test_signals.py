"""However the user's process is ended, it ends at once and leaves no child and no weights."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.slow

IN_A_GRAPH = """
import time, torch, graphscope as gs

def stall(x):
    open("started", "w").close()
    time.sleep(600)

module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
with gs.record(verify=torch.ones(2)), gs.step("stall", module):
    list(module.graph.nodes)[1].target = stall
"""

IN_THE_RUNTIME = """
import torch, graphscope as gs
from executorch.exir import to_edge

with gs.record(verify=True, profile=True):
    to_edge(torch.export.export(torch.nn.Linear(8, 8), (torch.ones(1, 8),))).to_executorch()
    open("started", "w").close()
"""


def wait_for(condition):
    """Fails only if it never holds. The limit is far beyond any time that it should take."""
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError(f"{condition} never held")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("script", "number"),
    [
        (IN_A_GRAPH, signal.SIGINT),
        (IN_A_GRAPH, signal.SIGTERM),
        (IN_THE_RUNTIME, signal.SIGINT),
        (IN_THE_RUNTIME, signal.SIGKILL),
    ],
    ids=["graph-interrupt", "graph-terminate", "runtime-interrupt", "runtime-kill"],
)
def test_a_signal_ends_the_process_and_its_child(script, number, tmp_path):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(temporary)}
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{script}"
    user = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    try:
        wait_for((tmp_path / "started").exists)
        (child,) = wait_for(psutil.Process(user.pid).children)
        # Once the child has tied itself to its parent, it is kept from ending of its own accord.
        wait_for(lambda: Path(f"/proc/{child.pid}/oom_score_adj").read_text() == "1000\n")
        child.suspend()
        user.send_signal(number)

        assert user.wait() == -number
        wait_for(lambda: is_gone(child))
        assert [path for path in temporary.rglob("*") if path.is_file()] == []
    finally:
        user.kill()
