"""Rewrites a function or a class so that it can stand at the top of another file.

Defaults, decorators, bases and annotations were evaluated when the definition ran, from variables
that may have changed or gone since. So the values that the object itself kept take their place.
"""

import ast
import builtins
import dis
import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from graphscope.experiments.script.syntax import Syntax, Tree, first_line, local_names, name_of
from graphscope.model import GraphscopeError

_OFTEN_ASSIGNED_AGAIN = (str, int, float, tuple, list, dict, set, type(None))


@dataclass(frozen=True, slots=True)
class Standalone:
    tree: Tree
    needed_first: dict[str, Any]
    """The variables that are read as the definition runs."""
    needed_later: dict[str, Any]
    """Those that are read only when one of its functions is called."""


def standalone(syntax: Syntax, value: object) -> Standalone:
    """`value` is what the definition made."""
    tree = syntax.tree
    variables = _OuterVariables(syntax)
    _quote_unknown_annotations(syntax)
    _GlobalsForNonlocals().visit(tree)
    if isinstance(tree, ast.ClassDef):
        assert isinstance(value, type)
        _pin_class(tree, value, syntax, variables)
    else:
        _pin_defaults(tree, syntax.functions[0], variables)

    read_at_once = {part.id for part in _run_at_once(tree) if isinstance(part, ast.Name)}
    needed_first, needed_later = {}, {}
    for name in _global_names(compile(ast.unparse(tree), "<definition>", "exec")):
        if name not in variables.values:
            if name in read_at_once and name in syntax.outer_locals:
                raise GraphscopeError(
                    f"{name_of(tree)}, which the lowering uses, was defined with the local "
                    f"variable {name}, which is gone; define it at the top of a module or a cell"
                )
        elif name in read_at_once:
            needed_first[name] = variables.values[name]
        else:
            needed_later[name] = variables.values[name]
    return Standalone(tree, needed_first, needed_later)


def rename(tree: Tree, new_names: Mapping[str, str]) -> None:
    """Renames variables in every scope alike, which keeps what each use refers to."""
    for part in ast.walk(tree):
        if isinstance(part, ast.Name):
            part.id = new_names.get(part.id, part.id)
        elif isinstance(part, ast.arg):
            part.arg = new_names.get(part.arg, part.arg)
        elif isinstance(part, ast.Global | ast.Nonlocal):
            part.names = [new_names.get(name, name) for name in part.names]


class _OuterVariables:
    """The outer variables of a definition, and new ones for the values that it kept."""

    def __init__(self, syntax: Syntax) -> None:
        self.values = dict(syntax.variables)
        self.values.pop("__name__", None)  # Every class body reads it, and a script has its own.
        self._used = set(_names_in(syntax.tree))

    def pinned(self, expression: ast.expr, value: object, label: str) -> ast.expr:
        """An expression that gives `value`: the old one if that is certain, else a new variable."""
        if isinstance(expression, ast.Constant):
            return expression
        while label in self._used:
            label += "_"
        self._used.add(label)
        self.values[label] = value
        return ast.Name(label, ast.Load())


def _pin_defaults(
    tree: ast.FunctionDef | ast.Lambda, function: FunctionType, variables: _OuterVariables
) -> None:
    arguments = tree.args
    positional = [*arguments.posonlyargs, *arguments.args]
    with_default = positional[len(positional) - len(arguments.defaults) :]
    for index, value in enumerate((function.__defaults__ or ())[: len(with_default)]):
        label = f"default_{with_default[index].arg}"
        arguments.defaults[index] = variables.pinned(arguments.defaults[index], value, label)
    keyword_defaults = function.__kwdefaults__ or {}
    for index, argument in enumerate(arguments.kwonlyargs):
        written = arguments.kw_defaults[index]
        if written is not None:
            value = keyword_defaults[argument.arg]
            arguments.kw_defaults[index] = variables.pinned(
                written, value, f"default_{argument.arg}"
            )


def _pin_class(tree: ast.ClassDef, cls: type, syntax: Syntax, variables: _OuterVariables) -> None:
    known = {*vars(builtins), *vars(cls)}

    def is_unsure(name: str) -> bool:
        if name in syntax.outer_locals:
            return True
        if name in syntax.variables:
            return isinstance(syntax.variables[name], _OFTEN_ASSIGNED_AGAIN)
        return name not in known

    def may_have_changed(expression: ast.expr) -> bool:
        return any(is_unsure(name) for name in _names_in(expression))

    bases = vars(cls).get("__orig_bases__", cls.__bases__)
    if len(bases) == len(tree.bases):
        for index, base in enumerate(bases):
            if may_have_changed(tree.bases[index]):
                tree.bases[index] = variables.pinned(tree.bases[index], base, f"{tree.name}_base")

    methods = {function.__code__.co_firstlineno: function for function in syntax.functions}
    # The attributes of these are not the values that the body gave them.
    replaces_attributes = issubclass(cls, enum.Enum | tuple) or "__slots__" in vars(cls)
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and first_line(statement) in methods:
            _pin_defaults(statement, methods[first_line(statement)], variables)
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and not replaces_attributes:
            name = _assigned_name(statement)
            if name in vars(cls) and statement.value and may_have_changed(statement.value):
                label = f"{tree.name}_{name}"
                statement.value = variables.pinned(statement.value, vars(cls)[name], label)


def _assigned_name(statement: ast.Assign | ast.AnnAssign) -> str:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    return ast.unparse(target)


def _quote_unknown_annotations(syntax: Syntax) -> None:
    known = {*syntax.variables, *vars(builtins)}
    for part in ast.walk(syntax.tree):
        field = "returns" if isinstance(part, ast.FunctionDef) else "annotation"
        annotation = getattr(part, field, None)
        if annotation is None or isinstance(annotation, ast.Constant):
            continue
        if syntax.postpones_annotations or not known.issuperset(_names_in(annotation)):
            setattr(part, field, ast.Constant(ast.unparse(annotation)))


class _GlobalsForNonlocals(ast.NodeTransformer):
    """The variables of the functions around a definition become globals of the script."""

    def __init__(self) -> None:
        self._scopes: list[set[str]] = []

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._scopes.append(local_names(node))
        self.generic_visit(node)
        self._scopes.pop()
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        own = set().union(*self._scopes)
        return [ast.Nonlocal([name]) if name in own else ast.Global([name]) for name in node.names]


def _names_in(tree: ast.AST) -> Iterator[str]:
    for part in ast.walk(tree):
        if isinstance(part, ast.Name):
            yield part.id
        elif isinstance(part, ast.arg):
            yield part.arg


def _run_at_once(tree: ast.AST) -> Iterator[ast.AST]:
    """Every part of a definition but the bodies of its functions."""
    yield tree
    for child in ast.iter_child_nodes(tree):
        in_function = isinstance(tree, ast.FunctionDef) and child in tree.body
        in_lambda = isinstance(tree, ast.Lambda) and child is tree.body
        if not (in_function or in_lambda):
            yield from _run_at_once(child)


def _global_names(code: CodeType) -> list[str]:
    """The names that this code, or any inside it, looks up in its module. The compiler knows."""
    names = []
    class_attributes = set()
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname == "STORE_NAME":
            class_attributes.add(name)
        is_outer = instruction.opname == "LOAD_NAME" and name not in class_attributes
        if is_outer or instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            names.append(name)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _global_names(constant)
    return list(dict.fromkeys(names))
