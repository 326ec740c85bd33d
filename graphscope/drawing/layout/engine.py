"""Keeps the one Graphviz worker process, and asks it for layouts within a time limit."""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

TIME_LIMIT = 10.0
"""In seconds, for all the layouts of one picture."""


class LayoutFailed(Exception):
    """Says why Graphviz gave no answer."""


class Engine:
    """Safe to share between threads. A worker that fails is ended, and the next call starts one."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def warm(self) -> None:
        """Starts the worker, unless it is running or busy."""
        if self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(LayoutFailed):
                    self._running()
            finally:
                self._lock.release()

    def solve(self, sources: list[str], seconds: float) -> list[list[int]]:
        """For each DOT source, the x of each of its nodes."""
        with self._lock:
            process = self._running()
            request = json.dumps([seconds + 1, sources]).encode() + b"\n"
            reply: list[bytes] = []
            # A thread does the blocking reads and writes, so that the wait can end on any platform.
            courier = threading.Thread(
                target=_exchange, args=(process, request, reply), daemon=True
            )
            try:
                courier.start()
                courier.join(seconds)
                if courier.is_alive():
                    raise LayoutFailed(f"Graphviz ran past its limit of {TIME_LIMIT:g} s")
                try:
                    answers: list[list[int]] = json.loads(b"".join(reply))
                except ValueError:
                    raise LayoutFailed("The Graphviz process ended unexpectedly") from None
            except BaseException:
                # After an interrupt too: its late reply would be taken for the next request's.
                self.stop()
                raise
            return answers

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            process.kill()
            process.wait()
            for pipe in (process.stdin, process.stdout):
                with contextlib.suppress(OSError):
                    if pipe is not None:
                        pipe.close()

    def disown(self) -> None:
        """In a forked child: the worker and the lock are the parent's."""
        self.process = None
        self._lock = threading.Lock()

    def _running(self) -> "subprocess.Popen[bytes]":
        if self.process is None or self.process.poll() is not None:
            self.stop()
            try:
                self.process = subprocess.Popen(
                    _command(),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # so that Ctrl-C in the user's code does not reach it
                )
            except OSError as error:
                raise LayoutFailed(f"The Graphviz process could not start ({error})") from error
        return self.process


def _command() -> list[str]:
    """The worker is told where pygraphviz is, in case the user added that to `sys.path`."""
    spec = find_spec("pygraphviz")
    if spec is None or spec.origin is None:
        raise LayoutFailed("pygraphviz is not installed")
    script = Path(__file__).with_name("worker.py")
    return [sys.executable, str(script), str(Path(spec.origin).parents[1])]


def _exchange(process: "subprocess.Popen[bytes]", request: bytes, reply: list[bytes]) -> None:
    assert process.stdin is not None and process.stdout is not None
    with contextlib.suppress(OSError, ValueError):
        process.stdin.write(request)
        process.stdin.flush()
        reply.append(process.stdout.readline())


ENGINE = Engine()
atexit.register(ENGINE.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ENGINE.disown)
