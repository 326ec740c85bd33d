"""Keeps the one Graphviz worker process, and asks it for layouts within a time limit."""

import atexit
import contextlib
import io
import json
import os
import subprocess
import sys
import threading
import time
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
        """Starts the worker, unless it is running."""
        if self.process is None:
            with self._lock, contextlib.suppress(LayoutFailed):
                self._running()

    def solve(self, sources: list[str], seconds: float) -> list[list[int]]:
        """For each DOT source, the x of each of its nodes."""
        with self._lock:
            process = self._running()
            deadline = time.monotonic() + seconds
            request = json.dumps({"seconds": seconds + 1, "sources": sources})
            assert process.stdin is not None and process.stdout is not None
            # Killing the worker closes its pipes, which ends the wait on any platform.
            timer = threading.Timer(seconds, process.kill)
            try:
                timer.start()
                process.stdin.write(request.encode() + b"\n")
                process.stdin.flush()
                answers: list[list[int]] = json.loads(process.stdout.readline())
            except BaseException as error:
                # Also after an interrupt, or the late reply would be taken for the next request's.
                self.stop()
                if not isinstance(error, OSError | ValueError):
                    raise
                if time.monotonic() < deadline:
                    raise LayoutFailed("The Graphviz process ended unexpectedly") from None
                raise LayoutFailed(f"Graphviz ran past its limit of {TIME_LIMIT:g} s") from None
            finally:
                timer.cancel()
            return answers

    def stop(self) -> None:
        process = self.process
        if process is None:
            return
        self.process = None
        process.kill()
        process.wait()
        for pipe in (process.stdin, process.stdout):
            assert pipe is not None
            with contextlib.suppress(OSError):
                pipe.close()

    def disown(self) -> None:
        """Called in a forked child, since the worker and the lock belong to the parent."""
        if self.process is not None:
            # While the child held it open, the worker would not notice its parent's death.
            # Closing the raw file writes nothing of what the parent may have buffered.
            assert isinstance(self.process.stdin, io.BufferedWriter)
            self.process.stdin.raw.close()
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


ENGINE = Engine()
atexit.register(ENGINE.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ENGINE.disown)
