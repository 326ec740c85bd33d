"""What stands above a test: its imports, and the copied source of what cannot be imported."""

import builtins
import keyword
import re
import sys
from collections import defaultdict
from typing import Any

from graphscope.experiments.script.imports import Import, is_importable
from graphscope.experiments.script.lowering import MODULES, lowering_source
from graphscope.model import GraphscopeError

_OWN_VARIABLES = (
    "Model", "Reference", "actual", "before", "builder", "config", "copy", "examples", "exir_ops",
    "expected", "graph", "inputs", "interface", "math", "mode", "module", "node", "operator",
    "program", "result", "run", "self", "shape_env", "signature", "stated", "the_pass", "torch",
    "types", "weights",
)  # fmt: skip
_COPY_NOTE = "# {name} is a copy. Once it lives in a module, import it from there instead."


class UnwritableError(GraphscopeError):
    """Something that the test needs has no form in source."""


class UnfitFormError(UnwritableError):
    """Another way to build the graph may do."""


class Header:
    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        """What the imported names stood for in the lowering. A reload may have replaced them."""
        self.copied: list[str] = []
        """The names of the functions and classes whose source is copied."""
        self.definitions: list[list[str]] = []
        self._modules = {"torch": ""}
        """With a comment for each."""
        self._members: dict[Import, str] = {}
        self._statements: list[str] = []
        self._copies: dict[int, str] = {}
        self._taken = {*_OWN_VARIABLES, *keyword.kwlist}

    def variable(self, wanted: str) -> str:
        """A name that nothing else in the file has."""
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", wanted)
        if not re.match(r"_*[A-Za-z]", stem) or stem in vars(builtins):
            stem = f"value_{stem}" if stem not in vars(builtins) else f"{stem}_"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        self._taken.add(name)
        return name

    def module(self, name: str) -> str:
        self._modules[name] = ""
        return name

    def module_for_its_ops(self, name: str) -> None:
        self._modules.setdefault(name, "  # noqa: F401")

    def member(self, module: str, name: str, alias: str | None = None) -> str:
        source = Import(module, name)
        if source not in self._members:
            self._members[source] = alias or self.variable(name)
        return self._members[source]

    def definition(self, value: Any) -> str:
        """A class or a function. It is imported if it can be, so that a fix of it counts."""
        module = home_of(value)
        if module is None:
            return self._copy(value)
        name, dot, inner = value.__qualname__.partition(".")
        if not any(source.module == module for source in self._members):
            module = _package_that_exports(module, name)
        variable = self.member(module, name)
        if not inner:
            self.objects[variable] = value
        return f"{variable}{dot}{inner}"

    def _copy(self, value: Any) -> str:
        if id(value) in self._copies:
            return self._copies[id(value)]
        name = getattr(value, "__name__", type(value).__name__)
        advice = "move it into a module, so that the test can import it"
        try:
            source = lowering_source(value, self._taken - set(MODULES) - {"exir_ops"})
        except GraphscopeError as error:
            raise UnwritableError(f"{name} cannot be copied ({error}); {advice}") from None
        if source.data or source.owners_of_numbers or source.has_pickles:
            raise UnwritableError(f"{name} refers to data or objects that have no source; {advice}")
        text = "\n".join(source.lines).strip("\n")
        for module in MODULES:
            if re.search(rf"(?<![\w.]){module}\.", text):
                self.module(module)
        self._statements += source.imports
        # The copy is laid out as the formatters would: `ast.unparse` has other blank lines.
        text = re.sub(r"\n\n+(?=\S)", "\n\n\n", text.replace(":\n\n", ":\n"))
        self._taken.update(source.variables)
        self.copied.append(name)
        note = _COPY_NOTE.format(name=source.function)
        self.definitions.append([note, *text.split("\n")])
        self._copies[id(value)] = source.function
        return source.function

    @property
    def imported_modules(self) -> list[str]:
        return [*self._modules, *(source.module for source in self._members)]

    def import_lines(self) -> list[str]:
        """Those of Python's own library, and then the others."""
        lines = {f"import {module}{comment}" for module, comment in self._modules.items()}
        own = [source.statement(variable) for source, variable in self._members.items()]
        names = defaultdict(set)
        for statement in [*own, *self._statements]:
            start, _, name = statement.partition(" import ")
            if name:
                names[start].add(name)
            else:
                lines.add(statement)
        lines.update(f"{start} import {', '.join(sorted(names[start]))}" for start in names)
        ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
        standard = [line for line in ordered if _package_of(line) in sys.stdlib_module_names]
        others = [line for line in ordered if line not in standard]
        return [*standard, "", *others] if standard else others


def _package_of(statement: str) -> str:
    return statement.split()[1].partition(".")[0]


def home_of(value: Any) -> str | None:
    """The module that has a definition under its name. It may be a later one, after a reload."""
    module = getattr(value, "__module__", None)
    if not isinstance(module, str) or not is_importable(module):
        return None
    found: object = sys.modules[module]
    for name in getattr(value, "__qualname__", "<nameless>").split("."):
        found = getattr(found, name, None)
    return module if callable(found) else None


def _package_that_exports(module: str, name: str) -> str:
    """The package around the module, if that gives the same object by a shorter path."""
    package = module.rpartition(".")[0]
    exported = getattr(sys.modules.get(package), "__dict__", {}).get(name)
    return package if exported is getattr(sys.modules[module], name) else module
