"""The hooks on Dynamo: each frame, why it broke or recompiled, its graph and its backend."""

import inspect
import linecache
import os
import re
import traceback
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch import fx

from graphscope.capture.frontends.compilers import Compiler, examples_of
from graphscope.capture.frontends.passes import is_users, name_of, pass_behind
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, import_path
from graphscope.capture.snapshot.constants import Role
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.programs import TrackedGraph
from graphscope.capture.steps.requests import HIDE, CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark, Source, source_in
from graphscope.model.provenance import name_in_model
from graphscope.model.step import GRAPH_BREAK, RECOMPILE, RESTART
from graphscope.model.text import shortened
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, TRACES

_ANY_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.+)_at_\d+")
_COMPILE_ID = re.compile(r"^\S+: ")


@dataclass(eq=False)
class Frame(Handler):
    """The compilation of one frame."""

    tree: StepTree
    source: Source
    tracing_since: float
    """The time at which Dynamo began, or began again."""

    def add_remark(self, remark: Remark) -> None:
        self.tree.draft.add_remark(self.step.index, remark)


# Frames


def begin_frame(tree: StepTree, call: HookedCall) -> Request:
    """An export uses Dynamo too, and so does an eager call of `torch.cond` and its like."""
    if call["export"] or tree.calls.inside_tool or torch._higher_order_ops.utils._in_hop_compile():
        return HIDE
    code = _users_code(call["code"], call["locals"])
    module = _module_of(call["code"], call["locals"])
    function = _RESUMED.sub(r"\1, resumed", code.co_name)
    file, line = code.co_filename, code.co_firstlineno
    frame = Frame(tree, Source(file, line, linecache.getline(file, line).strip()), tree.clock)
    return StepRequest(
        f"{function} ({os.path.basename(file)}:{line})",
        "stage",
        handler=frame,
        traits=call.traits,
        callee=call.function.callee,
        source=frame.source,
        model=function if module is None else type(module).__name__,
        own_program=True,
        is_control_flow=partial(_runs_eagerly, frame, call),
    )


def _runs_eagerly(frame: Frame, call: HookedCall, error: BaseException) -> bool:
    """Dynamo gives up on a frame by raising, and then runs it as it is, unless that is barred."""
    options = call["convert_frame_box"]
    if call["one_graph"] or (options is not None and options.error_on_graph_break):
        return False
    errors = torch._dynamo.exc
    if not isinstance(error, errors.Unsupported | errors.UserError):
        return False
    if not error.logged:
        frame.add_remark(_graph_break(error, frame))
    return True


def _is_wrapper(code: CodeType) -> bool:
    """Whether it takes only `*args` and `**kwargs`, and perhaps `self`."""
    return code.co_flags & _ANY_ARGUMENTS == _ANY_ARGUMENTS and code.co_argcount < 2


def _enclosed_callable(code: CodeType, variables: dict[str, Any]) -> Any:
    for name in code.co_freevars:
        if callable(variables.get(name)):
            return variables[name]
    return None


def _users_code(code: CodeType, variables: dict[str, Any]) -> CodeType:
    """The code that a user would name, behind any wrapper."""
    wrapped = _enclosed_callable(code, variables)
    if wrapped is None or not _is_wrapper(code):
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


# Graph breaks and recompiles


def note_graph_break(tree: StepTree, call: HookedCall) -> None:
    frame = tree.calls.around(Frame)
    if frame is not None and call["exc"] is not None:
        frame.add_remark(_graph_break(call["exc"], frame))


def _graph_break(error: BaseException, frame: Frame) -> Remark:
    """Dynamo gives a title, an explanation, hints and then notes for its own developers."""
    message = str(getattr(error, "msg", error))
    for_users, _, _ = message.partition("Developer debug context:")
    title, _, rest = for_users.strip().partition("\n")
    explanation, *hints = (" ".join(part.split()) for part in rest.split("Hint:"))
    reason = f"{title.rstrip('.')}. {explanation.removeprefix('Explanation: ')}".strip()
    stack = getattr(error, "real_stack", None) or torch._guards.TracingContext.extract_stack()
    source = source_in("".join(traceback.format_list(stack))) or frame.source
    return Remark(GRAPH_BREAK, shortened(reason), source, shortened("\n".join(hints)))


def begin_recompile(tree: StepTree, call: HookedCall) -> Request | None:
    frame = tree.calls.around(Frame)
    if frame is None or call["skip_logging"]:
        return None
    return CallRequest(_Recompile(frame))


@dataclass(eq=False)
class _Recompile(Handler):
    frame: Frame

    def returned(self, result: list[str]) -> None:
        """There is one failed guard for each earlier version of the frame, the latest first."""
        guards = [_COMPILE_ID.sub("", failure).partition("\n")[0] for failure in result]
        reason = "Dynamo gave no reason"
        source = self.frame.source
        if result:
            latest_guard, _, _comment = guards[0].partition("  # ")
            reason = latest_guard.strip()
            source = source_in(result[0]) or source
        detail = shortened("\n".join(guards))
        self.frame.add_remark(Remark(RECOMPILE, shortened(reason), source, detail))


# The graph and the backend


def begin_backend(tree: StepTree, call: HookedCall) -> Request | None:
    frame = tree.calls.directly_in(Frame)
    if frame is None:
        return None
    _add_dynamo_step(tree, frame, call["gm"], call["example_inputs"])
    backend, name = _backend_and_name(call.instance.compiler_fn)
    return call.step(
        name,
        "stage",
        callee=import_path(pass_behind(backend)),
        handler=None if is_users(backend) else Compiler(),
        shows_own_edits=is_users(backend),
        is_control_flow=partial(_returns_to_dynamo, frame, name),
    )


def _returns_to_dynamo(frame: Frame, backend: str, error: BaseException) -> bool:
    """A backend raises to have the frame traced again, or run eagerly."""
    errors = torch._dynamo.exc
    frame.tracing_since = frame.tree.clock
    if isinstance(error, errors.RestartAnalysis):
        reason = f"{backend} had Dynamo trace it again ({type(error).__name__})"
        frame.add_remark(Remark(RESTART, reason, frame.source))
    return isinstance(error, errors.RestartAnalysis | errors.SkipFrame | errors.Unsupported)


def _add_dynamo_step(tree: StepTree, frame: Frame, module: Any, inputs: list[Any]) -> None:
    """The tracing is over by the time that its graph can be seen."""
    examples = examples_of(tree, module, inputs)
    for node in module.graph.find_nodes(op="placeholder"):
        id_ = tree.lineage.id_of(node)
        if role := _role_in_model(node, examples.get(id_)):
            tree.reader.weights.lift(node, id_, role, examples[id_])
    graph = TrackedGraph(LiveGraph(module.graph, module))
    tree.tracker.read(graph, graph.live)
    frame.step.graphs = [graph]
    request = StepRequest("Dynamo", "stage", traits=(TRACES, CHANGES_IO), examples=examples)
    step = tree.add_ended_step(request, graph.for_inner_step(), before=None)
    tree.draft.amend(step.index, seconds=tree.clock - frame.tracing_since)


def _role_in_model(placeholder: fx.Node, value: object) -> Role | None:
    """Dynamo makes the model's weights inputs, and names each by the expression that reaches it."""
    source = getattr(placeholder.meta.get("grapharg"), "source", None)
    expression = str(getattr(source, "name", ""))
    if isinstance(value, torch.nn.Parameter):
        return Role("parameter", name_in_model(expression))
    if isinstance(value, torch.Tensor) and "._buffers[" in expression:
        return Role("buffer", name_in_model(expression))
    return None


def _backend_and_name(backend: Any) -> tuple[Any, str]:
    """What the user gave as the backend, without torch's wrappers, and its name."""
    while inner := getattr(backend, "_torchdynamo_orig_backend", None):
        backend = inner
    given_name = getattr(backend, "compiler_name", "")
    backend = getattr(backend, "compiler_fn", backend)
    is_registered = given_name.isidentifier() and given_name != getattr(backend, "__name__", None)
    return backend, given_name if is_registered else name_of(backend)


def hooks() -> list[AnyHook]:
    return [
        Hook(
            "torch._dynamo.convert_frame",
            "_compile",
            begin_frame,
            (COMPILES_FRAME,),
            reads=("code", "locals", "export", "one_graph", "convert_frame_box"),
        ),
        Hook(
            "torch._dynamo.output_graph",
            "OutputGraph.call_user_compiler",
            begin_backend,
            reads=("gm", "example_inputs"),
        ),
        Hook(
            "torch._dynamo.symbolic_convert",
            "InstructionTranslatorBase.log_graph_break",
            note_graph_break,
            reads=("exc",),
        ),
        Hook(
            "torch._dynamo.guards",
            "get_and_maybe_log_recompilation_reasons",
            begin_recompile,
            reads=("skip_logging",),
        ),
    ]
