"""Keeps a test from taking the place of a file that has anything else in it."""

import ast
from contextlib import suppress
from pathlib import Path

from graphscope.experiments.pass_test.assertions import CLAIMS
from graphscope.experiments.pass_test.draft import name_of_test
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.model import GraphscopeError


def check_replaceable(path: Path, kept: KeptStep) -> None:
    """A file may go if it is empty, or if its only test is one that was written for this pass."""
    if not path.is_file() or path.stat().st_size == 0:
        return
    passes = [step.call.name for step in (kept, kept.origin) if step is not None]
    own_names = {name_of_test(name, claim) for name in passes for claim in CLAIMS}
    with suppress(OSError, SyntaxError, ValueError):
        parts = ast.walk(ast.parse(path.read_bytes()))
        names = [part.name for part in parts if isinstance(part, ast.FunctionDef)]
        tests = [name for name in names if name.startswith("test")]
        if len(tests) == 1 and tests[0] in own_names:
            return
    raise GraphscopeError(
        f"{path} holds something other than one saved test of {kept.call.name}, and would be "
        "lost; give another path, or delete the file"
    )
