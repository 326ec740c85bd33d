"""Says where a fresh process can import an object from, and collects a script's imports."""

import importlib.util
import site
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@dataclass(frozen=True, slots=True)
class Import:
    module: str
    member: str | None = None
    """None for the module itself."""

    @property
    def name(self) -> str:
        return self.member or self.module.rpartition(".")[2]

    def statement(self, variable: str) -> str:
        if self.member is None:
            statement = f"import {self.module}"
        else:
            statement = f"from {self.module} import {self.member}"
        if variable != (self.member or self.module):
            statement += f" as {variable}"
        return statement


class Imports:
    """The imports of one script. It can import any member of a module that is loaded now."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self.folders: list[str] = []
        """What `sys.path` needs before the statements."""

    def add(self, source: Import, variable: str) -> None:
        self.add_folders_of(source.module)
        statement = source.statement(variable)
        if statement not in self.statements:
            self.statements.append(statement)

    def add_folders_of(self, module: str) -> None:
        self.folders += [folder for folder in _folders_of(module) if folder not in self.folders]

    def source_of(self, value: object) -> Import | None:
        found = _by_own_name(value)
        if found is not None:
            return found
        if isinstance(value, tuple | frozenset):
            return None  # Python shares equal ones between modules that have nothing in common.
        if isinstance(value, FunctionType | type) and not is_importable(value.__module__):
            return None
        # A decorator's wrapper, or an instance, does not know the name that it has in its module.
        return self._members.get(id(value))

    @cached_property
    def _members(self) -> dict[int, Import]:
        """By id. Of several modules that have an object, the one with the shortest name wins."""
        members: dict[int, Import] = {}
        for module in sorted(sys.modules.copy(), key=len):
            if is_importable(module) and module != "builtins":
                for name, member in list(vars(sys.modules[module]).items()):
                    if id(member) not in members and name.isidentifier():
                        members[id(member)] = Import(module, name)
        return members


def _by_own_name(value: object) -> Import | None:
    """For a module, and for a function or a class that is in its module under its own name."""
    if isinstance(value, ModuleType):
        is_loaded = sys.modules.get(value.__name__) is value and value.__name__ != "__main__"
        return Import(value.__name__) if is_loaded else None
    module = getattr(value, "__module__", None)
    name = getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str) or not is_importable(module):
        return None
    return Import(module, name) if vars(sys.modules[module]).get(name) is value else None


def has_importable_name(value: FunctionType | type) -> bool:
    """Whether its qualified name leads to it, in a module that can be imported."""
    if not is_importable(value.__module__):
        return False
    found: object = sys.modules[value.__module__]
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_importable(module: str) -> bool:
    members = getattr(sys.modules.get(module), "__dict__", {})
    return module != "__main__" and members.get("__spec__") is not None


def _folders_of(module: str) -> list[str]:
    """What `sys.path` needs for one of the user's own modules. An installed one needs nothing."""
    try:
        spec = importlib.util.find_spec(module.partition(".")[0])
    except ValueError:  # The module was made by hand.
        return []
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or ())
    if not places and spec.has_location and spec.origin is not None:
        places = [spec.origin]
    return [str(Path(place).parent) for place in places if not place.startswith(_INSTALLED)]
