"""Notes what is gone by the time that an export raises: its graph, and the line of each guard.

The hooks run in every export, so they only keep references. They are on functions that call
nothing which looks at the stack, since torch would quote a hook's frame in its message.
"""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Any

import sympy
import torch
from torch import fx

from graphscope.capture.frontends.failed_export import stacks
from graphscope.capture.frontends.failed_export.stacks import Stack
from graphscope.capture.frontends.failed_export.variables import (
    Variable,
    in_words,
    names_of_symbols,
    node_of_variable,
    symbolic_variables,
)
from graphscope.capture.hooks.hook import NodeHook
from graphscope.capture.hooks.listeners import THREAD
from graphscope.capture.hooks.patching import Function, Wrap, followed_by, hidden
from graphscope.capture.steps.untraced import untraced
from graphscope.model.provenance import Call

_SHAPES = "torch.fx.experimental.symbolic_shapes"
_DYNAMO = "torch._dynamo.output_graph"

_watches: ContextVar[tuple["Watch", ...]] = ContextVar("watches", default=())


@dataclass(frozen=True, slots=True)
class Moment:
    """Where the model was when something happened."""

    stack: Stack
    module: str = ""
    """As the tracer names it."""
    last_node: fx.Node | None = None
    is_in_op: bool = False
    """Whether that node's op was still running."""


@dataclass(frozen=True, slots=True)
class Guard:
    """A condition on the inputs' sizes, which the model's code has made a rule."""

    condition: Any
    moment: Moment


@dataclass(frozen=True, slots=True)
class Question:
    """An expression that the model's code asked the value of, and that depends on data."""

    expression: Any
    moment: Moment
    variables: Sequence[Variable]
    """Those of that code which hold a symbol."""
    error: BaseException | None

    @property
    def names(self) -> dict[Any, Any]:
        return names_of_symbols(self.variables)

    @property
    def words(self) -> str:
        return in_words(self.expression, self.names)

    @property
    def is_condition(self) -> bool:
        return not isinstance(self.expression, sympy.Expr)


@dataclass(eq=False)
class Watch:
    tracer: Any = None
    """The one that traces the model itself, and not a branch or a graph that Dynamo made."""
    stacks: dict[fx.Node, Stack] = field(default_factory=dict)
    """Without `strict`, a node's own stack trace leaves out every function but `forward`."""
    tensors: dict[fx.Node, Any] = field(default_factory=dict)
    """With `strict`, the real tensor behind an input or an attribute."""
    guards: list[Guard] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    last_node: fx.Node | None = None
    last_arguments: tuple[Any, Any] = ((), None)
    """Those of Dynamo's last node. From torch 2.15 on, it erases one whose op has raised."""
    dynamo: Any = None
    """Dynamo's OutputGraph, while it traces."""
    dynamo_stopped: Moment | None = None
    """Dynamo cuts its own frames from the traceback that the user gets."""
    tested: fx.Node | None = None
    """The tensor on which the model branched, if that is what stopped Dynamo."""

    @contextmanager
    def watching(self) -> Iterator["Watch"]:
        _watches.set((*_watches.get(), self))
        try:
            yield self
        finally:
            _watches.set(tuple(other for other in _watches.get() if other is not self))

    def now(self) -> Moment:
        stack = stacks.running_stack(sys._getframe())
        modules = getattr(self.tracer, "module_stack", None)
        if self.dynamo is not None:
            stack += stacks.dynamo_stack(torch._guards.TracingContext.extract_stack())
            modules = modules or self.dynamo.current_tx.nn_module_stack
        last = self.last_node
        is_in_op = last is not None and not last.meta.keys() & {"val", "example_value"}
        return Moment(stack, innermost_module(modules), last, is_in_op)

    def traced(self, node: fx.Node, tracer: Any, /, *_: Any, **__: Any) -> None:
        if self.tracer is None:
            self.tracer = tracer
        if tracer is self.tracer:
            self.last_node = node
            if node.op != "placeholder":
                self.stacks[node] = stacks.innermost_calls(sys._getframe())

    def traced_by_dynamo(self, node: fx.Node, tracer: Any, /, *_: Any, **__: Any) -> None:
        self.dynamo = tracer.output_graph
        # Dynamo may begin again, with another tracer. A branch of a non-strict export uses it too.
        if tracer.parent is None and (self.tracer is None or type(self.tracer) is type(tracer)):
            self.tracer = tracer
            self.last_node = node
            self.last_arguments = node.args, node.kwargs

    def dynamo_ends(self, output: Any, /) -> None:
        self.dynamo = None
        self._note_dynamos_error(sys.exc_info()[2])
        if output.root_tracer is not self.tracer:
            return
        for node in output.graph.nodes:
            if "grapharg" in node.meta:
                self.tensors[node] = node.meta["grapharg"].example
            elif node.op == "get_attr":
                self.tensors[node] = output.nn_modules.get(node.target)

    def _note_dynamos_error(self, frames: TracebackType | None) -> None:
        from torch._dynamo.symbolic_convert import InstructionTranslatorBase

        self.dynamo_stopped = self.tested = None
        readers = {}
        for frame, _line in traceback.walk_tb(frames):
            if frame.f_globals.get("__name__") != InstructionTranslatorBase.__module__:
                continue
            variables = frame.f_locals
            reader = variables.get("self")
            if isinstance(reader, InstructionTranslatorBase):
                readers[id(reader)] = reader
            if "truth_fn" in variables:  # It reads a conditional jump.
                self.tested = node_of_variable(variables.get("value"))
        if readers:
            stack = stacks.dynamo_stack(reader.frame_summary() for reader in readers.values())
            innermost = list(readers.values())[-1]
            module = innermost_module(innermost.nn_module_stack)
            self.dynamo_stopped = Moment(stack, module, self.last_node)

    def guarded(self, shape_env: Any, expr: Any, concrete_val: Any) -> None:
        if shape_env._suppress_guards_tls():
            return
        if concrete_val is sympy.true:
            condition = expr
        elif concrete_val is sympy.false:
            condition = sympy.Not(expr)
        else:
            condition = sympy.Eq(expr, concrete_val)
        self.guards.append(Guard(condition, self.now()))

    def refused(self, error: BaseException, cond: Any, *_: Any) -> None:
        """The error has the example's sizes in place of their symbols, and its maker has both."""
        for frame in stacks.frames_in_export(sys._getframe()):
            if frame.f_code.co_name == "_make_data_dependent_error":
                cond = frame.f_locals.get("unhinted_expr", cond)
                break
        self.questions.append(self.question(cond, error))

    def question(self, expression: Any, error: BaseException | None = None) -> Question:
        moment = self.now()
        call = stacks.call_in(moment.stack)
        variables = symbolic_variables(self._variables_at(call), call.code) if call else []
        return Question(expression, moment, variables, error)

    def _variables_at(self, call: Call) -> Mapping[str, Any]:
        reader = self.dynamo.current_tx if self.dynamo else None
        while reader is not None:
            if (reader.f_code.co_filename, reader.lineno) == (call.file, call.line):
                return dict(reader.symbolic_locals)
            reader = getattr(reader, "parent", None)
        for frame in stacks.frames_in_export(sys._getframe()):
            if (frame.f_code.co_filename, frame.f_lineno) == (call.file, call.line):
                return dict(frame.f_locals)
        return {}


def innermost_module(module_stack: Mapping[str, Any] | None) -> str:
    paths = [path for path, _class in (module_stack or {}).values()]
    return paths[-1] if paths else ""


def hooks() -> list[NodeHook]:
    tracer = "torch.fx.experimental.proxy_tensor"
    return [
        NodeHook(tracer, "_ModuleStackTracer.create_node", _after(Watch.traced)),
        NodeHook(_DYNAMO, "SubgraphTracer.create_node", _after(Watch.traced_by_dynamo)),
        NodeHook(_DYNAMO, "OutputGraph.cleanup", _before(Watch.dynamo_ends)),
        # It is called for each new guard, before that narrows any range.
        NodeHook(
            _SHAPES, "ShapeEnv._check_frozen", _before(Watch.guarded), ("expr", "concrete_val")
        ),
        NodeHook(
            _SHAPES, "GuardOnDataDependentSymNode.__init__", _before(Watch.refused), ("cond",)
        ),
    ]


@untraced
def _notify(event: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    for watch in _watches.get():
        try:
            event(watch, *args, **kwargs)
        except Exception as error:  # noqa: BLE001
            for listener in THREAD.listeners.get():
                listener.report_gap("following an export", error)


def _before(event: Callable[..., None]) -> Wrap:
    def wrap(original: Function) -> Function:
        @hidden
        def hooked(*args: Any, **kwargs: Any) -> Any:
            _notify(event, *args, **kwargs)
            return original(*args, **kwargs)

        return hooked

    return wrap


def _after(event: Callable[..., None]) -> Wrap:
    """The event is given the call's result first."""
    return followed_by(partial(_notify, event))
