"""Keeps one program loaded in a process of its own, for a caller that decides call by call.

`process.py` takes all its jobs at once. A user's metric may choose each input by the last output.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.jobs import child, transfer
from graphscope.execute.runtime import log
from graphscope.execute.runtime.process import TIME_LIMIT
from graphscope.execute.runtime.worker import bindings
from graphscope.model.process import process_id

_START = """
import sys
_, child, parent, *sys.path = sys.argv
import runpy
runpy.run_path(child)["prepare_child"](int(parent))
from graphscope.execute.runtime.serving import serve
serve()
"""


class ServedProgram:
    """Its buffers are as the call before left them. `close` ends its process."""

    def __init__(self, pte: bytes, ptd: bytes | None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
        command = [sys.executable, "-c", _START, child.__file__, str(process_id()), *sys.path]
        pipe = subprocess.PIPE
        self._worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log)
        self._unsent: tuple[bytes, bytes | None] | None = pte, ptd

    def run(self, method: str, inputs: Sequence[Any]) -> list[Any]:
        """Raises UnrunnableError if the runtime refuses, crashes or hangs."""
        requests, answers = self._worker.stdin, self._worker.stdout
        assert requests is not None
        assert answers is not None
        files, self._unsent = self._unsent, None
        try:
            transfer.dump((files, method, list(inputs)), requests)
            outputs: list[Any] | str = transfer.load(answers)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            failure = log.after_exit(self._logged(), self._worker.wait())
            raise UnrunnableError(failure.reason, failure.said) from None
        if isinstance(outputs, str):
            said = log.after_exception(self._logged(), outputs).said
            raise UnrunnableError("the runtime on this machine cannot run it", said)
        return outputs

    def close(self) -> None:
        self._worker.kill()
        with suppress(BrokenPipeError), self._worker:
            self._log.close()

    def _logged(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")


def serve() -> None:
    """Answers each request on standard input with the outputs, or with an error's message."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    runtime = bindings()
    kept = module = None
    while True:  # Until it is killed, or its input ends.
        files, method, inputs = transfer.load(sys.stdin.buffer)
        kept = files or kept  # The runtime reads the files where they are.
        faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
        answer: list[Any] | str
        try:
            module = module or runtime._load_for_executorch_from_buffer(*kept or ())
            answer = list(module.run_method(method, inputs))
        except Exception as error:  # noqa: BLE001 - the bindings raise whatever they like
            answer = str(error)
        faulthandler.cancel_dump_traceback_later()
        transfer.dump(answer, answers)
