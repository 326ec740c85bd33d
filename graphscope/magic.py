"""The `%%graphscope` cell magic: records a cell and shows the explorer."""

import argparse
import ast
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from graphscope.api.recording import record

_USAGE = "%%graphscope [--verify] [--profile] [NAME]"


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("--verify", action="store_true")
        self.add_argument("--profile", action="store_true")
        self.add_argument("name", nargs="?")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; write {_USAGE}")


def load_ipython_extension(ipython: Any) -> None:
    def graphscope(line: str, cell: str) -> object:
        """Records the cell and shows the explorer, also when the cell raises.

        `%%graphscope NAME` keeps the trace in the variable NAME. `--verify` also checks values,
        and `--profile` times the final program.
        """
        __tracebackhide__ = True
        parser = _Options()
        options = parser.parse_args(line.partition("#")[0].split())
        if options.name and not options.name.isidentifier():
            parser.error(f"{options.name!r} cannot be the name of a variable")
        # Compiled as IPython would, so that tracebacks and the nodes' source lines show the cell.
        source = ipython.transform_cell(cell)
        file = ipython.compile.cache(source, ipython.displayhook.prompt_count, raw_code=cell)
        body = ipython.compile.ast_parse(source, file)
        last = body.body.pop() if body.body and isinstance(body.body[-1], ast.Expr) else None
        statements = ipython.compile(body, file, "exec")
        value = last and ipython.compile(ast.Expression(last.value), file, "eval")
        names = ipython.user_global_ns, ipython.user_ns
        trace = None
        try:
            with record(options.verify, options.profile) as trace:
                exec(statements, *names)
                result = value and eval(value, *names)
        finally:
            if trace is not None:
                if options.name:
                    ipython.user_ns[options.name] = trace
                display(trace)  # type: ignore[no-untyped-call]
        return None if source.rstrip().endswith(";") else result

    ipython.register_magic_function(graphscope, "cell")
