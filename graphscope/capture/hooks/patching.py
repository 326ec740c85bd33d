"""Redirects calls of other packages' functions, and undoes that.

A function is patched in place, by exchanging its code. Every name for it then leads to the hook,
whether imported before or after, bound or kept in a list, and no wrapper outlives the patch.
The few methods that run for every node are replaced in their class, which costs less per call.
"""

import importlib.abc
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple, TypeGuard, TypeVar

from graphscope.capture.steps.untraced import skip, untraced

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]
"""Given the original function, gives the one to call in its place."""

F = TypeVar("F", bound=Function)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MISSING = object()

# `warnings` and `logging` pass over a frame only if its file's name has these two words in it.
_HIDDEN = "<graphscope hook, passed over like importlib._bootstrap>"

# The code that a patched function gets. The two strings are then exchanged for functions.
_REDIRECT = """
def outer({free}):
    def redirect(*args, **kwargs):
        if False:
            [{free}]
        try:
            return "hook".__call__(*args, **kwargs)
        except BaseException as error:
            "trim".__call__(error)
            raise
    return redirect
"""


@cache
def _redirect_code(cells: int) -> types.CodeType:
    """New code must have as many free variables as the function has cells."""
    scope: dict[str, Any] = {}
    source = _REDIRECT.format(free=", ".join(f"cell{n}" for n in range(cells)))
    exec(compile(source, _HIDDEN, "exec"), scope)
    code: types.CodeType = scope["outer"](*range(cells)).__code__
    return code


def hidden(function: F) -> F:
    """Makes a hook's frames count for nothing in a warning's `stacklevel`, or to Dynamo."""
    function.__code__ = function.__code__.replace(co_filename=_HIDDEN)
    skip(function.__code__, callees=False)
    return function


@untraced
def trim(error: BaseException) -> None:
    """Cuts the hooks' frames from a traceback, which then reads as it does without recording."""
    entry = error.__traceback__
    while entry and entry.tb_next and entry.tb_frame.f_code.co_filename == _HIDDEN:
        entry = entry.tb_next
    error.with_traceback(entry)


class _Constant(partial[Any]):
    """A hook among a function's constants. Pickled with that code, it leaves graphscope behind."""

    unhooked: Function = id

    def __reduce__(self) -> Any:
        return partial, (self.unhooked,)


class _Redirected(NamedTuple):
    code: types.CodeType
    added: tuple[str, ...]
    """The attributes that the function has only while it is patched."""


class _Replaced(NamedTuple):
    cls: type
    name: str
    original: object
    hook: object


class Patches:
    """Everything that is patched at the moment."""

    def __init__(self) -> None:
        # Weak, because a user's function may close over a graph.
        self._functions: weakref.WeakKeyDictionary[types.FunctionType, _Redirected]
        self._functions = weakref.WeakKeyDictionary()
        self._attributes: list[_Replaced] = []
        self._finder: _ImportWatch | None = None

    def redirect(self, function: object, wrap: Wrap) -> None:
        """Patches a function, unless it is patched already or cannot be."""
        if not can_redirect(function) or function in self._functions:
            return
        code = function.__code__
        original = _copy_of(function)
        hook = _Constant(wrap(original))
        hook.unhooked = original
        constants: dict[object, Any] = {"hook": hook, "trim": _Constant(trim)}
        template = _redirect_code(len(code.co_freevars))

        wanted = {
            # `inspect.signature` and `inspect.getsource` follow this to the real code.
            "__wrapped__": original,
            # Dynamo fails on the new code if it inlines it. With this it breaks its graph instead.
            "_torchdynamo_disable": True,
        }
        added = {name: value for name, value in wanted.items() if name not in vars(function)}
        self._functions[function] = _Redirected(code, tuple(added))
        vars(function).update(added)
        function.__code__ = template.replace(
            co_consts=tuple(constants.get(value, value) for value in template.co_consts),
            co_freevars=code.co_freevars,
            co_name=code.co_name,
        )
        skip(function.__code__, callees=False)

    def replace(self, cls: type, name: str, wrap: Wrap) -> bool:
        """Quicker to call than `redirect`, but it misses a method that was looked up before.

        The hook spells out the method's parameters. If those are others now, this gives False.
        """
        method = vars(cls)[name]
        hook = wrap(method)
        if list(inspect.signature(hook).parameters) != list(inspect.signature(method).parameters):
            return False
        self._attributes.append(_Replaced(cls, name, method, hook))
        setattr(cls, name, wraps(method)(hook))
        return True

    def each_subclass(self, base: type, visit: Callable[[type], None]) -> None:
        """Visits `base`, its subclasses, and those that are defined from now on."""
        own = vars(base).get("__init_subclass__", _MISSING)

        @hidden
        def hooked(cls: Any, /, **kwargs: Any) -> None:
            if isinstance(own, classmethod):
                own.__get__(None, cls)(**kwargs)
            else:
                super(base, cls).__init_subclass__(**kwargs)  # type: ignore[arg-type]
            visit(cls)

        hook = classmethod(hooked)
        self._attributes.append(_Replaced(base, "__init_subclass__", own, hook))
        base.__init_subclass__ = hook  # type: ignore[assignment,method-assign]
        for cls in set(_family(base)):
            visit(cls)

    def each_module(self, names: Sequence[str], visit: Callable[[types.ModuleType], None]) -> None:
        """Visits those modules that are imported, and the others if they ever are."""
        self._finder = _ImportWatch(frozenset(names), visit)
        sys.meta_path.insert(0, self._finder)
        for name in names:
            if module := sys.modules.get(name):
                visit(module)

    def undo(self) -> None:
        """After an interrupt, a second call undoes the rest."""
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        for cls, name, original, hook in reversed(self._attributes):
            if vars(cls).get(name) is not hook:
                continue  # Someone else has patched it since, and keeps their patch.
            if original is _MISSING:
                delattr(cls, name)
            else:
                setattr(cls, name, original)
        for function, (code, added) in list(self._functions.items()):
            function.__code__ = code
            for name in added:
                vars(function).pop(name, None)
        self._finder = None
        self._attributes.clear()
        self._functions.clear()


def function_of(callee: Any) -> Any:
    """The function behind a bound, static or class method."""
    return getattr(callee, "__func__", callee)


def unhooked(function: types.FunctionType) -> types.FunctionType:
    """A redirected function as it is without its hook, and any other function as it is."""
    for constant in function.__code__.co_consts:
        if isinstance(constant, _Constant) and isinstance(constant.unhooked, types.FunctionType):
            return constant.unhooked
    return function


def can_redirect(function: object) -> TypeGuard[types.FunctionType]:
    """Only a plain Python function can be given other code. A generator cannot."""
    return isinstance(function, types.FunctionType) and not function.__code__.co_flags & _SUSPENDS


def _copy_of(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = function.__annotations__
    copy.__module__ = function.__module__
    copy.__qualname__ = function.__qualname__
    return copy


def definer_of(cls: type, name: str) -> type | None:
    """The class from which `cls` has the attribute."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def _family(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield from _family(subclass)


class _ImportWatch(importlib.abc.MetaPathFinder):
    """Finds no module itself: it has the real loader report when one has been executed."""

    def __init__(self, names: frozenset[str], visit: Callable[[types.ModuleType], None]) -> None:
        self._names = names
        self._visit = visit

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _ReportingLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def executed(self, module: types.ModuleType) -> None:
        if self in sys.meta_path:
            self._visit(module)


class _ReportingLoader:
    def __init__(self, loader: Any, watch: _ImportWatch) -> None:
        self._loader = loader
        self._watch = watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @hidden
    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._watch.executed(module)


def followed_by(notify: Callable[..., object]) -> Wrap:
    """After each call that returns, `notify` gets its result and then its arguments."""

    def wrap(original: Function) -> Function:
        @hidden
        def hooked(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            notify(result, *args, **kwargs)
            return result

        return hooked

    return wrap
