"""`graphscope record`: runs a script as `python` would, inside a recording."""

import builtins
import os
import runpy
import sys
import zipfile
from argparse import Namespace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from graphscope.analysis.wording import NO_STEPS, counted
from graphscope.api.recording import Record
from graphscope.cli.outputs import output_path
from graphscope.cli.terminal import BAD_INPUT, tell
from graphscope.cli.termination import Terminated, termination_raises
from graphscope.formats.paths import for_rank
from graphscope.model import GraphscopeError

_OWN_FRAMES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    runpy.__file__,
    "<frozen runpy>",
    "<frozen importlib",
    "<graphscope hook",
)
"""How the file's name begins in a frame of this command, or of one of the recorder's hooks."""


def record(options: Namespace) -> int:
    argv = _script_and_arguments(options)
    output = Path(output_path(os.fspath(for_rank(options.output)), argv[0]))
    recording = Record(options.verify, options.profile, output, options.source)
    had_file = output.exists()
    run = _run_module if options.module else _run_script
    trace = None
    ending = None
    with termination_raises():
        try:
            with recording as trace:
                sys.argv = argv
                run(argv[0])
        except BaseException as error:
            if trace is None:
                raise
            ending = error
        if isinstance(ending, ImportError) and _users_frames(ending.__traceback__) is None:
            if recording.saved.written and not had_file:
                output.unlink()
            raise GraphscopeError(f"cannot run {argv[0]}: {ending}")
        status = _print_ending(ending)
        _print_saving(recording, len(trace.steps), output)
    if isinstance(ending, KeyboardInterrupt):
        # Python then ends by the signal, which tells a shell to stop too. It is printed already.
        sys.excepthook = lambda *_: None
        raise ending
    return BAD_INPUT if status == 0 and recording.saved.failed else status


def _script_and_arguments(options: Namespace) -> list[str]:
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not words:
        raise GraphscopeError("record needs a script, or -m and a module, to run")
    if options.module:
        return list(words)
    script = os.path.expanduser(words[0])
    if not os.access(script, os.R_OK):
        cause = "permission denied" if os.path.exists(script) else "no such file"
        raise GraphscopeError(f"cannot run {script}: {cause}")
    return [script, *words[1:]]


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
    main = ModuleType("__main__")
    sys.modules["__main__"] = main
    loader = SourceFileLoader("__main__", file)
    vars(main).update(__file__=file, __loader__=loader, __cached__=None, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(file), file), vars(main))


def _search_first(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder


def _print_ending(ending: BaseException | None) -> int:
    """Prints what Python would print, and gives the exit status that it would give."""
    if ending is None:
        return 0
    if isinstance(ending, SystemExit):
        if ending.code is None:
            return 0
        if isinstance(ending.code, int):
            return ending.code
        print(ending.code, file=sys.stderr)
    elif not isinstance(ending, Terminated):
        _hide_own_frames(ending)
        sys.excepthook(type(ending), ending, ending.__traceback__)
    return 1


def _hide_own_frames(error: BaseException) -> None:
    """Takes them out of the tracebacks of an exception and of its causes."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__ = _users_frames(link.__traceback__)
        link = link.__cause__ or link.__context__


def _users_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(_OWN_FRAMES):
            entries.append(traceback)
        traceback = traceback.tb_next
    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept


def _print_saving(recording: Record, step_count: int, output: Path) -> None:
    if recording.saved.written and step_count:
        tell(f"saved {counted(step_count, 'step')} to {output}")
    elif recording.saved.written:
        tell(f"{output} has {NO_STEPS}")
    for message in (*recording.faults, *recording.saved.messages):
        tell(message)
