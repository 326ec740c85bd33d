"""Finds the `def`, `lambda` or `class` that made an object, and the variables that it could see."""

import __future__

import ast
import functools
import inspect
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, TypeAlias

Tree: TypeAlias = ast.FunctionDef | ast.Lambda | ast.ClassDef


@dataclass(frozen=True, slots=True)
class Syntax:
    tree: Tree
    """It is parsed anew for each Syntax, so it may be edited."""
    functions: tuple[FunctionType, ...]
    """The function itself, or the methods that are written in the class."""
    variables: dict[str, Any]
    """The value of each outer name that is still known."""
    outer_locals: frozenset[str]
    """The local names of the functions around it. Those of a call that has returned are gone."""

    @property
    def postpones_annotations(self) -> bool:
        flag = __future__.annotations.compiler_flag
        return any(function.__code__.co_flags & flag for function in self.functions)


@dataclass(frozen=True, slots=True)
class _Written:
    """A definition in a file."""

    tree: Tree
    around: tuple[Tree, ...]
    """The definitions that it is inside, outermost first."""

    @property
    def qualified_name(self) -> str:
        parts = []
        for outer in self.around:
            parts.append(name_of(outer))
            if not isinstance(outer, ast.ClassDef):
                parts.append("<locals>")
        return ".".join([*parts, name_of(self.tree)])


def name_of(tree: Tree) -> str:
    return "<lambda>" if isinstance(tree, ast.Lambda) else tree.name


def first_line(tree: Tree) -> int:
    """As a code object counts it: that of the first decorator."""
    if isinstance(tree, ast.Lambda) or not tree.decorator_list:
        return tree.lineno
    return tree.decorator_list[0].lineno


def syntax_of_function(function: FunctionType) -> Syntax | None:
    written = _find_code(function)
    if written is None:
        return None
    return _syntax(written, function.__code__.co_filename, function.__globals__, [function])


def syntax_of_class(cls: type, user: FunctionType | None) -> Syntax | None:
    """`user` is a function that refers to the class, and so may be in the same file."""
    methods = _methods(cls)
    # A class knows no file, and a notebook's has none. Its methods know theirs.
    for method in methods:
        written = _find_code(method)
        if written is not None and written.around:
            owner = _Written(written.around[-1], written.around[:-1])
            if isinstance(owner.tree, ast.ClassDef) and owner.tree.name == cls.__name__:
                file = method.__code__.co_filename
                own = [other for other in methods if _is_inside(other, owner.tree, file)]
                return _syntax(owner, file, method.__globals__, own)
    if user is not None and user.__module__ == cls.__module__:
        files = [user.__code__.co_filename]
        module_variables = user.__globals__
    else:
        module_variables = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        files = [module_variables["__file__"]] if "__file__" in module_variables else []
    for file in [*files, *_notebook_cells()]:
        for written in reversed(_definitions(file, module_variables)):
            is_class = isinstance(written.tree, ast.ClassDef)
            if is_class and written.qualified_name == cls.__qualname__:
                return _syntax(written, file, module_variables, [])
    return None


def _notebook_cells() -> list[str]:
    """The names under which IPython keeps its cells, the latest first. They have no file's time."""
    entries = reversed(list(linecache.cache.items()))
    return [name for name, entry in entries if len(entry) > 1 and entry[1] is None]


def _methods(cls: type) -> list[FunctionType]:
    members: list[Any] = []
    for member in vars(cls).values():
        if isinstance(member, property):
            members += [member.fget, member.fset]
        elif isinstance(member, functools.cached_property):
            members.append(member.func)
        elif isinstance(member, staticmethod | classmethod):
            members.append(member.__func__)
        else:
            members.append(member)
    unwrapped = [inspect.unwrap(member) for member in members if callable(member)]
    return [member for member in unwrapped if isinstance(member, FunctionType)]


def _is_inside(function: FunctionType, tree: Tree, file: str) -> bool:
    code = function.__code__
    last_line = tree.end_lineno or tree.lineno
    return code.co_filename == file and tree.lineno <= code.co_firstlineno <= last_line


def _find_code(function: FunctionType) -> _Written | None:
    code = function.__code__
    matches = [
        written
        for written in _definitions(code.co_filename, function.__globals__)
        if first_line(written.tree) == code.co_firstlineno
        and _may_have_made(written.tree, function)
    ]
    if len(matches) == 1:
        return matches[0]
    # One line has several lambdas. An inner one comes after the one around it.
    for written in reversed(matches):
        if isinstance(written.tree, ast.Lambda) and _spans(written.tree.body, code):
            return written
    return None


def _may_have_made(tree: Tree, function: FunctionType) -> bool:
    """A decorator may rename the code of its wrapper, as `torch.no_grad` does."""
    if name_of(tree) == function.__code__.co_name:
        return True
    return isinstance(tree, ast.FunctionDef) and hasattr(function, "__wrapped__")


def _spans(body: ast.expr, code: CodeType) -> bool:
    """Whether each instruction of the code comes from this expression."""
    if sys.version_info < (3, 11):
        return False  # Instructions have no columns.
    for line, _, column, end_column in code.co_positions():
        if line is None or column is None or not end_column:
            continue
        if not (body.lineno, body.col_offset) <= (line, column) <= _end_of(body):
            return False
    return True


def _end_of(body: ast.expr) -> tuple[int, int]:
    return body.end_lineno or 0, body.end_col_offset or 0


def _definitions(file: str, module_variables: dict[str, Any]) -> list[_Written]:
    try:
        module = ast.parse("".join(linecache.getlines(file, module_variables)))
    except SyntaxError:
        return []
    return list(_definitions_in(module, ()))


def _definitions_in(parent: ast.AST, around: tuple[Tree, ...]) -> Iterator[_Written]:
    for child in ast.iter_child_nodes(parent):
        if isinstance(child, Tree):
            yield _Written(child, around)
            yield from _definitions_in(child, (*around, child))
        else:
            yield from _definitions_in(child, around)


def _syntax(
    written: _Written, file: str, module_variables: dict[str, Any], functions: list[FunctionType]
) -> Syntax:
    variables = dict(module_variables)
    outer_locals: set[str] = set()
    for outer in written.around:
        if not isinstance(outer, ast.ClassDef):
            names = local_names(outer)
            outer_locals |= names
            for name in names:
                variables.pop(name, None)
            variables |= _running_locals(outer, file)
    for function in functions:
        variables |= _closure(function)
    return Syntax(written.tree, tuple(functions), variables, frozenset(outer_locals))


def local_names(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    """The names that a function binds, not counting those of the scopes inside it."""
    names: set[str] = set()
    declared_outer: set[str] = set()
    waiting: list[ast.AST] = list(ast.iter_child_nodes(function))
    while waiting:
        part = waiting.pop()
        if isinstance(part, ast.arg):
            names.add(part.arg)
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.alias):
            names.add(part.asname or part.name.partition(".")[0])
        elif isinstance(part, ast.Global | ast.Nonlocal):
            declared_outer.update(part.names)
        elif isinstance(part, ast.FunctionDef | ast.ClassDef):
            names.add(part.name)
        if not isinstance(part, Tree | ast.comprehension):
            waiting.extend(ast.iter_child_nodes(part))
    return names - declared_outer


def _running_locals(function: Tree, file: str) -> dict[str, Any]:
    """The variables of the innermost call of this function, if one is under way."""
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if (code.co_filename, code.co_firstlineno) == (file, first_line(function)):
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


def _closure(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            variables[name] = cell.cell_contents
    return variables
