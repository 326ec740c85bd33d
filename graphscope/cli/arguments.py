"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from graphscope.analysis.budgets.gates import BYTES, DELEGATES, RAM, SQNR, Gate
from graphscope.model import GraphscopeError
from graphscope.model.text import visible

_FILE = "a .gscope, .pte, .pt2 or ETRecord file"
_BUDGETS = (
    ("--max-bytes", BYTES, "SIZE", "for each program's .pte and .ptd files, such as 2MB"),
    ("--max-ram", RAM, "SIZE", "for each method's arenas and its delegates' scratch"),
    ("--max-delegates", DELEGATES, "N", "for each method"),
    ("--min-sqnr", SQNR, "DB", "for each method's output; it needs a trace with --verify"),
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script's own options must never be taken for abbreviations of these.
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {visible(message)}; see {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="graphscope",
        description="Records the lowering of a PyTorch program, and reports on the trace.",
        epilog="Exit status 2 means bad input: an option, a file or a step's name.",
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    _add_record(commands)
    _add_readers(commands)
    return top


def _add_command(commands: Any, name: str, summary: str, more: str = "") -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}. {more}"
    command: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description
    )
    return command


def _file_name(text: str) -> str:
    """A shell gives an empty one for a variable that is not set."""
    if not text:
        raise argparse.ArgumentTypeError("the name of the file is empty")
    return text


def _add_no_source(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--no-source",
        dest="source",
        action="store_false",
        help="leave out source lines, file paths, tracebacks and messages",
    )


def _add_record(commands: Any) -> None:
    record = _add_command(
        commands,
        "record",
        "run a script unchanged and save its trace",
        "The trace is saved even if the script raises or exits, and its exit status is kept.",
    )
    record.usage = (
        "%(prog)s [-o FILE] [--verify] [--profile] [--no-source] (SCRIPT | -m MODULE) [ARGS ...]"
    )
    record.add_argument(
        "-o", "--output", metavar="FILE", default="run.gscope", help="default: %(default)s"
    )
    record.add_argument("--verify", action="store_true", help="check values around each step")
    record.add_argument("--profile", action="store_true", help="time the final program's ops")
    _add_no_source(record)
    record.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m")
    record.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="a script or module, then its arguments",
    )


def _add_check(commands: Any) -> argparse.ArgumentParser:
    check = _add_command(
        commands,
        "check",
        "print the findings, or hold the file to budgets and to a baseline",
        "With a budget or a baseline it prints Markdown for a pull request. The exit status is 1 "
        "for an error, a broken budget, a figure that is worse than the baseline's, or a new "
        "warning. Failing those, it is 2 if something could not be checked.",
    )
    check.add_argument(
        "--baseline", type=_file_name, metavar="OLD", help="the file of an earlier run"
    )
    for option, gate, metavar, words in _BUDGETS:
        check.add_argument(option, dest=gate.key, type=_type_of(gate), metavar=metavar, help=words)
    check.add_argument(
        "--rule",
        dest="rules",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="apply a rule of your own too; may be given several times",
    )
    return check


def _type_of(gate: Gate) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            return gate.unit.parse(text)
        except GraphscopeError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def budgets_in(options: argparse.Namespace) -> dict[Gate, float]:
    given = {gate: getattr(options, gate.key) for _, gate, _, _ in _BUDGETS}
    return {gate: budget for gate, budget in given.items() if budget is not None}


def _add_readers(commands: Any) -> None:
    """The commands that read a file."""
    steps = _add_command(
        commands, "steps", "list the steps, with what each added, removed and changed"
    )
    steps.add_argument("--changed", action="store_true", help="only steps that changed or raised")

    diff = _add_command(commands, "diff", "print one step's diff, or draw it as SVG")
    diff.add_argument("--step", metavar="NAME", required=True, help="a step's name or index")
    diff.add_argument("-o", "--output", metavar="SVG", help="write the picture to this file")
    diff.add_argument(
        "--expand", choices=("auto", "all"), default="auto", help="'all' folds nothing"
    )

    html = _add_command(commands, "html", "write the explorer as one page that works offline")
    html.add_argument("-o", "--output", metavar="HTML", help="default: FILE, ending in .html")

    compare = _add_command(
        commands,
        "compare",
        "find the first step at which two lowerings differ",
        "For several models or methods it prints Markdown for a review.",
    )
    compare.add_argument("a", metavar="A", help=f"the old run: {_FILE}, or a folder of traces")
    compare.add_argument("b", metavar="B", help="the new run")
    compare.add_argument("--markdown", action="store_true", help="print Markdown for one model too")

    check = _add_check(commands)

    report = _add_command(commands, "report", "print the overview as Markdown")
    report.add_argument(
        "--operators",
        action="store_true",
        help="print only the ops to link, as EXECUTORCH_SELECT_OPS_LIST takes them",
    )
    report.add_argument("--etdump", metavar="ETDUMP", help="a device's profile of the program")
    report.add_argument(
        "--clock-hz", type=float, metavar="HZ", help="the rate of the ETDump's ticks, as 400e6"
    )

    for reader in (steps, diff, html, check, report):
        reader.add_argument("file", type=_file_name, metavar="FILE", help=_FILE)
    for printer in (steps, diff, compare, check, report):
        printer.add_argument("--json", action="store_true", help="print JSON")
    _add_no_source(html)
