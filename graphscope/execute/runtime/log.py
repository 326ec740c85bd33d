"""Reads what ExecuTorch's runtime logs and raises when it fails. It has no other way to say why."""

import re

from graphscope.execute.jobs.child import crashed, how_it_ended
from graphscope.execute.runtime.jobs import NoResult

_LONGEST = 2000
_CHATTER = re.compile(r"cpuinfo|threadpool|InternalConsistency")
_SOURCE_POSITION = re.compile(r"^.*?\[?\w+\.\w+:\d+\] ")
_ERROR_CODE = re.compile(r"\b0x[0-9a-f]+")
_INSTRUCTION = re.compile(r"failed at instruction (?:\d+:)?(\d+)")
_LACKING = re.compile(r"Missing operator|is not registered|kernel '[^']*' not found|0x14\b")
"""The wheel's runtime lacks a kernel or a backend, which a device's may have."""


def after_exception(log: str, message: str) -> NoResult:
    # An error with no code comes from the Python bindings.
    has_code = _ERROR_CODE.search(message) is not None
    return _no_result("", f"{_complaint(log)} {message}".strip(), at_fault=has_code)


def after_exit(log: str, status: int) -> NoResult:
    return _no_result(f"the runtime {how_it_ended(status)}", _complaint(log), crashed(status))


def _no_result(reason: str, said: str, at_fault: bool) -> NoResult:
    failed_at = _INSTRUCTION.search(said)
    return NoResult(
        reason,
        said,
        refused=at_fault and not _LACKING.search(said),
        instruction=int(failed_at[1]) if failed_at else None,
    )


def _complaint(log: str) -> str:
    """On one line, and without source positions."""
    words = []
    for line in log.splitlines():
        if not _CHATTER.search(line):
            words += _SOURCE_POSITION.sub("", line).split()
    return " ".join(words)[:_LONGEST]
