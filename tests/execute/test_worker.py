"""The runtime's worker may crash or hang over one job, and the others are still answered."""

import sys

import pytest
import torch

from graphscope.execute.runtime import process
from graphscope.execute.runtime.job_file import JobFile
from graphscope.execute.runtime.jobs import NoResult, RunReferenceModel

pytestmark = pytest.mark.slow

MODEL = """
import os, time

def run(compiled, inputs):
    print("[kernel.cpp:12] about to", compiled.decode(), flush=True)
    if compiled == b"abort":
        os.abort()
    if compiled == b"hang":
        time.sleep(600)
    if compiled == b"fail":
        raise RuntimeError("failed at instruction 0:3 with 0x12")
    return [inputs[0] + 1]
"""


@pytest.fixture
def answers(tmp_path, monkeypatch):
    (tmp_path / "small_model.py").write_text(MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    job_file = JobFile()

    def ask(*words):
        inputs = job_file.add_value([torch.ones(2)])
        jobs = [RunReferenceModel("small_model", job_file.add_bytes(w), inputs) for w in words]
        return process.run_in_runtime(jobs, job_file)

    yield ask
    job_file.close()


def test_each_failure_has_its_own_log_and_the_next_job_runs(answers, capfd):
    failed, crashed, added = answers(b"fail", b"abort", b"add")

    said = "about to fail failed at instruction 0:3 with 0x12"
    assert failed == NoResult("", said, refused=True, instruction=3)
    assert crashed == NoResult("the runtime crashed with SIGABRT", "about to abort", refused=True)
    assert added.values[0].tolist() == [2.0, 2.0]
    assert capfd.readouterr() == ("", "")


def test_a_worker_that_hangs_is_stopped(answers, monkeypatch):
    monkeypatch.setattr(process, "TIME_LIMIT", 0.5)

    assert answers(b"hang") == [NoResult("the runtime gave no result within 0.5 s")]


def test_a_worker_that_cannot_start_says_why(answers, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('no torch here')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    failure = NoResult("the runtime did not start", "ImportError: no torch here")
    assert answers(b"add", b"add") == [failure, failure]
