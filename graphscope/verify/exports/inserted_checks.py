"""Puts a `torch._check` into the model's running code, as the user would put it into their file."""

import ast
import gc
import linecache
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import TypeGuard
from unittest.mock import patch

import torch

from graphscope.capture.frontends.failed_export.stacks import call_in
from graphscope.capture.frontends.failed_export.watch import Moment

_BRANCHES = (ast.If, ast.IfExp, ast.While, ast.BoolOp, ast.comprehension)


@dataclass(frozen=True)
class InsertedCheck:
    file: str
    """As Python knows it, which for a cell is not as the notebook shows it."""
    line: int
    """The first of the statement that it goes before."""
    code: str
    condition: str
    ground: str = ""


def check_before(file: str, line: int, condition: str) -> InsertedCheck | None:
    """For the statement that holds that line. None if the file's text is not to be had."""
    starts = [
        statement.lineno
        for block in _blocks(_parsed(file))
        for statement in block
        if holds_line(statement, line)
    ]
    if not starts:
        return None
    return InsertedCheck(file, max(starts), f"torch._check({condition})", condition)


def statements_at(file: str, line: int) -> list[ast.stmt]:
    """Those that hold that line, outer ones first."""
    return [node for node in ast.walk(_parsed(file)) if holds_line(node, line)]


def holds_line(node: ast.AST, line: int) -> TypeGuard[ast.stmt]:
    return isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)


def may_be_branch(moment: Moment) -> bool:
    """Whether the model asked in order to pick what to run. Otherwise an op asked."""
    place = call_in(moment.stack)
    if place is None or moment.is_in_op:
        return False
    innermost = statements_at(place.file, place.line)[-1:]
    return any(isinstance(part, _BRANCHES) for one in innermost for part in ast.walk(one))


@contextmanager
def inserted(checks: Sequence[InsertedCheck]) -> Iterator[None]:
    """Every line keeps its number."""
    with ExitStack() as undo:
        for file in {check.file for check in checks}:
            own_checks = [check for check in checks if check.file == file]
            for function, code in _new_code(file, own_checks):
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = code
                if "torch" not in function.__globals__:
                    undo.enter_context(patch.dict(function.__globals__, torch=torch))
        yield


def _parsed(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    """The runs of statements, outer ones first. Nothing can go right before an `elif`."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if not isinstance(block, list) or not block:
                continue
            if not (isinstance(node, ast.If) and block[0].col_offset == node.col_offset):
                yield block


def _new_code(file: str, checks: list[InsertedCheck]) -> Iterator[tuple[FunctionType, CodeType]]:
    """The live functions that hold one of the checks, each with its code as it then is."""
    tree = _parsed(file)
    unchanged = set(_codes(compile(tree, file, "exec", dont_inherit=True)))
    for check in checks:
        _insert(check, tree)
    changed = {
        (code.co_name, code.co_firstlineno): code
        for code in _codes(compile(tree, file, "exec", dont_inherit=True))
        if code not in unchanged
    }
    for function in _live_functions(file):
        old = function.__code__
        new = changed.get((old.co_name, old.co_firstlineno))
        if new is not None and new.co_freevars == old.co_freevars:
            yield function, new


def _insert(check: InsertedCheck, tree: ast.Module) -> None:
    (statement,) = ast.parse(check.code).body
    ast.increment_lineno(statement, check.line - 1)
    for block in _blocks(tree):
        lines = [other.lineno for other in block]
        if check.line in lines:
            block.insert(lines.index(check.line), statement)
            return


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _live_functions(file: str) -> list[FunctionType]:
    """A child hides its parent's objects from the collector, which must not run while they show."""
    gc.disable()
    gc.unfreeze()
    try:
        functions = [value for value in gc.get_objects() if type(value) is FunctionType]
    finally:
        gc.freeze()
        gc.enable()
    return [function for function in functions if function.__code__.co_filename == file]
