"""A frame that Dynamo compiles: whose code it is, what called it, and the model that it is in."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from types import CodeType
from typing import Any

import torch

from graphscope.analysis.facts.modules import line_of
from graphscope.capture.snapshot.constants import Role
from graphscope.capture.snapshot.sources import calls_of, source_among, source_at
from graphscope.capture.steps.cpu_clock import CPU_CLOCK
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark, Source
from graphscope.model.provenance import Call

_ANY_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.+)_at_\d+")


@dataclass
class _FirstVersions:
    steps: dict[Hashable, int] = field(default_factory=dict)
    """By the code that was compiled and the address of its module."""


class Frame(Handler):
    """The compilation of one frame."""

    def __init__(self, tree: StepTree, code: CodeType, variables: dict[str, Any]) -> None:
        self.tree = tree
        self.tracing_since = tree.clock
        """The time at which Dynamo began, or began again."""
        self.cpu_at_begin = CPU_CLOCK.now()
        self._code = _users_code(code, variables)
        self._module = _module_of(code, variables)
        file, line = self._code.co_filename, self._code.co_firstlineno
        text = linecache.getline(file, line).strip()
        self._definition = Call(file, line, self._code.co_name, text)
        self.source = source_at(self._definition)

    @property
    def name(self) -> str:
        return f"{self._function} ({line_of(self.source)})"

    @property
    def model(self) -> str:
        return self._function if self._module is None else type(self._module).__name__

    @property
    def _function(self) -> str:
        return _RESUMED.sub(r"\1, resumed", self._code.co_name)

    def began(self) -> None:
        """The same code for another module is no version of this frame: one call may run both."""
        firsts = self.tree.state(_FirstVersions).steps
        key = self._code, self._code.co_filename, id(self._module)
        first = firsts.setdefault(key, self.step.index)
        self.tree.draft.amend(self.step.index, first_version=first)

    def add_remark(self, remark: Remark) -> None:
        self.tree.draft.add_remark(self.step.index, remark)

    def line_for(self, calls: Sequence[Call]) -> Source:
        """The model's line for calls that Dynamo traced. It may be one that called the frame."""
        if not calls or calls[0].file != self._definition.file:
            calls = [self._definition, *calls]
        return source_among([*_callers(), *calls]) or self.source

    def weights(self) -> dict[int, Role]:
        """By address, as the outermost module names them: a layer may be a frame of its own."""
        roles: dict[int, Role] = {}
        for module in (*_running_modules(), self._module):
            if module is None or isinstance(module, torch._dynamo.OptimizedModule):
                continue
            for name, parameter in torch.nn.Module.named_parameters(module):
                roles.setdefault(id(parameter), Role("parameter", name))
            for name, buffer in torch.nn.Module.named_buffers(module):
                roles.setdefault(id(buffer), Role("buffer", name))
        return roles


def _callers() -> list[Call]:
    """The calls from the compiled function down to the frame, outermost first."""
    enters = torch._dynamo.eval_frame.__file__
    compiles = torch._dynamo.convert_frame.__file__
    calls = calls_of(traceback.extract_stack())
    inside = dropwhile(lambda call: call.file != enters, calls)
    return list(takewhile(lambda call: call.file != compiles, inside))


def _running_modules() -> list[torch.nn.Module]:
    """Those that have been called and have not yet returned, outermost first."""
    module_call = torch.nn.Module._call_impl.__code__
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    return [frame.f_locals["self"] for frame in reversed(frames) if frame.f_code is module_call]


def _is_wrapper(code: CodeType) -> bool:
    """Whether it takes only `*args` and `**kwargs`, and perhaps `self`."""
    return code.co_flags & _ANY_ARGUMENTS == _ANY_ARGUMENTS and code.co_argcount < 2


def _enclosed_callable(code: CodeType, variables: Mapping[str, Any]) -> Any:
    for name in code.co_freevars:
        if callable(variables.get(name)):
            return variables[name]
    return None


def wrapped_by(code: CodeType, variables: Mapping[str, Any]) -> Any:
    """The function or module to which a wrapper hands its arguments, else None."""
    return _enclosed_callable(code, variables) if _is_wrapper(code) else None


def _users_code(code: CodeType, variables: dict[str, Any]) -> CodeType:
    """The code that a user would name, behind any wrapper."""
    wrapped = wrapped_by(code, variables)
    if wrapped is None:
        return code
    if isinstance(wrapped, torch.nn.Module):
        wrapped = type(wrapped).forward
    return getattr(inspect.unwrap(wrapped), "__code__", code)


def _module_of(code: CodeType, variables: dict[str, Any]) -> torch.nn.Module | None:
    """The module that the frame runs, if any."""
    candidates = [variables.get("self"), _enclosed_callable(code, variables)]
    if _is_wrapper(code):
        candidates += variables.get("args", ())[:1]
    return next((value for value in candidates if isinstance(value, torch.nn.Module)), None)
