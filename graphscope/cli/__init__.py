"""The `graphscope` command."""

import os
import sys
from collections.abc import Sequence

from graphscope.cli import check, compare, reports, script
from graphscope.cli.arguments import parser
from graphscope.cli.terminal import BAD_INPUT, tell
from graphscope.model import GraphscopeError

INTERRUPTED = 130
PIPE_CLOSED = 141

_READERS = {
    "steps": reports.steps,
    "diff": reports.diff,
    "html": reports.html,
    "compare": compare.compare,
    "report": reports.report,
    "check": check.check,
}
"""The commands that read a file."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    options = parser().parse_args(argv)
    try:
        if options.command == "record":
            return script.record(options)
        status = _READERS[options.command](options)
        sys.stdout.flush()
    except GraphscopeError as error:
        tell(str(error))
        return BAD_INPUT
    except OSError as error:
        # Python flushes once more on its way out, and would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        tell(str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        if options.command == "record":
            raise
        return INTERRUPTED
    return status
