"""Runs a job in a forked child, which has the user's custom ops and weights at no cost.

The child may print, reseed, crash or loop for ever. Only its answer reaches the user's process.
"""

import faulthandler
import gc
import logging
import mmap
import os
import signal
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, TypeVar

import torch

from graphscope.execute.errors import StoppedError, UnrunnableError, stopped, timed_out
from graphscope.execute.isolation import call_without_warnings, isolated
from graphscope.execute.job import current_job
from graphscope.execute.jobs import transfer
from graphscope.execute.jobs.child import crashed, ends_in_time, how_it_ended, prepare_child
from graphscope.execute.jobs.confinement import confine
from graphscope.model.process import process_id

T = TypeVar("T")

_PROGRESS = struct.Struct("Q?2000s")
"""How many ops have begun, whether the answer is complete, and the path of the running op."""
_SECOND_TIME_LIMIT = 1.0


def run_in_fork(work: Callable[[], T], known: Sequence[object], time_limit: float) -> T:
    """`known` objects are not copied: in the answer, they are the parent's own."""
    try:
        return _attempt(work, known, time_limit)
    except StoppedError as error:
        if not error.timed_out or time_limit <= _SECOND_TIME_LIMIT:
            raise
        # A child also hangs if another thread held one of torch's locks as it was forked.
        # That is chance, and an endless loop is not.
        with suppress(UnrunnableError):
            return _attempt(work, known, _SECOND_TIME_LIMIT)
        raise


def _attempt(work: Callable[[], T], known: Sequence[object], time_limit: float) -> T:
    try:
        with tempfile.TemporaryFile() as answers, mmap.mmap(-1, _PROGRESS.size) as memory:
            job = _ForkedJob(memory, answers)
            child = _Child(lambda: _answer(job, work, known, answers))
            try:
                child.start()
                in_time = ends_in_time(child.ended.wait, job.count, time_limit)
            finally:
                child.stop()
            if not in_time:
                raise timed_out(job.running(), time_limit)
            if not job.answered():
                raise child.failure(job.running())
            answers.seek(0)
            answer: T | Exception = transfer.load(answers, known)
    except OSError as error:
        raise UnrunnableError("no process could be started to run it", str(error)) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


class _ForkedJob:
    """The child notes its progress in memory that it shares with its parent."""

    def __init__(self, memory: mmap.mmap, answers: IO[bytes]) -> None:
        self.generator = torch.default_generator
        self._memory = memory
        self._answers = answers
        self._count = 0

    def note(self, path: str, in_loop: bool) -> None:
        if not in_loop:
            self._count += 1
            _PROGRESS.pack_into(self._memory, 0, self._count, False, path.encode())

    def call(self, target: Any, invoke: Callable[[], Any]) -> Any:
        return invoke()

    def confine(self) -> None:
        confine(self._answers, self._memory)

    def note_answered(self) -> None:
        _PROGRESS.pack_into(self._memory, 0, self._count, True, b"")

    def count(self) -> int:
        count, _, _ = _PROGRESS.unpack_from(self._memory)
        return int(count)

    def answered(self) -> bool:
        _, answered, _ = _PROGRESS.unpack_from(self._memory)
        return bool(answered)

    def running(self) -> str:
        _, _, path = _PROGRESS.unpack_from(self._memory)
        return bytes(path).rstrip(b"\0").decode(errors="replace")


class _Child:
    """A forked process, which a thread of its own starts and waits for.

    The child is a copy of that thread alone. So it has none of the user's torch modes, and no pool
    of OpenMP threads that were left behind. Also, Python would lose a Ctrl-C that arrived while
    the main thread forks.
    """

    def __init__(self, main: Callable[[], None]) -> None:
        self.ended = threading.Event()
        self._main = main
        self._thread = threading.Thread(target=self._fork_and_wait, name="graphscope", daemon=True)
        self._pid: int | None = None
        self._status = 0
        self._error: OSError | None = None
        self._stopping = False
        self._lock = threading.Lock()
        """Held while the process is started, signalled or reaped."""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Ends the child, and any process that it has started."""
        with self._lock:
            self._stopping = True
            self._kill()
        if self._thread.is_alive():
            self._thread.join()

    def failure(self, node: str) -> Exception:
        """Why it ended without an answer. `node` is the op that was running, if any."""
        if self._error is not None:
            return self._error
        ending = how_it_ended(self._status)
        if node and (crashed(self._status) or self._status >= 0):
            return stopped(node, ending)
        return UnrunnableError(f"the run {ending}")

    def _fork_and_wait(self) -> None:
        try:
            with self._lock:
                if self._stopping:
                    return
                pid = self._pid = self._fork()
            # The id stays the child's until it is reaped, so a signal cannot reach a stranger.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            with self._lock:
                self._kill()
                self._pid = None
                self._status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except ChildProcessError:  # The user's process ignores SIGCHLD, or reaps every child.
            self._pid = None
        except OSError as error:
            self._error = error
        finally:
            self.ended.set()

    def _fork(self) -> int:
        parent = process_id()
        # This waits until no other thread holds the generator's lock, which the child will need.
        torch.default_generator.get_state()
        try:
            # Python 3.12 warns of every fork in a process that has threads.
            pid: int = call_without_warnings(os.fork)
            if pid == 0:
                prepare_child(parent)
                self._main()
            return pid
        finally:
            if process_id() != parent:
                os._exit(0)

    def _kill(self) -> None:
        if self._pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
                os.killpg(self._pid, signal.SIGKILL)


def _answer(
    job: _ForkedJob, work: Callable[[], object], known: Sequence[object], answers: IO[bytes]
) -> None:
    """All that the child does."""
    _part_from_parent()
    current_job.set(job)
    try:
        with isolated():
            answer = work()
    except Exception as error:  # noqa: BLE001 - the parent raises it
        answer = error
    job.note("", in_loop=False)
    try:
        transfer.dump(answer, answers, known)
    except Exception as error:  # noqa: BLE001 - an op may give an object that does not pickle
        answers.seek(0)
        transfer.dump(UnrunnableError("its results cannot be kept", str(error)), answers)
    job.note_answered()


def _part_from_parent() -> None:
    """Lets go of the user's terminal, signal handlers, streams and logs."""
    os.setsid()
    faulthandler.disable()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", errors="replace")
    logging.disable()
    # Collecting the parent's garbage here would run its finalizers, which may delete its files.
    gc.freeze()
