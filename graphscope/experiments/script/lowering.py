"""Writes the source that makes the user's lowering, and all that it refers to, in a fresh process.

A member of a module is imported. A definition from a notebook, the main script or a function is
copied as source. Data is set aside, since it may be weights. Any other object is pickled.
"""

import ast
import copy
import functools
import importlib
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket

from graphscope.experiments.script import user_data
from graphscope.experiments.script.imports import Import, Imports, has_importable_name
from graphscope.experiments.script.pickling import UNPICKLE, pickled
from graphscope.experiments.script.standalone import rename, standalone
from graphscope.experiments.script.syntax import Syntax, syntax_of_class, syntax_of_function
from graphscope.experiments.script.variables import Variables
from graphscope.experiments.shrink.source import decoding, literal, tuple_of
from graphscope.model import GraphscopeError

MODULES = ("base64", "io", "math", "operator", "pickle", "re", "sys", "torch", "traceback")
"""The script imports those of these that it uses, under their own names."""

_MOST_TYPED_FLOATS = 2
"""How many floats with many digits, such as an epsilon, one object may have as its settings."""

_DIALECTS = "executorch.exir.dialects._ops"
_CONTAINERS = (dict, list, tuple, set, frozenset)
_SCALARS = (str, bytes, int, float, complex, bool, type(None), type(...))
_TORCH_SCALARS = (torch.dtype, torch.layout, torch.memory_format, torch.device)
_ADDED_BY_TYPE = ("__dict__", "__weakref__", "__module__", "__doc__")
_CachedFunction = type(functools.cache(len))


@dataclass(frozen=True, slots=True, eq=False)
class Data:
    """A tensor or the like that the lowering refers to."""

    variable: str
    """`LoweringSource.lines` read it, and leave it to the script to assign."""
    value: Any
    owner: str
    """The user's variable through which the lowering reaches it."""


@dataclass(frozen=True, slots=True)
class LoweringSource:
    function: str
    """The variable to call."""
    folders: tuple[str, ...]
    """What `sys.path` needs before the imports."""
    imports: tuple[str, ...]
    lines: tuple[str, ...]
    data: tuple[Data, ...]
    owners_of_numbers: tuple[str, ...]
    """The user's variables that have computed floats outside any list. `lines` hold those."""
    has_pickles: bool
    variables: frozenset[str]
    """All that `imports` and `lines` define."""


def lowering_source(lower: Callable[..., object], reserved: Collection[str]) -> LoweringSource:
    """The lowering as it is now. None of its variables gets a name that is `reserved`."""
    writer = _Writer(reserved)
    function = writer.variable(_name_for(lower, "lowering"), lower)
    return writer.result(function)


class _Writer:
    def __init__(self, reserved: Collection[str]) -> None:
        self._variables = Variables([*reserved, "unpickle"])
        for module in MODULES:
            self._variables.add_as(module, module, importlib.import_module(module))
        self._unwritten: set[str] = set()
        """The variables that have a name, but whose line is still being worked out."""
        self._imports = Imports()
        self._lines: list[str] = []
        self._last_lines: list[str] = []
        self._unpickles = False
        self._data: list[Data] = []
        self._owner = ""
        """The user's variable that is being written."""
        self._computed_floats: dict[str, set[float]] = defaultdict(set)
        """Those that the lines hold, by their owner."""
        self._last_function: FunctionType | None = None
        """It refers to the class that is being copied, and so helps to find its source."""

    def result(self, function: str) -> LoweringSource:
        lines = (*self._lines, *self._last_lines)
        floats = self._computed_floats
        owners = [owner for owner in floats if len(floats[owner]) > _MOST_TYPED_FLOATS]
        return LoweringSource(
            function=function,
            folders=tuple(self._imports.folders),
            imports=tuple(self._imports.statements),
            lines=(*UNPICKLE, *lines) if self._unpickles else lines,
            data=tuple(self._data),
            owners_of_numbers=tuple(owners),
            has_pickles=self._unpickles,
            variables=self._variables.names,
        )

    def variable(self, name: str, value: object) -> str:
        """The script's variable for one of the user's. It is defined the first time."""
        known = self._variables.standing_for(name, value)
        if known is not None:
            return known
        first = self._variables.first_with(value)
        variable = self._variables.add(name, value)
        if _is_constant(value):
            self._lines.append(f"{variable} = {literal(value)}")
        elif first is not None:
            self._alias(variable, first)
        else:
            outer_owner = self._owner
            self._owner = name
            self._unwritten.add(variable)
            self._define(variable, value)
            self._unwritten.discard(variable)
            self._owner = outer_owner
        return variable

    def _exir_ops(self) -> str:
        ops = sys.modules[_DIALECTS].ops
        return self._variables.first_with(ops) or self.variable("exir_ops", ops)

    def _alias(self, variable: str, first: str) -> None:
        # An object may hold a function that refers back to it. Nothing calls that until the end.
        lines = self._last_lines if first in self._unwritten else self._lines
        lines.append(f"{variable} = {first}")

    def _define(self, variable: str, value: Any) -> None:
        module_name = value.__name__ if isinstance(value, ModuleType) else ""
        # Many modules have a namespace of operators as a variable, and it is at home in none.
        if module_name.startswith("torch.ops."):
            self._lines.append(f"{variable} = {module_name}")
        elif module_name == "exir.ops":
            self._imports.add(Import(_DIALECTS, "ops"), variable)
        elif module_name.startswith("exir.ops."):
            path = module_name.removeprefix("exir.ops.")
            self._lines.append(f"{variable} = {self._exir_ops()}.{path}")
        elif (source := self._imports.source_of(value)) is not None:
            self._imports.add(source, variable)
        elif isinstance(value, type):
            self._copy_class(variable, value)
        elif isinstance(value, FunctionType | _CachedFunction):
            self._copy_function(variable, value)
        else:
            expression = self._built(value)
            self._lines.append(f"{variable} = {expression}")

    # Functions and classes

    def _copy_function(self, variable: str, function: Any) -> None:
        inner = inspect.unwrap(function)
        syntax = syntax_of_function(inner) if isinstance(inner, FunctionType) else None
        if syntax is not None and _is_decorated_global(syntax, function):
            self._copy(variable, function, syntax)
        elif isinstance(function, _CachedFunction):
            cache = self.variable("lru_cache", functools.lru_cache)
            wrapped = self._expression(function.__wrapped__)
            self._lines.append(f"{variable} = {cache}(**{function.cache_parameters()})({wrapped})")
        else:
            self._copy_undecorated(variable, function)

    def _copy_undecorated(self, variable: str, function: FunctionType) -> None:
        """What a decorator made is a function of its own, with the inner one in its closure."""
        syntax = syntax_of_function(function)
        if syntax is None:
            raise _unreadable(function)
        if isinstance(syntax.tree, ast.FunctionDef):
            syntax.tree.decorator_list.clear()
        self._copy(variable, function, syntax)
        for name, value in vars(function).items():
            expression = self._expression(value)
            self._lines.append(f"{variable}.__dict__[{name!r}] = {expression}")

    def _copy_class(self, variable: str, cls: type) -> None:
        if "." in cls.__qualname__ and has_importable_name(cls):
            outer, _, path = cls.__qualname__.partition(".")
            outer_variable = self.variable(outer, getattr(sys.modules[cls.__module__], outer))
            self._lines.append(f"{variable} = {outer_variable}.{path}")
            return
        syntax = syntax_of_class(cls, self._last_function)
        if syntax is not None:
            self._copy(variable, cls, syntax)
            return
        # No `class` statement made it, but a call of `type`.
        members = {name: value for name, value in vars(cls).items() if name not in _ADDED_BY_TYPE}
        if type(cls) is not type or "__slots__" in members:
            raise _unreadable(cls)
        arguments = self._expression((cls.__name__, cls.__bases__, members))
        self._lines.append(f"{variable} = type{arguments}")

    def _copy(self, variable: str, value: Any, syntax: Syntax) -> None:
        definition = standalone(syntax, value)
        tree = definition.tree
        new_names = {}
        for name, needed in definition.needed_first.items():
            new_names[name] = self.variable(name, needed)

        # What it needs only when called may need it in turn, and so must come after it. Its own
        # lines are put in afterwards, since they use the names that those variables get.
        place = len(self._lines)
        self._unwritten.discard(variable)
        for name, needed in definition.needed_later.items():
            self._last_function = syntax.functions[0] if syntax.functions else None
            new_names[name] = self.variable(name, needed)
        self._import_modules_of(tree)
        rename(tree, new_names)
        if isinstance(tree, ast.Lambda):
            lines = [f"{variable} = {ast.unparse(tree)}"]
        else:
            tree.name = variable
            lines = ["", *ast.unparse(tree).split("\n"), ""]
            if variable != value.__name__:  # A step is named after its function or its class.
                lines.append(f"{variable}.__name__ = {value.__name__!r}")
        self._lines[place:place] = lines

    def _import_modules_of(self, tree: ast.AST) -> None:
        for part in ast.walk(tree):
            if isinstance(part, ast.Import):
                for alias in part.names:
                    self._imports.add_folders_of(alias.name)
            elif isinstance(part, ast.ImportFrom) and part.module is not None:
                self._imports.add_folders_of(part.module)
            elif isinstance(part, ast.Attribute):
                # The user wrote `import a.b` elsewhere, and the function reads only `a`.
                module = ast.unparse(part)
                package = module.partition(".")[0]
                variable = self._variables.standing_for(package, sys.modules.get(package))
                if variable == package and module in sys.modules:
                    self._imports.add(Import(module), module)

    # Other objects

    def _expression(self, value: Any) -> str:
        """An expression that gives the value. It may read variables, which it defines."""
        if _is_constant(value):
            self._note_number(value)
            return literal(value)
        first = self._variables.first_with(value)
        if first is not None and first not in self._unwritten:
            return first
        source = None if type(value) in _CONTAINERS else self._imports.source_of(value)
        if source is not None:
            return self.variable(source.name, value)
        if _is_code(value):
            return self.variable(_name_for(value, "function"), value)
        return self._built(value)

    def _built(self, value: Any) -> str:
        """An expression that makes the object anew."""
        if user_data.is_data(value):
            return self._set_aside(value)
        if type(value) is dict:
            keys = [self._expression(key) for key in value]
            items = [self._expression(item) for item in value.values()]
            entries = [f"{key}: {item}" for key, item in zip(keys, items, strict=True)]
            return "{" + ", ".join(entries) + "}"
        if type(value) is tuple:
            return tuple_of([self._expression(item) for item in value])
        if type(value) is list:
            return "[" + ", ".join(self._expression(item) for item in value) + "]"
        if type(value) in (set, frozenset):
            items = [self._expression(item) for item in value]
            return f"{type(value).__name__}([{', '.join(items)}])"
        if type(value) is functools.partial:
            partial = self.variable("partial", functools.partial)
            function = self._expression(value.func)
            arguments = self._expression(value.args)
            return f"{partial}({function}, *{arguments}, **{self._expression(value.keywords)})"
        if isinstance(value, MethodType):
            return f"getattr({self._expression(value.__self__)}, {value.__name__!r})"
        if _is_edge_operator(value):
            return f"{self._exir_ops()}.edge.{value.__name__}"
        return self._pickled(value)

    def _set_aside(self, value: Any) -> str:
        variable = self._variables.add(f"{self._owner}_data", value)
        kept = copy.copy(value) if isinstance(value, list | set | bytearray) else value
        self._data.append(Data(variable, kept, self._owner))
        return variable

    def _note_number(self, value: Any) -> None:
        if user_data.is_computed(value):
            self._computed_floats[self._owner].add(float(value))

    def _pickled(self, value: object) -> str:
        try:
            result = pickled(value, self._is_left_out_of_pickle)
        except Exception as error:  # noqa: BLE001 - any object may refuse in any way
            raise cannot_be_saved(self._owner, error) from None
        self._unpickles = True
        parts = [self._expression(part) for part in result.parts]
        return f"unpickle({', '.join([decoding(result.data), *parts])})"

    def _is_left_out_of_pickle(self, part: object) -> bool:
        """Data is left out, and so is whatever pickle would not find again."""
        self._note_number(part)
        if isinstance(part, FunctionType | type) and has_importable_name(part):
            self._imports.add_folders_of(part.__module__)
            return False
        return _is_code(part) or _is_operator(part) or user_data.is_data(part)


def _is_constant(value: object) -> bool:
    """Whether one short literal gives it, and nothing can edit it."""
    if type(value) in (*_SCALARS, *_TORCH_SCALARS):
        return not user_data.is_data(value)
    return isinstance(value, OpOverload | OpOverloadPacket)


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | _CachedFunction | type | ModuleType)


def _is_edge_operator(value: object) -> bool:
    """ExecuTorch's edge operators do not pickle, and no module has them as members."""
    edge = sys.modules.get("executorch.exir.dialects.edge._ops")
    return edge is not None and isinstance(value, edge.EdgeOpOverload)


def _is_operator(value: object) -> bool:
    return isinstance(value, OpOverload | OpOverloadPacket) or _is_edge_operator(value)


def _is_decorated_global(syntax: Syntax, function: object) -> bool:
    """Whether `function` is what a decorated `def` at the top of its module gave."""
    tree = syntax.tree
    if not isinstance(tree, ast.FunctionDef) or not tree.decorator_list or syntax.outer_locals:
        return False
    return syntax.variables.get(tree.name) is function


def _name_for(value: object, otherwise: str) -> str:
    name = getattr(value, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else otherwise


def cannot_be_saved(name: str, error: Exception) -> GraphscopeError:
    return GraphscopeError(
        f"{name}, which the lowering uses, cannot be saved ({error}); "
        "make it inside the lowering function"
    )


def _unreadable(value: FunctionType | type) -> GraphscopeError:
    return GraphscopeError(
        f"the source of {value.__name__}, which the lowering uses, cannot be read"
    )
