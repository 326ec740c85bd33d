"""Finds the traits that Backend records give to a pass."""

import sys
from collections.abc import Iterator
from typing import Any

from graphscope.plugins.installed import installed_backends
from graphscope.plugins.registry import backends


def declared_traits(pass_: Any) -> list[str]:
    """`pass_` is a class or a function. A class has the traits of its bases too."""
    family = pass_.__mro__ if isinstance(pass_, type) else (pass_,)
    paths = {_defined_at(member) for member in family}
    traits: list[str] = []
    for backend in backends():
        for declared, own_traits in backend.pass_traits.items():
            if _path_of(declared) in paths:
                traits += own_traits
    return list(dict.fromkeys(traits))


def missing_passes() -> Iterator[str]:
    """A sentence for each path of an installed package's whose module lacks the pass."""
    for backend in installed_backends().records:
        for declared in backend.pass_traits:
            if isinstance(declared, str):
                module, name = _split(declared)
                # A module with `__getattr__` makes its members when they are asked for.
                if module and name not in module and "__getattr__" not in module:
                    package = f"the package {backend.package}"
                    yield f"{package} gives traits to {declared}, which is not there"


def _path_of(declared: Any) -> str:
    """A path may name the pass in a module that only imports it."""
    if not isinstance(declared, str):
        return _defined_at(declared)
    module, name = _split(declared)
    return _defined_at(module[name]) if name in module else declared.replace(":", ".")


def _split(path: str) -> tuple[dict[str, Any], str]:
    """The members of the path's module, which is not imported for this, and its last name."""
    module, _, name = path.replace(":", ".").rpartition(".")
    return getattr(sys.modules.get(module), "__dict__", {}), name


def _defined_at(pass_: Any) -> str:
    return f"{getattr(pass_, '__module__', None)}.{getattr(pass_, '__name__', None)}"
