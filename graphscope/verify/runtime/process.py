"""Runs jobs in the runtime's own process, and survives it when that aborts or hangs."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

TIME_LIMIT = 120.0
"""Seconds for which the runtime may finish no method."""

_WORKER = Path(__file__).with_name("worker.py")
_MOST_STARTS = 4


def run_jobs(jobs: Sequence[Path]) -> dict[Path, list[Any] | str]:
    """For each job file, the method's outputs, or why there are none."""
    answers: dict[Path, list[Any] | str] = {}
    for _ in range(_MOST_STARTS):
        if pending := [job for job in jobs if job not in answers]:
            answers |= _attempt(pending)
    return {job: answers.get(job, "the runtime failed too often to go on") for job in jobs}


def _attempt(jobs: Sequence[Path]) -> dict[Path, list[Any] | str]:
    """Answers the jobs up to and including the one that ends the process."""
    log = jobs[0].with_suffix(".log")
    ending = _supervise(jobs, log)
    sections = re.split(r"\n== (\S+)\n", log.read_text(errors="replace"))
    said = dict(zip(sections[1::2], sections[2::2], strict=True))
    if not said:
        last = "".join(sections[0].strip().splitlines()[-1:])
        return dict.fromkeys(jobs, f"the runtime did not start: {last or ending}")
    answers: dict[Path, list[Any] | str] = {}
    for job in jobs:
        done = job.with_suffix(".out").exists()
        answer = torch.load(job.with_suffix(".out"), weights_only=True) if done else ending
        if isinstance(answer, str):
            cause = complaint(said.get(job.stem, ""))
            answer = f"the runtime refused it: {cause or answer}" if done else f"{ending} {cause}"
        answers[job] = answer.strip() if isinstance(answer, str) else answer
        if not done:
            break
    return answers


def _supervise(jobs: Sequence[Path], log: Path) -> str:
    """Waits for the worker, and says how it ended in case a job is left without an answer."""
    command = [sys.executable, str(_WORKER), *(job.name for job in jobs)]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    finished = 0
    try:
        while True:
            try:
                return f"the runtime ended with status {process.wait(TIME_LIMIT)}."
            except subprocess.TimeoutExpired:
                earlier, finished = finished, sum(j.with_suffix(".out").exists() for j in jobs)
                if finished == earlier:
                    return f"the runtime gave no result within {TIME_LIMIT:g} s."
    finally:
        process.kill()
        process.wait()


def complaint(text: str) -> str:
    """The runtime's first line about the failure, without its source position."""
    for line in text.splitlines():
        if line.strip() and not re.search(r"cpuinfo|threadpool|InternalConsistency", line):
            return re.sub(r"^.*?\[?\w+\.\w+:\d+\] ", "", line).strip()[:200]
    return ""
