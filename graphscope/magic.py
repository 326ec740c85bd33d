"""The `%%graphscope` cell magic: records a cell and shows the explorer."""

import argparse
import ast
from dataclasses import dataclass
from types import CodeType
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from graphscope.api.recording import record

_USAGE = "%%graphscope [--verify] [--profile] [--keep PASS] [NAME]"


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("--verify", action="store_true")
        self.add_argument("--profile", action="store_true")
        self.add_argument("--keep", action="append", default=[])
        self.add_argument("name", nargs="?")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; write {_USAGE}")


@dataclass(frozen=True, slots=True)
class _CompiledCell:
    statements: CodeType
    last_expression: CodeType | None
    """Its value is the cell's."""
    shows_value: bool


def _options(line: str) -> argparse.Namespace:
    parser = _Options()
    words, _, _comment = line.partition("#")
    options = parser.parse_args(words.split())
    if options.name and not options.name.isidentifier():
        parser.error(f"{options.name!r} cannot be the name of a variable")
    return options


def _compile(ipython: Any, cell: str) -> _CompiledCell:
    """Compiles as IPython would, so that tracebacks and the nodes' source lines show the cell."""
    __tracebackhide__ = True
    source = ipython.transform_cell(cell)
    file = ipython.compile.cache(source, ipython.displayhook.prompt_count, raw_code=cell)
    module = ipython.compile.ast_parse(source, file)
    last_expression = None
    if module.body and isinstance(module.body[-1], ast.Expr):
        last_expression = ipython.compile(ast.Expression(module.body.pop().value), file, "eval")
    statements = ipython.compile(module, file, "exec")
    return _CompiledCell(statements, last_expression, not source.rstrip().endswith(";"))


def load_ipython_extension(ipython: Any) -> None:
    def graphscope(line: str, cell: str) -> object:
        """Records the cell and shows the explorer, also when the cell raises.

        `%%graphscope NAME` keeps the trace in the variable NAME. `--verify` also checks values,
        `--profile` times the final program, and `--keep PASS` keeps what that pass is given.
        """
        __tracebackhide__ = True
        options = _options(line)
        compiled = _compile(ipython, cell)
        namespaces = (ipython.user_global_ns, ipython.user_ns)
        trace = None
        value = None
        try:
            with record(options.verify, options.profile, keep=options.keep) as trace:
                exec(compiled.statements, *namespaces)
                if compiled.last_expression:
                    value = eval(compiled.last_expression, *namespaces)
        finally:
            if trace is not None:
                if options.name:
                    ipython.user_ns[options.name] = trace
                display(trace)  # type: ignore[no-untyped-call]
        return value if compiled.shows_value else None

    ipython.register_magic_function(graphscope, "cell")
