"""Writes the lines with which a test makes its pass and calls it, in the context that it needs."""

import enum
import functools
import inspect
import sys
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase

from graphscope.capture.frontends.passes import pass_behind, unwrapped
from graphscope.experiments.pass_test.constructor import arguments_of
from graphscope.experiments.pass_test.forms.inference import shape_env
from graphscope.experiments.pass_test.header import UnwritableError
from graphscope.experiments.pass_test.quantizers import GLOBAL_CONFIG, set_global_call
from graphscope.experiments.pass_test.spelling import Code, Spelling
from graphscope.experiments.pass_test.variant import (
    ATTRIBUTE,
    INDUCTOR_OPTION,
    SHARED_INSTANCE,
    Detail,
    Variant,
)
from graphscope.experiments.pass_test.wrapping import INDENT, WIDTH
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.script.imports import is_importable

_TOSA = "executorch.backends.arm.tosa.specification"
_INDUCTOR_CONFIG = "torch._inductor.config"
_SETTINGS = (bool, int, float, str, torch.dtype, enum.Enum)
_PLAIN_CALLS = ("__call__", "forward")


class Returns(enum.Enum):
    """Where the graph is that a pass leaves."""

    NOTHING = enum.auto()
    GRAPH = enum.auto()
    MODULE = enum.auto()
    PROGRAM = enum.auto()
    RESULT_WITH_MODULE = enum.auto()
    RESULT_WITH_PROGRAM = enum.auto()


def what_it_returns(result: Any) -> Returns:
    if isinstance(result, fx.Graph):
        return Returns.GRAPH
    if isinstance(result, fx.GraphModule):
        return Returns.MODULE
    if isinstance(result, ExportedProgram):
        return Returns.PROGRAM
    if isinstance(getattr(result, "exported_program", None), ExportedProgram):
        return Returns.RESULT_WITH_PROGRAM
    if isinstance(getattr(result, "graph_module", None), fx.GraphModule):
        return Returns.RESULT_WITH_MODULE
    return Returns.NOTHING


@dataclass(frozen=True, slots=True)
class PassToCall:
    call: PassCall
    returns: Returns

    @property
    def pass_(self) -> Any:
        """Its object, or else its function."""
        owner = self.call.owner
        return pass_behind(self.call.function) if owner is None else owner

    @property
    def details(self) -> list[Detail]:
        """What else of the pass and its surroundings a test can have."""
        details = [Detail(INDUCTOR_OPTION, name) for name in _inductor_options(self.call)]
        if not inspect.isroutine(self.pass_):
            for name, value in getattr(self.pass_, "__dict__", {}).items():
                is_plain = isinstance(value, (*_SETTINGS, dict, list, set, tuple))
                if (is_plain or is_dataclass(value)) and name.isidentifier():
                    details.append(Detail(ATTRIBUTE, name))
            details.append(SHARED_INSTANCE)
        return details


def around_the_test(call: PassCall, spell: Spelling) -> list[str]:
    """Lines that end with a `with`. Arm's ops need their specification to be built and run too."""
    lowering_context = getattr(sys.modules.get(_TOSA), "TosaLoweringContext", None)
    variables = {**call.context.outer_variables, **call.context.variables}
    if lowering_context is None or lowering_context.tosa_spec_var not in variables:
        return []
    spec = variables[lowering_context.tosa_spec_var]
    manager, sizes = spell.header.member(_TOSA, "TosaLoweringContext"), shape_env(spell.header)
    line = f"with {manager}({spell(spec)}, {sizes}):"
    if len(INDENT + line) <= WIDTH:
        return [line]
    variable = spell.header.variable("spec")
    return [f"{variable} = {spell(spec)}", f"with {manager}({variable}, {sizes}):"]


class PassWriter:
    def __init__(self, the_pass: PassToCall, variant: Variant, spell: Spelling) -> None:
        self._pass = the_pass
        self._call = the_pass.call
        self._variant = variant
        self._spell = spell
        self._setup: list[str] = []

    def keeping_the_result(self) -> list[str]:
        """Afterwards `result` is what the pass returned."""
        return self._in_context([f"result = {self._expression()}"])

    def going_on_with_its_graph(self) -> list[str]:
        """Afterwards `module`, or else `program`, is what the pass left."""
        if not self._variant.form.gives_a_program:
            return self._on_a_module()
        if self._pass.returns is Returns.PROGRAM:
            return self._in_context([f"program = {self._expression()}"])
        if self._pass.returns is Returns.RESULT_WITH_PROGRAM:
            return self._in_context([f"program = {self._expression()}.exported_program"])
        if self._fits_executorchs_manager():
            transform = self._spell.header.member("executorch.exir.program._program", "_transform")
            return self._in_context([f"program = {transform}(program, {self._callee()})"])
        return self._in_context([self._expression()])

    def _on_a_module(self) -> list[str]:
        expression = self._expression()
        if self._pass.returns is Returns.RESULT_WITH_MODULE:
            line = f"module = {expression}.graph_module"
        elif self._pass.returns is Returns.MODULE:
            line = f"module = {expression}"
        elif self._pass.returns is Returns.GRAPH:
            line = f"module.graph = {expression}"
        else:
            line = expression
        return self._in_context([line])

    def _fits_executorchs_manager(self) -> bool:
        """Only a manager puts a new graph into its program, and renews the signature."""
        arguments = self._arguments()
        takes_module = len(arguments) == 1 and isinstance(arguments[0], fx.GraphModule)
        gives_result = self._pass.returns is Returns.RESULT_WITH_MODULE
        homes = [base.__module__ for base in type(self._pass.pass_).__mro__]
        homes += self._spell.header.imported_modules
        has_executorch = any(home.startswith("executorch.") for home in homes)
        return takes_module and gives_result and has_executorch and not self._call.kwargs

    def _arguments(self) -> tuple[Any, ...]:
        return self._call.args if self._call.owner is None else self._call.args[1:]

    def _expression(self) -> str:
        arguments = [self._argument(value) for value in self._arguments()]
        keywords = {name: self._argument(value) for name, value in self._call.kwargs.items()}
        callee = self._callee()
        with self._spell.exact_numbers():
            return self._spell.call(callee, arguments, keywords)

    def _argument(self, value: Any) -> Any:
        """A compiler gives its passes the examples of the graph's inputs too."""
        placeholders = self._call.module.graph.find_nodes(op="placeholder")
        is_examples = isinstance(value, list | tuple) and len(value) == len(placeholders)
        return Code("list(inputs)") if is_examples and any(map(torch.is_tensor, value)) else value

    def _callee(self) -> str:
        function, owner = self._call.require_function(), self._call.owner
        with self._spell.exact_numbers():
            if isinstance(function, functools.partial):
                return self._spell(function)
            function = unwrapped(function)
            if owner is None and inspect.ismethod(function):
                owner = function.__self__
            if owner is None:
                is_function = inspect.isroutine(function)
                return self._spell(function) if is_function else self._object(function)
            name = function.__name__
            is_plain = name in _PLAIN_CALLS or (name == "call" and isinstance(owner, PassBase))
            return self._object(owner) + ("" if is_plain else f".{name}")

    def _object(self, owner: Any) -> str:
        spell = self._spell
        if isinstance(owner, type):
            return spell(owner)
        if SHARED_INSTANCE in self._variant.details:
            for module, name, index in _instances_like(owner):
                return spell.header.member(module, name) + index
        made = spell.instance(owner, is_mended=True)
        lines = list(self._settings(owner))
        if not lines and len(made) <= WIDTH // 2:
            return made
        self._setup = [f"the_pass = {made}", *lines]
        return "the_pass"

    def _settings(self, owner: Any) -> Iterator[str]:
        """What was done to the pass after it had been made."""
        spell = self._spell
        arguments = arguments_of(owner, spell.by_annotation)
        names = {*self._variant.named(ATTRIBUTE), *arguments.afterwards} - arguments.attributes
        if set_global := set_global_call(owner, spell):
            names.discard(GLOBAL_CONFIG)
            yield f"the_pass.{set_global}"
        for name in sorted(names.intersection(getattr(owner, "__dict__", {}))):
            with suppress(UnwritableError):
                spell.check(getattr(owner, name))
                yield f"the_pass.{name} = {spell(getattr(owner, name))}"

    def _in_context(self, lines: list[str]) -> list[str]:
        header, context = self._spell.header, self._call.context
        managers = []
        if options := self._variant.named(INDUCTOR_OPTION):
            settings = {name: context.inductor_config[name] for name in options}
            config = header.member("torch._inductor", "config")
            managers.append(f"{config}.patch({self._spell(settings)})")
        if FakeTensorMode in self._spell.by_class:
            if context.virtualized:
                handlers = header.member("torch._inductor.virtualized", "V")
                managers.append(f"{handlers}.set_fake_mode(mode)")
            if context.fake_mode is not None:
                managers.append("mode")
        elif context.virtualized and self._variant.form.gives_a_program:
            raise UnwritableError("Inductor's passes take no program")
        if managers:
            lines = [f"with {', '.join(managers)}:", *(f"    {line}" for line in lines)]
        return [*self._setup, *lines]


def _inductor_options(call: PassCall) -> Iterator[str]:
    """Those that were set otherwise while the pass ran."""
    for name, value in call.context.inductor_config.items():
        if isinstance(value, _SETTINGS) and getattr(sys.modules[_INDUCTOR_CONFIG], name) != value:
            yield name


def _instances_like(owner: Any) -> Iterator[tuple[str, str, str]]:
    """The module, the variable and the index of each. `owner` itself is only a copy of one."""
    for module in sorted(sys.modules.copy(), key=len):
        members = vars(sys.modules[module]) if is_importable(module) else {}
        for name, member in list(members.items()):
            places = {"": member}
            if type(member) is list:
                places = {f"[{index}]": item for index, item in enumerate(member)}
            elif type(member) is dict:
                places = {f"[{key!r}]": item for key, item in member.items() if type(key) is str}
            for index, item in places.items():
                if type(item) is type(owner) and _outline(item) == _outline(owner):
                    yield module, name, index


def _outline(instance: Any) -> dict[str, Any]:
    """Enough of its attributes to tell it from others of its class."""
    outline: dict[str, Any] = {}
    for name, value in getattr(instance, "__dict__", {}).items():
        if isinstance(value, _SETTINGS):
            outline[name] = value
        elif isinstance(value, dict):
            # To look a key up in a defaultdict, as a pattern matcher does, adds it.
            filled = {key: item for key, item in value.items() if isinstance(item, Sized)}
            outline[name] = {key: len(item) for key, item in filled.items() if len(item)}
        elif isinstance(value, list | tuple):
            outline[name] = len(value)
    return outline
