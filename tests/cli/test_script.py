"""`graphscope record` runs a script as Python would, and saves its trace."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest

import graphscope as gs
from tests.cli.samples import command, lowering
from tests.formats.samples import members

PASS = """
import torch
from torch.fx.passes.infra.pass_base import PassBase, PassResult

class ToSigmoid(PassBase):
    def call(self, module):
        for node in module.graph.find_nodes(op="call_function", target=torch.relu):
            node.target = torch.sigmoid
        return PassResult(module, True)

class Breaks(PassBase):
    def call(self, module):
        raise KeyError("val")

module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
ToSigmoid()(module)
"""


@pytest.mark.slow
def test_a_script_sees_what_python_would_show_it(folder):
    (folder / "my tools").mkdir()
    (folder / "my tools/beside.py").write_text("")
    (folder / "my tools/lower.py").write_text(
        "import atexit, os, sys, beside\n"
        "print(__name__, __file__, sys.argv, sys.path[0], __spec__, sys.stdin.read())\n"
        "atexit.register(lambda: print(sys.modules['__main__'].beside.__name__))\n"
        "os.chdir('my tools')\n"
        "sys.exit(7)\n"
    )
    line = ["my tools/lower.py", "-o", "x", "--ver", "--", "--help"]
    plain = subprocess.run([sys.executable, *line], capture_output=True, text=True, input="in")
    done = command("record", "-o", "run.gscope", *line, input="in")
    assert (done.returncode, done.stdout) == (7, plain.stdout)
    assert gs.load(folder / "run.gscope").steps == []
    assert "nothing was recorded" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
@pytest.mark.gaps
def test_a_script_that_is_stopped_leaves_its_trace(stop, folder):
    (folder / "lower.py").write_text(f"{PASS}\nimport signal\nsignal.raise_signal({int(stop)})")
    done = command("record", "lower.py", preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL))
    assert done.returncode == -stop
    assert done.stderr.count("Traceback") == (stop == signal.SIGINT)
    assert [step.name for step in gs.load("run.gscope").steps] == ["ToSigmoid"]


def test_a_script_that_raises_gives_its_own_traceback_and_check_fails(run, folder):
    (folder / "lower.py").write_text(f"{PASS}Breaks()(module)")
    status, _, errors = run("record", "-o", "failed.gscope", "lower.py")
    frames = [line.split('"')[1] for line in errors.splitlines() if line.startswith("  File")]
    assert status == 1
    assert [os.path.basename(file) for file in frames] == ["lower.py", "pass_base.py", "lower.py"]
    assert "KeyError: 'val'\ngraphscope" in errors
    assert errors.endswith(f"graphscope: saved 2 steps to {folder / 'failed.gscope'}\n")
    status, printed, _ = run("check", "failed.gscope")
    assert status == 1
    assert printed.startswith("error: pass-raised at step 1, Breaks\n")
    assert printed.endswith("1 error in 2 steps\n")


def test_a_module_is_recorded_without_source(run, folder):
    (folder / "lowering_job.py").write_text(
        f"{PASS}import sys\nprint(sys.argv[1:])\ntry: Breaks()(module)\nexcept KeyError: exit('no')"
    )
    status, printed, errors = run("record", "--no-source", "-m", "lowering_job", "-m", "x")
    assert (status, printed, errors.splitlines()[0]) == (1, "['-m', 'x']\n", "no")
    assert gs.load("run.gscope").steps[1].error.type == "KeyError"
    assert b"lowering_job" not in b"".join(members("run.gscope").values())


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("def (:", 1),
        ("import a_module_that_is_not_there", 1),
        ("import argparse; argparse.ArgumentParser().parse_args(['--wrong'])", 2),
        ("import argparse; argparse.ArgumentParser().parse_args(['--help'])", 0),
    ],
)
def test_a_script_that_stops_before_its_first_step_leaves_the_earlier_trace(
    script, status, run, folder
):
    earlier = (folder / lowering("run.gscope", "gelu")).read_bytes()
    (folder / "lower.py").write_text(script)
    ended_with, _, errors = run("record", "lower.py")
    assert ended_with == status
    assert errors.endswith(f"nothing was recorded, so {folder / 'run.gscope'} is left as it was\n")
    assert (folder / "run.gscope").read_bytes() == earlier
    assert sorted(os.listdir(folder)) == ["lower.py", "run.gscope"]


def test_a_module_that_is_not_found_leaves_no_file(run, folder):
    assert run("record", "-m", "absent_module")[0] == 2
    assert os.listdir(folder) == []


def test_a_script_may_save_a_trace_of_its_own_under_the_same_name(run, folder):
    (folder / "lower.py").write_text(
        f"{PASS}import graphscope as gs\n"
        "with gs.record(save='run.gscope'):\n    ToSigmoid()(module)\n"
        "own = gs.load('run.gscope')\nprint(len(own.steps), list(own.findings))"
    )
    assert run("record", "lower.py")[:2] == (0, "1 []\n")
    assert len(gs.load("run.gscope").steps) == 2


TERMINATED_IN_THE_CHECKS = """
import signal, sys, time
from graphscope import cli, verify
from graphscope.capture.steps.instrument import Instrument

class Slow(Instrument):
    def finish(self, *_):
        signal.raise_signal(signal.SIGTERM)
        time.sleep(600)

verify.instruments = lambda *_: [Slow()]
sys.exit(cli.main(["record", "--verify", "lower.py"]))
"""


@pytest.mark.slow
@pytest.mark.gaps
def test_termination_while_the_checks_run_leaves_an_ordinary_trace(folder):
    (folder / "lower.py").write_text(PASS)
    done = subprocess.run([sys.executable, "-c", TERMINATED_IN_THE_CHECKS], timeout=300)
    trace = gs.load("run.gscope")
    assert done.returncode == -signal.SIGTERM
    assert ([step.name for step in trace.steps], list(trace.findings)) == (["ToSigmoid"], [])
    assert zipfile.is_zipfile("run.gscope")


def test_a_trace_whose_folder_is_gone_is_saved_elsewhere(run, folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    (folder / "out").mkdir()
    (folder / "lower.py").write_text(f"{PASS}import shutil\nshutil.rmtree('out')")
    status, _, errors = run("record", "-o", "out/run.gscope", "lower.py")
    (spare,) = folder.glob("graphscope-*/run.gscope")
    assert status == 2
    assert errors.endswith(f"saved the trace to {spare} instead\n")
