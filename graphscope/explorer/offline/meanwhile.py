"""Does one half of a large page's work on a second core."""

import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import TypeVar

Result = TypeVar("Result")

_PATIENCE = 10
"""The child may take this many times as long as its parent did."""


@contextmanager
def meanwhile(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Begins `work` in a forked child, and gives a function that waits for its result.

    Without a child, or if that fails or hangs, the function does the work itself. So an exception
    is always raised in this process. Pause the garbage collector around this: in the child it
    would run the finalizers of the user's objects.
    """
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        yield work
        return
    started = time.monotonic()
    receiver, sender = Pipe(duplex=False)
    with sender:
        child = _fork(work, receiver, sender)

    def result() -> Result:
        with suppress(EOFError, OSError):
            if receiver.poll(_PATIENCE * (time.monotonic() - started)):
                answer: Result = receiver.recv()
                return answer
        return work()

    try:
        yield result
    finally:
        receiver.close()
        if child is not None:
            _end(child)


def _fork(work: Callable[[], object], receiver: Connection, sender: Connection) -> int | None:
    """Gives the child's id, or None if there is no room for one."""
    parent = os.getpid()
    try:
        with warnings.catch_warnings():
            # Python 3.12 warns of every fork in a process that has threads.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            receiver.close()
            sender.send(work())
        return child
    except OSError:
        return None
    finally:
        if os.getpid() != parent:
            os._exit(0)


def _end(child: int) -> None:
    # A user's process may reap every child by itself. The id may then be a stranger's.
    with suppress(ChildProcessError, ProcessLookupError):
        ended, _ = os.waitpid(child, os.WNOHANG)
        if not ended:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
