"""Checks the values that an author gives to a Backend record, and brings each to one form."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from graphscope.model import FrozenDict, GraphscopeError, traits
from graphscope.model.backend import QuantMeta

T = TypeVar("T")

_TRAITS = (*traits.ALL, traits.ADAPTS_PASS)
_QUANT_FIELDS = ("scale", "zero_point", "quant_min", "quant_max", "dtype", "axis", "group_size")
_DOTTED = r"\w+(\.\w+)*"


def wrong(field: str, given: object, expected: str) -> GraphscopeError:
    return GraphscopeError(f"a Backend's {field} has {given!r}, but takes {expected}")


def listed(given: Any) -> tuple[Any, ...]:
    """One value alone stands for a list of it."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return tuple(given)
    return (given,)


def of_type(field: str, given: object, kind: type[T], expected: str) -> T:
    if not isinstance(given, kind):
        raise wrong(field, given, expected)
    return given


def strings(field: str, given: object) -> tuple[str, ...]:
    items = listed(given)
    for item in items:
        if not isinstance(item, str) or not item:
            raise wrong(field, item, "a list of strings that are not empty")
    return items


def pattern(field: str, given: Any) -> str:
    text = given.pattern if isinstance(given, re.Pattern) else given
    try:
        re.compile(of_type(field, text, str, "a regular expression"))
    except re.error as error:
        raise wrong(field, given, f"a regular expression ({error})") from None
    return str(text)


def function(field: str, given: object) -> None:
    if not callable(given):
        raise wrong(field, given, "a function")


def mapping(field: str, given: Any, check: Callable[[Any, Any], T]) -> FrozenDict[T]:
    """`check` is given each key and its value, and returns the value to keep."""
    if not isinstance(given, Mapping):
        raise wrong(field, given, "a dict")
    return FrozenDict({key: check(key, value) for key, value in given.items()})


def refusal_hooks(given: object) -> tuple[tuple[str, str], ...]:
    """Each as its module and its path in that."""
    return tuple(map(_refusal_hook, listed(given)))


def _refusal_hook(hook: object) -> tuple[str, str]:
    match hook:
        case str() if re.fullmatch(f"{_DOTTED}:{_DOTTED}", hook):
            module, _, path = hook.partition(":")
            return module, path
        case (str(module), str(path)):
            return module, path
    if inspect.isfunction(hook) or inspect.ismethod(hook):
        return hook.__module__, hook.__qualname__
    expected = "a list of functions and methods, or of their paths as 'module:Class.method'"
    raise wrong("refusal_hooks", hook, expected)


def traits_of_pass(pass_: object, given: object) -> tuple[str, ...]:
    is_path = isinstance(pass_, str) and re.fullmatch(rf"{_DOTTED}[.:]{_DOTTED}", pass_)
    if not (is_path or inspect.isclass(pass_) or inspect.isfunction(pass_)):
        expected = "a pass's class, function or import path ('my_backend.passes.MyPass') as a key"
        raise wrong("pass_traits", pass_, expected)
    names = strings("pass_traits", given)
    for name in names:
        if name not in _TRAITS:
            raise GraphscopeError(f"no trait named {name!r}; use {', '.join(_TRAITS)}")
    return names


def quant_meta(given: object) -> tuple[QuantMeta, ...]:
    return tuple(map(_quant_meta, listed(given)))


def _quant_meta(given: object) -> QuantMeta:
    if isinstance(given, str):
        given = QuantMeta(given)
    meta = of_type("quant_meta", given, QuantMeta, "a list of meta keys or of gs.QuantMeta")
    if not isinstance(meta.key, str) or not meta.key:
        raise wrong("quant_meta", meta.key, "a string as a key")
    if meta.side not in ("input", "output"):
        raise wrong("quant_meta", meta.side, "'input' or 'output' as a side")
    for flag in (meta.by_position, meta.emulated):
        of_type("quant_meta", flag, bool, "True or False for by_position and emulated")
    if meta.emulated and not meta.by_position:
        raise wrong("quant_meta", meta, "emulated=True only with by_position=True")
    return replace(meta, names=mapping("quant_meta", meta.names, _own_names))


def _own_names(field: object, names: object) -> tuple[str, ...]:
    if field not in _QUANT_FIELDS:
        raise wrong("quant_meta", field, f"names for {', '.join(_QUANT_FIELDS)}")
    return strings("quant_meta", names)
