"""`graphscope record`: runs a script as `python` would, inside a recording."""

import builtins
import os
import runpy
import signal
import sys
import tempfile
import threading
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from graphscope.analysis.wording import NO_STEPS, counted
from graphscope.api import recording
from graphscope.api.trace import Trace
from graphscope.cli.outputs import output_path
from graphscope.cli.terminal import tell
from graphscope.formats.paths import expanded, for_rank
from graphscope.model import GraphscopeError

_OWN_FILES = (f"{Path(__file__).parents[1]}{os.sep}", "<frozen runpy>", runpy.__file__)


class _Terminated(BaseException):
    """SIGTERM, which is how a CI job's time limit arrives."""


def record(options: Namespace) -> int:
    argv = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not argv:
        raise GraphscopeError("record needs a script, or -m and a module, to run")
    name = argv[0] if options.module else os.path.expanduser(argv[0])
    if not options.module and not os.access(name, os.R_OK):
        cause = "permission denied" if os.path.exists(name) else "no such file"
        raise GraphscopeError(f"cannot run {name}: {cause}")
    output = output_path(os.fspath(for_rank(options.output)), name)
    process = os.getpid()
    trace, ending, file = None, None, expanded(output).absolute()
    earlier = file.read_bytes() if file.is_file() else None
    try:
        with (
            recording.Record(options.verify, options.profile, output, options.source) as trace,
            _termination_raises(),
        ):
            sys.argv = [name, *argv[1:]]
            (_run_module if options.module else _run_script)(name)
    except BaseException as error:
        if trace is None:
            raise
        ending = error
    if isinstance(ending, ImportError) and _users_frames(ending.__traceback__) is None:
        # Nothing ran, so the journal gives way to what was there.
        if earlier is not None:
            file.write_bytes(earlier)
        elif file.is_file():
            file.unlink()
        raise GraphscopeError(f"cannot run {name}: {ending}")
    status = _report(ending)
    # A child that the script forked ends here too, and must not replace its parent's trace.
    if os.getpid() == process and not _save(trace, output, options.source):
        status = status or 2
    if isinstance(ending, _Terminated):
        signal.raise_signal(signal.SIGTERM)
    if isinstance(ending, KeyboardInterrupt):
        # Python then ends by the signal, which tells a shell to stop too. It is printed already.
        sys.excepthook = lambda *_: None
        raise ending
    return status


def _run_module(name: str) -> None:
    _search_first(os.getcwd())
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(name: str) -> None:
    file = os.path.abspath(name)
    if os.path.isdir(file) or zipfile.is_zipfile(file):
        _search_first(file)
        runpy.run_path(name, run_name="__main__")
        return
    _search_first(os.path.dirname(os.path.realpath(file)))
    # runpy would leave `__file__` relative, and take `__main__` away before exit handlers run.
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", file)
    vars(main).update(__file__=file, __loader__=loader, __cached__=None, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(file), file), vars(main))


def _search_first(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder


@contextmanager
def _termination_raises() -> Iterator[None]:
    process = os.getpid()

    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != process:
            signal.raise_signal(signal.SIGTERM)
        raise _Terminated

    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _report(ending: BaseException | None) -> int:
    """Prints what Python would print, and gives the exit status that it would give."""
    if ending is None:
        return 0
    if isinstance(ending, SystemExit):
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
    elif not isinstance(ending, _Terminated):
        seen: set[int] = set()
        link: BaseException | None = ending
        while link is not None and id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = _users_frames(link.__traceback__)
            link = link.__cause__ or link.__context__
        sys.excepthook(type(ending), ending, ending.__traceback__)
    return 1


def _users_frames(chain: TracebackType | None) -> TracebackType | None:
    """The traceback without the frames of this command and of the recorder's hooks."""
    entries = []
    while chain is not None:
        entries.append(chain)
        chain = chain.tb_next
    for entry in reversed(entries):
        file = entry.tb_frame.f_code.co_filename
        if not file.startswith((*_OWN_FILES, "<frozen importlib", "<graphscope hook")):
            chain = TracebackType(chain, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return chain


def _save(trace: Trace, output: str, source: bool) -> bool:
    """The run may have been long: if its folder is gone or full, the trace is put elsewhere."""
    try:
        trace.save(output, source=source)
    except GraphscopeError as error:
        tell(str(error))
        try:
            spare = os.path.join(tempfile.mkdtemp(prefix="graphscope-"), os.path.basename(output))
            trace.save(spare, source=source)
        except (GraphscopeError, OSError):
            return False
        tell(f"saved the trace to {spare} instead")
        return False
    steps = len(trace.steps)
    tell(f"saved {counted(steps, 'step')} to {output}" if steps else f"{output} has {NO_STEPS}")
    return True
