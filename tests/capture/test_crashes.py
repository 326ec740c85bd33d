"""`save=` and `graphscope record` leave a file that opens, however the process ends."""

import random
import signal
import subprocess
import sys
import time

import pytest
import torch

import graphscope as gs
from tests.explorer.asking import ask, text
from tests.formats.samples import FIXTURES

PASSES = """
import os, signal, torch
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin().relu()

def swap(module):
    node = list(module.graph.nodes)[1]
    node.target = torch.ops.aten.cos.default if "sin" in str(node.target) else torch.ops.aten.sin.default
    return PassResult(module, True)

def native(module):
    os.kill(os.getpid(), signal.SIGSEGV)

def lower(*passes):
    PassManager(passes)(torch.export.export(Net(), (torch.ones(2),)).graph_module)
"""  # noqa: E501


def python(tmp_path, ending, *before):
    (tmp_path / "lower.py").write_text(PASSES + ending)
    command = [sys.executable, *before, "lower.py"]
    return subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def assert_it_ended_in_native(trace):
    (finding,) = trace.findings
    assert (finding.rule, finding.severity, finding.step.name) == ("crashed", "error", "native")
    assert finding.step.before["sin"].target == "aten.cos.default"
    assert [event.step.name for event in trace.history(finding.step, "sin").events][-1] == "swap"
    style, line = ask(trace, "picture", step=finding.step.index, mode="diff", view={})["banners"][0]
    assert (style, text(line)) == ("error", f"● Crashed: {finding.step.error.message}")


@pytest.mark.slow
def test_a_segfault_under_the_command_is_a_finding_on_its_pass(tmp_path):
    process = python(tmp_path, "lower(swap, native)", "-m", "graphscope", "record", "--no-source")
    assert process.wait() == -signal.SIGSEGV
    trace = gs.load(tmp_path / "run.gscope")
    assert_it_ended_in_native(trace)
    assert b"lower.py" not in (tmp_path / "run.gscope").read_bytes()
    trace.to_html(tmp_path / "run.html")
    trace.save(tmp_path / "again.gscope")
    assert_it_ended_in_native(gs.load(tmp_path / "again.gscope"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_signal_at_a_random_moment_loses_nothing(tmp_path, seed):
    ending = (
        "import graphscope as gs\nwith gs.record(save='run.gscope'):\n"
        "    lower(swap)\n    print(flush=True)\n    while True: lower(*[swap] * 50)"
    )
    process = python(tmp_path, ending)
    number = signal.SIGSEGV if seed % 2 else signal.SIGKILL
    process.stdout.readline()
    time.sleep(random.Random(seed).random() / 2)
    process.send_signal(number)
    assert process.wait() == -number
    trace = gs.load(tmp_path / "run.gscope")
    assert [finding.rule for finding in trace.findings] == ["crashed"]
    assert trace.find("swap").changed


def test_a_journal_of_version_1_opens():
    assert_it_ended_in_native(gs.load(FIXTURES / "journal-1.gscope"))


def test_a_recording_that_ends_leaves_an_ordinary_file(tmp_path):
    with pytest.raises(ZeroDivisionError), gs.record(save=tmp_path / "run.gscope") as trace:
        torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
        raise ZeroDivisionError
    trace.save(tmp_path / "same.gscope")
    assert (tmp_path / "run.gscope").read_bytes() == (tmp_path / "same.gscope").read_bytes()


def test_a_path_that_cannot_be_written_is_refused_before_the_block(tmp_path):
    with pytest.raises(gs.GraphscopeError, match="does not exist"):
        gs.record(save=tmp_path / "missing" / "run.gscope")
