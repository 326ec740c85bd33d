"""The hooks on Dynamo: each frame, why it broke or recompiled, its graph and its backend."""

import inspect
import linecache
import os
import re
import sys
import traceback
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch

from graphscope.capture.frontends.compilers import Compiler, examples_of
from graphscope.capture.frontends.passes import is_users, name_of
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.programs import UNREAD, Method
from graphscope.capture.steps.tree import StepTree
from graphscope.model import ConstantKind, Remark, Source, source_in
from graphscope.model.provenance import name_in_model
from graphscope.model.step import GRAPH_BREAK, RECOMPILE, RESTART
from graphscope.model.text import shortened
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, TRACES

_ANY_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.+)_at_\d+")


@dataclass(slots=True)
class Frame:
    source: Source
    tracing_since: float


def begin_frame(tree: StepTree, call: Hooked) -> OpenCall:
    """An export uses Dynamo too, and so does an eager call of `torch.cond` and its like."""
    operators: Any = sys.modules["torch._higher_order_ops.utils"]
    if call["export"] or tree.inside_tool or getattr(operators, "_in_hop_compile", bool)():
        return tree.aside(OpenCall(opaque=True))
    model, code = _function(call["code"], call["locals"])
    name = _RESUMED.sub(r"\1, resumed", code.co_name)
    tree.model = tree.model or model or name
    file, line = code.co_filename, code.co_firstlineno
    frame = Frame(Source(file, line, linecache.getline(file, line).strip()), tree.clock)
    title = f"{name} ({os.path.basename(file)}:{line})"
    opened = OpenCall(name=title, kind="stage", apart=True, traits=call.traits, context=frame)
    opened.model, opened.source, opened.callee = model or name, frame.source, call.callee
    box, whole = call["convert_frame_box"], call["one_graph"]

    def runs_eagerly(error: BaseException) -> bool:
        errors = torch._dynamo.exc
        strict = whole or getattr(box, "error_on_graph_break", False)
        if strict or not isinstance(error, errors.Unsupported | errors.UserError):
            return False
        if not getattr(error, "logged", False):
            _remark(tree, _graph_break(error, frame))
        return True

    opened.handled = runs_eagerly
    return tree.open(opened)


def _function(code: CodeType, names: dict[str, Any]) -> tuple[str | None, CodeType]:
    """The class of the module and the code that a user would name, behind any wrapper."""
    is_wrapper = code.co_flags & _ANY_ARGUMENTS == _ANY_ARGUMENTS and code.co_argcount < 2
    wrapped = next((names[name] for name in code.co_freevars if callable(names.get(name))), None)
    held = (names.get("self"), wrapped, *(names.get("args", ())[:1] if is_wrapper else ()))
    module = next((each for each in held if isinstance(each, torch.nn.Module)), None)
    if is_wrapper:
        inner = type(wrapped).forward if isinstance(wrapped, torch.nn.Module) else wrapped
        code = getattr(inspect.unwrap(inner), "__code__", code) if inner else code
    return None if module is None else type(module).__name__, code


def _remark(tree: StepTree, remark: Remark) -> None:
    if (frame := tree.around(Frame)) and frame.index is not None:
        tree.remark(frame.index, remark)


def note_graph_break(tree: StepTree, call: Hooked) -> None:
    if (frame := tree.around(Frame)) and call["exc"] is not None:
        _remark(tree, _graph_break(call["exc"], frame.context))


def _graph_break(error: BaseException, frame: Frame) -> Remark:
    """Dynamo gives a title, an explanation, hints and then notes for its own developers."""
    text = str(getattr(error, "msg", error)).partition("Developer debug context:")[0]
    title, _, rest = text.strip().partition("\n")
    explanation, *hints = (" ".join(part.split()) for part in rest.split("Hint:"))
    explanation = explanation.removeprefix("Explanation: ")
    reason = f"{title.rstrip('.')}. {explanation}".strip()
    stack = getattr(error, "real_stack", None) or torch._guards.TracingContext.extract_stack()
    source = source_in("".join(traceback.format_list(stack))) or frame.source
    return Remark(GRAPH_BREAK, shortened(reason), source, shortened("\n".join(hints)))


def begin_recompile(tree: StepTree, call: Hooked) -> OpenCall | None:
    """There is one failed guard for each earlier version of the frame, the latest first."""
    if (frame := tree.around(Frame)) is None or call["skip_logging"]:
        return None

    def returned(failures: list[str]) -> None:
        guards = [re.sub(r"^\S+: ", "", each).partition("\n")[0] for each in failures]
        reason = guards[0].partition("  # ")[0].strip() if guards else "Dynamo gave no reason"
        source = source_in(failures[0] if failures else "") or frame.context.source
        _remark(tree, Remark(RECOMPILE, shortened(reason), source, shortened("\n".join(guards))))

    return tree.aside(OpenCall(returned=returned))


def begin_backend(tree: StepTree, call: Hooked) -> OpenCall | None:
    frame, module = tree.innermost, call["gm"]
    if frame is None or not isinstance(frame.context, Frame):
        return None
    _add_graph(tree, frame, module, call["example_inputs"])
    backend, name = _backend(call["self"].compiler_fn)
    users = is_users(backend)
    opened = call.step(name, "stage", watched=users, context=None if users else Compiler())

    def restarts(error: BaseException) -> bool:
        errors = torch._dynamo.exc
        frame.context.tracing_since = tree.clock
        if isinstance(error, errors.RestartAnalysis):
            reason = f"{name} had Dynamo trace it again ({type(error).__name__})"
            _remark(tree, Remark(RESTART, reason, frame.context.source))
        return isinstance(error, errors.RestartAnalysis | errors.SkipFrame | errors.Unsupported)

    opened.handled = restarts
    return tree.open(opened)


def _add_graph(tree: StepTree, frame: OpenCall, module: Any, inputs: list[Any]) -> None:
    """Dynamo makes the model's weights inputs, and names each by the way to it."""
    examples = examples_of(tree, module, inputs)
    for node in module.graph.find_nodes(op="placeholder"):
        way = str(getattr(getattr(node.meta.get("grapharg"), "source", None), "name", ""))
        value = examples.get(id_ := tree.lineage.id_of(node))
        kind: ConstantKind = "parameter" if isinstance(value, torch.nn.Parameter) else "buffer"
        if isinstance(value, torch.Tensor) and (kind == "parameter" or "._buffers[" in way):
            tree.reader.weights.lift(node, id_, (kind, name_in_model(way), False), value)
    method = Method(LiveGraph(module.graph, module), UNREAD)
    tree.read(method, method.live)
    frame.methods = [method]
    methods, traits = [method.inner()], (TRACES, CHANGES_IO)
    made = OpenCall(name="Dynamo", kind="stage", methods=methods, traits=traits, examples=examples)
    tree.amend(tree.insert(made, None).index, seconds=tree.clock - frame.context.tracing_since)


def _backend(backend: Any) -> tuple[Any, str]:
    """What the user gave as the backend, without torch's wrappers, and its name."""
    while inner := getattr(backend, "_torchdynamo_orig_backend", None):
        backend = inner
    given = getattr(backend, "compiler_name", "")
    backend = getattr(backend, "compiler_fn", backend)
    registered = given.isidentifier() and given != getattr(backend, "__name__", None)
    return backend, given if registered else name_of(backend)


_DYNAMO = "torch._dynamo"

HOOKS = (
    Hook(f"{_DYNAMO}.convert_frame", "_compile", begin_frame, (COMPILES_FRAME,)),
    Hook(f"{_DYNAMO}.output_graph", "OutputGraph.call_user_compiler", begin_backend),
    Hook(
        f"{_DYNAMO}.symbolic_convert",
        "InstructionTranslatorBase.log_graph_break",
        note_graph_break,
        optional=True,
    ),
    Hook(
        f"{_DYNAMO}.guards",
        "get_and_maybe_log_recompilation_reasons",
        begin_recompile,
        optional=True,
    ),
)
