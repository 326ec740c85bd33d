"""What holds for every child process: it has a deadline, and it does not outlive its parent.

The runtime's worker runs this file before any other, so it imports only the standard library.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_LOOKS = 0.1
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")


def prepare_child(parent: int) -> None:
    """The first thing that a child does. `parent` is the id of the process that started it."""
    if sys.platform == "win32":
        return
    import resource

    # A core file would be a copy of the weights.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # If a graph takes all the memory, the kernel is to kill this process and not the user's.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:
        os._exit(1)


def ends_in_time(
    wait: Callable[[float], bool], progress: Callable[[], object], time_limit: float
) -> bool:
    """Waits for a child, until its `progress()` has stayed the same for `time_limit` seconds.

    `wait(seconds)` says whether the child has ended by then. The waits are added up in place of
    reading a clock, which would go on while the machine sleeps or the process is suspended.
    """
    last_seen, waited = progress(), 0.0
    while waited < time_limit:
        if wait(_SECONDS_BETWEEN_LOOKS):
            return True
        seen = progress()
        waited = waited + _SECONDS_BETWEEN_LOOKS if seen == last_seen else 0.0
        last_seen = seen
    return False


def crashed(status: int) -> bool:
    """Whether a child's own code raised the signal that ended it. `status` is as Popen gives it."""
    return _signal_name(status) in _CRASHES


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"ended its process with status {status}"
    if crashed(status):
        return f"crashed with {_signal_name(status)}"
    return f"was killed by {_signal_name(status)}"


def _signal_name(status: int) -> str:
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"
