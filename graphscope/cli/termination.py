"""Turns SIGTERM, which is how a CI job's time limit arrives, into time to save the trace."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from graphscope.model.process import process_id


class Terminated(BaseException):
    """SIGTERM has arrived."""


@contextmanager
def termination_raises() -> Iterator[None]:
    """SIGTERM raises Terminated inside the block, and ends the process once the block is left."""
    process = process_id()
    has_arrived = False

    def on_signal(*_: object) -> None:
        nonlocal has_arrived
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if process_id() != process:  # A forked child has no trace to save.
            signal.raise_signal(signal.SIGTERM)
        has_arrived = True
        raise Terminated

    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, on_signal)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is on_signal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if has_arrived:
            signal.raise_signal(signal.SIGTERM)
