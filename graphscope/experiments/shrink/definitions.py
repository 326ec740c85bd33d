"""Writes the source that makes a user's function known in a fresh process."""

import ast
import base64
import builtins
import functools
import inspect
import linecache
import pickle
import site
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from graphscope.experiments.shrink.source import literal
from graphscope.model import GraphscopeError

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class Definitions:
    """What a module has is imported. What a notebook, a script or a function defined is copied."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.has_tensors = False
        self._known: dict[str, object] = {}

    def define(self, name: str, value: Any) -> None:
        if name in self._known:
            if self._known[name] is not value:
                raise GraphscopeError(f"the lowering uses two different things named {name}")
            return
        self._known[name] = value
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            self._import(value.__name__)
            self.lines.append(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif text := _as_literal(value):
            self.lines.append(f"{name} = {text}")
        elif home := _home(value):
            self._import(home[0])
            self.lines.append(
                f"from {home[0]} import {home[1]}" + f" as {name}" * (name != home[1])
            )
        elif isinstance(value, FunctionType | type):
            self._copy(name, value)
        elif isinstance(value, functools.partial):
            parts = {"function": value.func, "args": value.args, "keywords": value.keywords}
            for part, each in parts.items():
                self.define(f"{name}_{part}", each)
            self.define("functools", functools)
            self.lines.append(
                f"{name} = functools.partial({name}_function, *{name}_args, **{name}_keywords)"
            )
        else:
            self.lines.append(f"{name} = {self._pickled(name, value)}")

    def _import(self, module: str) -> None:
        """The user's own modules are found where they are now."""
        top = sys.modules[module.partition(".")[0]]
        file = getattr(top, "__file__", None)
        if file and not file.startswith(_INSTALLED):
            folder = str(Path(file).parents[1 if hasattr(top, "__path__") else 0])
            self.define("sys", sys)
            if (line := f"sys.path.insert(0, {folder!r})") not in self.lines:
                self.lines.append(line)

    def _copy(self, name: str, value: FunctionType | type) -> None:
        members = vars(value).values() if isinstance(value, type) else (value,)
        functions = [f for f in map(inspect.unwrap, members) if isinstance(f, FunctionType)]
        if not functions or (tree := _syntax(value, functions[0])) is None:
            raise GraphscopeError(f"the source of {name}, which the lowering uses, cannot be read")
        scope = dict(functions[0].__globals__)
        for function in functions:
            scope |= inspect.getclosurevars(function).nonlocals
        parts = list(ast.walk(tree))
        own = {part.arg for part in parts if isinstance(part, ast.arg)}
        own |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
        for used in dict.fromkeys(part.id for part in parts if isinstance(part, ast.Name)):
            if used in scope and used not in own and scope[used] is not vars(builtins).get(used):
                self.define(used, scope[used])
        # `import a.b` binds only `a`.
        dotted = (ast.unparse(part) for part in parts if isinstance(part, ast.Attribute))
        modules = (name for name in dict.fromkeys(dotted) if name in sys.modules)
        self.lines += [f"import {name}" for name in modules if name.split(".")[0] in self._known]
        if isinstance(tree, ast.Lambda):
            self.lines.append(f"{name} = {ast.unparse(tree)}")
        else:
            alias = [f"{name} = {value.__name__}"] * (name != value.__name__)
            self.lines += ["", ast.unparse(tree), "", *alias]

    def _pickled(self, name: str, value: Any) -> str:
        try:
            data = pickle.dumps(value)
        except Exception as error:  # noqa: BLE001 - any object may refuse in any way
            raise GraphscopeError(
                f"{name}, which the lowering uses, cannot be saved: {error}"
            ) from None
        if b"__main__" in data:
            raise GraphscopeError(f"{name} cannot be saved; make it inside the lowering function")
        self.has_tensors |= b"_rebuild_tensor" in data
        self._import(type(value).__module__)
        self.define("base64", base64)
        self.define("pickle", pickle)
        return f"pickle.loads(base64.b64decode({base64.b64encode(data).decode()!r}))"


def _as_literal(value: Any) -> str | None:
    with suppress(GraphscopeError):
        return literal(value)
    return None


def _home(value: Any) -> tuple[str, str] | None:
    """A module from which it can be imported, and its name there. Its own module comes first."""
    own = getattr(value, "__module__", None), getattr(type(value), "__module__", None)
    modules = sorted(sys.modules.copy().items(), key=lambda e: (e[0] not in own, len(e[0])))
    for name, module in modules:
        members = getattr(module, "__dict__", {})
        if name != "__main__" and members.get("__spec__") and name != "builtins":
            for key, member in list(members.items()):
                if member is value and key.isidentifier():
                    return name, key
    return None


def _syntax(value: FunctionType | type, function: FunctionType) -> ast.AST | None:
    """A class is found by one of its methods, since a notebook's has no file of its own."""
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except SyntaxError:
        return None
    for part in ast.walk(tree):
        if isinstance(part, ast.Lambda | ast.FunctionDef | ast.ClassDef):
            start = min(each.lineno for each in (part, *getattr(part, "decorator_list", ())))
            last = part.end_lineno if isinstance(value, type) else start
            named = getattr(part, "name", "<lambda>") == value.__name__
            if named and start <= code.co_firstlineno <= (last or start):
                return part
    return None
