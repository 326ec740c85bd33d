"""Writes the values that a test needs as expressions. No text of the user's becomes code."""

import enum
import functools
import inspect
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.snapshot.constants import is_real
from graphscope.experiments.pass_test.constructor import arguments_of
from graphscope.experiments.pass_test.header import Header, UnfitFormError, UnwritableError
from graphscope.experiments.pass_test.operator_names import operator_name
from graphscope.experiments.script import user_data
from graphscope.experiments.shrink.random_tensors import stand_ins
from graphscope.experiments.shrink.source import tuple_of

_ABSOLUTE_PATH = re.compile(r"""(^|[\s"'=:(])(/[^\s/]+/|[A-Za-z]:\\)""")
_WRITTEN_BY_REPR = (bool, int, type(None), torch.dtype, torch.layout, torch.memory_format)
_DIGITS = 3
_DEEPEST = 12
_FROM_TEXT = "create_from_string"
"""A class with this method, as Arm's TosaSpecification, is made from its own `str`."""


@dataclass(frozen=True, slots=True)
class Code:
    """An expression that is written already."""

    text: str


def quoted(text: str) -> str:
    if _ABSOLUTE_PATH.search(text):
        raise UnwritableError("the test would hold an absolute path")
    written = ascii(text)
    return written if '"' in text or "'" in text else f'"{written[1:-1]}"'


class Spelling:
    def __init__(self, header: Header, rounds: bool) -> None:
        """`rounds` cuts the digits of floats that were computed, as scales are from the data."""
        self.header = header
        self.rounds = rounds
        self.nodes: dict[fx.Node, str] = {}
        self.by_class: dict[type, str] = {}
        """The variable that stands for any graph, module or program."""
        self.holds_exact_numbers = False
        self._depth = 0

    def __call__(self, value: Any) -> str:
        self._depth += 1
        try:
            if self._depth > _DEEPEST:
                raise UnwritableError(f"a {type(value).__name__} is nested too deeply to write")
            return self._plain(value) or self._container(value) or self._object(value)
        finally:
            self._depth -= 1

    def call(self, function: str, args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
        parts = [self(value) for value in args]
        for name, value in kwargs.items():
            if name.isidentifier():
                parts.append(f"{name}={self(value)}")
            else:
                parts.append(f"**{self({name: value})}")
        return f"{function}({', '.join(parts)})"

    def check(self, value: Any) -> None:
        """Raises UnwritableError if the value cannot be written. It imports nothing."""
        trial = Spelling(Header(), self.rounds)
        trial.nodes, trial.by_class = self.nodes, self.by_class
        trial(value)

    @contextmanager
    def exact_numbers(self) -> Iterator[None]:
        """For the settings of a pass, whose meaning a rounding would change."""
        rounds, holds = self.rounds, self.holds_exact_numbers
        self.rounds = False
        try:
            yield
        finally:
            self.rounds, self.holds_exact_numbers = rounds, holds

    @property
    def by_annotation(self) -> dict[str, Code]:
        return {cls.__name__: Code(variable) for cls, variable in self.by_class.items()}

    def _plain(self, value: Any) -> str | None:
        if isinstance(value, Code):
            return value.text
        if isinstance(value, enum.Enum):
            if not value.name.isidentifier():
                return f"{self(type(value))}({self(value.value)})"
            return f"{self(type(value))}.{value.name}"
        if value is ... or value is type(None):
            return "..." if value is ... else "type(None)"
        if type(value) in _WRITTEN_BY_REPR or isinstance(value, torch.qscheme):
            return repr(value)
        if isinstance(value, float):
            return self._number(float(value))
        if isinstance(value, str | PurePath):
            return quoted(str(value))
        if isinstance(value, complex):
            return self.call("complex", (value.real, value.imag), {})
        if isinstance(value, slice):
            return self.call("slice", (value.start, value.stop, value.step), {})
        if isinstance(value, torch.device):
            return self.call("torch.device", (str(value),), {})
        if isinstance(value, torch.SymInt) and value.node.hint is not None:
            return str(value.node.hint)
        return None

    def _number(self, value: float) -> str:
        if not math.isfinite(value):
            return f'float("{value}")'
        if user_data.is_computed(value):
            if self.rounds:
                return repr(float(f"{value:.{_DIGITS}g}"))
            self.holds_exact_numbers = True
        return repr(value)

    def _container(self, value: Any) -> str | None:
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return tuple_of([self(item) for item in value])
        if isinstance(value, list):
            return f"[{', '.join(self(item) for item in value)}]"
        if isinstance(value, set | frozenset):
            items = sorted(self(item) for item in value)
            return f"{{{', '.join(items)}}}" if items else "set()"
        if isinstance(value, Mapping):
            entries = [f"{self(key)}: {self(item)}" for key, item in value.items()]
            return f"{{{', '.join(entries)}}}"
        return None

    def _object(self, value: Any) -> str:
        if isinstance(value, fx.Node):
            if value not in self.nodes:
                raise UnwritableError(f"the node {value.name} is no part of the test's graph")
            return self.nodes[value]
        for cls, variable in self.by_class.items():
            if isinstance(value, cls):
                return variable
        if isinstance(value, ExportedProgram):
            raise UnfitFormError("the pass needs a program, and the graph is no part of one")
        if isinstance(value, torch.Tensor) and is_real(value):
            return next(stand_ins({"tensor": value}))["tensor"]
        if (name := operator_name(value, self.header)) is not None:
            return name
        if isinstance(value, functools.partial):
            partial = self.header.member("functools", "partial")
            return self.call(partial, (value.func, *value.args), value.keywords)
        if inspect.ismethod(value):
            return f"{self(value.__self__)}.{value.__name__}"
        if isinstance(value, type) or inspect.isroutine(value):
            return self.header.definition(value)
        return self.instance(value)

    def instance(self, value: Any, is_mended: bool = False) -> str:
        """The call that makes such an object. The caller may mend its attributes afterwards."""
        for base in reversed(type(value).__mro__):
            if _FROM_TEXT in vars(base):
                return self.call(f"{self(base)}.{_FROM_TEXT}", (str(value),), {})
        is_made_in_python = hasattr(value, "__dict__") or hasattr(value, "_fields")
        is_made_in_python |= hasattr(value, "__dataclass_fields__")
        if not is_made_in_python or user_data.is_data(value):
            raise UnwritableError(f"a {type(value).__name__} cannot be written into a test")
        arguments = arguments_of(value, self.by_annotation)
        if arguments.afterwards and not is_mended:
            raise UnwritableError(f"the arguments of a {type(value).__name__} are not known")
        return self.call(self(type(value)), arguments.positional, arguments.keywords)
