"""Runs jobs in the runtime's own process, and survives it when that aborts or hangs."""

import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch

TIME_LIMIT = 120.0
"""Seconds for which the runtime may finish no method."""

_WORKER = Path(__file__).with_name("worker.py")
_MOST_STARTS = 4
_LONGEST = 2000
_LACKING = re.compile(r"Missing operator|is not registered|kernel '[^']*' not found|0x14\b")


@dataclass(frozen=True, slots=True)
class Refused:
    """The runtime would not load or run a program, or aborted over it."""

    message: str

    @property
    def instruction(self) -> int | None:
        found = re.search(r"failed at instruction (?:\d+:)?(\d+)", self.message)
        return int(found[1]) if found else None


Answer: TypeAlias = list[Any] | Refused | str
"""A method's outputs, its refusal, or why it could not be tried."""


def run_jobs(jobs: Sequence[Path]) -> dict[Path, Answer]:
    answers: dict[Path, Answer] = {}
    for _ in range(_MOST_STARTS):
        if pending := [job for job in jobs if job not in answers]:
            answers |= _attempt(pending)
    return {job: answers.get(job, "the runtime failed too often to go on") for job in jobs}


def _attempt(jobs: Sequence[Path]) -> dict[Path, Answer]:
    """Answers the jobs up to and including the one that ends the process."""
    log = jobs[0].with_suffix(".log")
    ending = _supervise(jobs, log)
    sections = re.split(r"\n== (\S+)\n", log.read_text(errors="replace"))
    said = dict(zip(sections[1::2], sections[2::2], strict=True))
    if not said:
        last = "".join(sections[0].strip().splitlines()[-1:])
        return dict.fromkeys(jobs, f"the runtime did not start: {last or ending}")
    answers: dict[Path, Answer] = {}
    for job in jobs:
        done = job.with_suffix(".out").exists()
        answer = torch.load(job.with_suffix(".out"), weights_only=True) if done else ending
        if isinstance(answer, str):
            logged = complaint(said.get(job.stem, ""))
            message = (f"{logged} {answer}" if done else f"{answer} {logged}").strip()
            # An error with no code comes from the Python bindings, and a kill from outside.
            failed = re.search(r"\b0x[0-9a-f]+" if done else r"status -(4|6|7|8|11)\.", answer)
            answer = Refused(message) if failed and not _LACKING.search(message) else message
        answers[job] = answer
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
    """All that the runtime logged about a failure, on one line and without source positions."""
    noise = r"cpuinfo|threadpool|InternalConsistency"
    lines = (line for line in text.splitlines() if not re.search(noise, line))
    said = " ".join(re.sub(r"^.*?\[?\w+\.\w+:\d+\] ", "", line) for line in lines)
    return " ".join(said.split())[:_LONGEST]
