"""Starts the runtime's worker, and survives it when it crashes or hangs.

The worker is a new Python, not a fork. So it has only the kernels that ExecuTorch's wheel ships,
whatever the user has loaded, and its threads are its own.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from graphscope.execute.jobs import child, transfer
from graphscope.execute.runtime import log
from graphscope.execute.runtime.job_file import JobFile
from graphscope.execute.runtime.jobs import Answer, NoResult, RuntimeJob
from graphscope.model.process import process_id

TIME_LIMIT = 120.0
"""The seconds for which the runtime may finish no run."""

_MOST_STARTS = 4
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""Loading large weights into small pages spends most of its time on page faults."""
_START = """
import sys
_, child, parent, jobs, time_limit, *sys.path = sys.argv
import gc, runpy
runpy.run_path(child)["prepare_child"](int(parent))
gc.disable()  # Imports leave no garbage, and looking for it would take a tenth of their time.
from graphscope.execute.runtime.worker import main
gc.freeze()
gc.enable()
main(int(jobs), float(time_limit))
"""


def run_in_runtime(jobs: Sequence[RuntimeJob], job_file: JobFile) -> list[Answer]:
    """An answer for each job. After a job that ends the worker, another is started."""
    answers: list[Answer] = []
    for _ in range(_MOST_STARTS):
        if len(answers) < len(jobs):
            answers += _attempt(jobs[len(answers) :], job_file)
    given_up = NoResult("the runtime failed too often to go on")
    return answers + [given_up] * (len(jobs) - len(answers))


def _attempt(jobs: Sequence[RuntimeJob], job_file: JobFile) -> list[Answer]:
    """Answers the jobs up to and including the one that ends the worker."""
    with tempfile.TemporaryFile() as answer_file, tempfile.TemporaryFile() as log_file:
        status = _run_worker(job_file, job_file.add_value(jobs).offset, answer_file, log_file)
        records = _read_records(answer_file)
        log_file.seek(0)
        logged = log_file.read().decode(errors="replace")
    answers = [record for record in records if record is not None]
    if len(answers) == len(jobs):
        return answers
    if status is None:
        failure = NoResult(f"the runtime gave no result within {TIME_LIMIT:g} s")
    elif records:
        failure = log.after_exit(logged, status)
    else:
        last_line = logged.strip().rpartition("\n")[2]
        failure = NoResult("the runtime did not start", last_line or child.how_it_ended(status))
    # A worker that did not get as far as its first job would not the next time.
    return [*answers, failure] if records else [failure] * len(jobs)


def _run_worker(
    job_file: JobFile, jobs_offset: int, answer_file: IO[bytes], log_file: IO[bytes]
) -> int | None:
    """Gives its exit status, or None if it was stopped at the deadline."""
    arguments = [child.__file__, process_id(), jobs_offset, TIME_LIMIT, *sys.path]
    command = [sys.executable, "-c", _START, *map(str, arguments)]
    worker = subprocess.Popen(
        command,
        stdin=job_file.file,
        stdout=answer_file,
        stderr=log_file,
        env={**_HUGE_PAGES, **os.environ},
    )

    def wait(seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            worker.wait(seconds)
        return worker.returncode is not None

    try:
        in_time = child.ends_in_time(
            wait, lambda: os.fstat(answer_file.fileno()).st_size, TIME_LIMIT
        )
    finally:
        worker.kill()
        worker.wait()
    return worker.returncode if in_time else None


def _read_records(answer_file: IO[bytes]) -> list[Answer | None]:
    """None is the worker's sign of life. A crash may have cut the last record short."""
    answer_file.seek(0)
    records = []
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            records.append(transfer.load(answer_file))
    return records
