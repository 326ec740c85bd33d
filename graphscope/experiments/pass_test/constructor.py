"""Works out, from an object's attributes, the arguments that its class was called with."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from types import FunctionType
from typing import Any

import torch

from graphscope.experiments.pass_test.header import UnwritableError
from graphscope.experiments.pass_test.inverse import argument_for
from graphscope.experiments.script.syntax import syntax_of_function

_KEEP_THE_VALUE = ("dict", "float", "frozenset", "int", "list", "set", "tuple", "bool", "str")
_SCALARS = (bool, int, float, str, tuple, list, set, frozenset, dict, type(None), torch.dtype)


@dataclass(slots=True)
class Arguments:
    positional: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)
    """Only those that differ from their defaults."""
    attributes: set[str] = field(default_factory=set)
    """Those that the constructor sets from an argument."""
    afterwards: set[str] = field(default_factory=set)
    """Those that it works out from an argument that is not known. They have to be set again."""


@dataclass(frozen=True, slots=True)
class _Kept:
    argument: Any
    attribute: str | None
    is_exact: bool = True


def arguments_of(value: Any, by_annotation: dict[str, Any]) -> Arguments:
    """`by_annotation` has, by a class's name, the value for a parameter that no attribute keeps."""
    cls = type(value)
    constructors = list(_constructors(cls))
    arguments = Arguments()
    for parameter, is_own in _parameters(cls, constructors):
        is_required = is_own and parameter.default is parameter.empty
        kept = _kept(parameter, value, constructors)
        if kept is None and is_required:
            kept = _stand_in(parameter, value, constructors, by_annotation)
        if kept is None:
            continue
        given = kept.argument
        if kept.attribute is not None:
            (arguments.attributes if kept.is_exact else arguments.afterwards).add(kept.attribute)
        if is_required and parameter.kind is not parameter.KEYWORD_ONLY:
            arguments.positional.append(given)
        elif is_required or not _is_default(given, parameter):
            arguments.keywords[parameter.name] = given
    return arguments


def _constructors(cls: type) -> Iterator[FunctionType]:
    for base in cls.__mro__:
        constructor = inspect.unwrap(vars(base).get("__init__", len))
        if isinstance(constructor, FunctionType):
            yield constructor


def _parameters(
    cls: type, constructors: list[FunctionType]
) -> Iterator[tuple[inspect.Parameter, bool]]:
    """Each with whether the caller has to give it. `**kwargs` lead on to those of a base."""
    if issubclass(cls, tuple) or is_dataclass(cls):
        yield from ((parameter, True) for parameter in inspect.signature(cls).parameters.values())
        return
    seen: set[str] = set()
    for constructor in constructors:
        is_first = not seen
        _self, *parameters = inspect.signature(constructor).parameters.values()
        variadic = [one for one in parameters if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        for parameter in parameters:
            is_open = is_first or parameter.default is not parameter.empty
            if parameter not in variadic and parameter.name not in seen:
                seen.add(parameter.name)
                if is_open or any(one.kind is one.VAR_POSITIONAL for one in variadic):
                    yield parameter, is_first
        if not variadic:
            return


def _kept(
    parameter: inspect.Parameter, value: Any, constructors: list[FunctionType]
) -> _Kept | None:
    name, assignments = parameter.name, list(_assignments(value, constructors))
    as_it_is = [attribute for attribute, expression in assignments if _is(expression, name)]
    for attribute, expression in assignments:
        solved = argument_for(getattr(value, attribute), expression, name)
        if solved is not None and not as_it_is:
            return _Kept(solved, attribute)
    for attribute in (*as_it_is, name, f"_{name}"):
        if hasattr(value, attribute) and not _is_own_method(getattr(value, attribute), value):
            return _Kept(_as_given(getattr(value, attribute), parameter), attribute)
    return None


def _stand_in(
    parameter: inspect.Parameter,
    value: Any,
    constructors: list[FunctionType],
    by_annotation: dict[str, Any],
) -> _Kept:
    """For an argument that must be given, and that no attribute gives back."""
    name = parameter.name
    annotation = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    if annotation.rpartition(".")[2] in by_annotation:
        return _Kept(by_annotation[annotation.rpartition(".")[2]], None)
    for alternative in reversed(name.split("_or_")):  # As in `compile_spec_or_tosa_spec`.
        if getattr(value, alternative, None) is not None:
            return _Kept(getattr(value, alternative), alternative)
    for attribute, expression in _assignments(value, constructors):
        names = [part.id for part in ast.walk(expression) if isinstance(part, ast.Name)]
        if name in names and isinstance(getattr(value, attribute), _SCALARS):
            return _Kept(getattr(value, attribute), attribute, is_exact=False)
    raise UnwritableError(
        f"{type(value).__name__} takes the argument {name!r}, and none of its attributes "
        f"tells what that was; keep it as self.{name}"
    )


def _is_own_method(member: Any, owner: Any) -> bool:
    return inspect.ismethod(member) and member.__self__ is owner


def _assignments(value: Any, constructors: list[FunctionType]) -> Iterator[tuple[str, ast.expr]]:
    """Each attribute of `value` that a constructor sets, with what it sets it to."""
    syntaxes = [syntax for syntax in map(syntax_of_function, constructors) if syntax is not None]
    for statement in (part for syntax in syntaxes for part in ast.walk(syntax.tree)):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Attribute) and hasattr(value, target.attr):
                yield target.attr, statement.value


def _is(expression: ast.expr | None, parameter: str) -> bool:
    """Whether it gives the parameter, a copy of it, or a default in its place."""
    if isinstance(expression, ast.Call) and len(expression.args) == 1:
        is_copy = ast.unparse(expression.func) in _KEEP_THE_VALUE
        return is_copy and _is(expression.args[0], parameter)
    if isinstance(expression, ast.BoolOp):
        return _is(expression.values[0], parameter)
    if isinstance(expression, ast.IfExp):
        return _is(expression.body, parameter) or _is(expression.orelse, parameter)
    return isinstance(expression, ast.Name) and expression.id == parameter


def _as_given(kept: Any, parameter: inspect.Parameter) -> Any:
    """A layer's `bias=True` becomes a tensor of that name, and `bias=False` becomes None."""
    if isinstance(parameter.default, bool) and (kept is None or torch.is_tensor(kept)):
        return kept is not None
    return kept


def _is_default(given: Any, parameter: inspect.Parameter) -> bool:
    default = parameter.default
    if given is default:
        return True
    if default is None:
        return isinstance(given, list | set | dict) and not given
    if isinstance(given, tuple) and type(default) is int:
        return all(item == default for item in given)
    return isinstance(given, _SCALARS) and isinstance(default, _SCALARS) and given == default
