"""The hooks on Dynamo: each frame, its graph and its backend."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import fx

from graphscope.capture.frontends import graph_breaks, recompiles
from graphscope.capture.frontends.compilers import Compiler, examples_of
from graphscope.capture.frontends.frames import Frame
from graphscope.capture.frontends.passes import is_users, name_of, pass_behind
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, import_path
from graphscope.capture.hooks.install import follow, follow_method
from graphscope.capture.snapshot.constants import Role
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.cpu_clock import CPU_CLOCK
from graphscope.capture.steps.programs import TrackedGraph
from graphscope.capture.steps.requests import HIDE, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark
from graphscope.model.provenance import name_in_model
from graphscope.model.step import RESTART
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, TRACES

_EAGER_CALL = ("code", "globals", "locals", "closure")
"""What an instrument needs to make a frame's call without Dynamo."""

# Frames


def begin_frame(tree: StepTree, call: HookedCall) -> Request:
    """An export uses Dynamo too, and so does an eager call of `torch.cond` and its like."""
    if call["export"] or tree.calls.inside_tool or torch._higher_order_ops.utils._in_hop_compile():
        return HIDE
    frame = Frame(tree, call["code"], call["locals"])
    runs_eagerly = partial(graph_breaks.runs_eagerly, frame, call)
    eager_call = {name: call[name] for name in _EAGER_CALL}
    return _request_frame(frame, call, is_control_flow=runs_eagerly, kwargs=eager_call)


class _FrameAheadOfTime(Frame):
    """`aot_compile` has Dynamo give its graph to a stand-in, and then calls the backend itself."""

    backend: Any


def begin_frame_ahead_of_time(tree: StepTree, call: HookedCall) -> Request:
    if tree.calls.inside_tool:
        return HIDE
    function, owner = torch._dynamo.convert_frame.get_traced_fn(call["model"])
    args, _kwargs = call["example_inputs"]
    variables = {**inspect.getclosurevars(function).nonlocals, "self": owner, "args": args}
    frame = _FrameAheadOfTime(tree, function.__code__, variables)
    frame.backend = call["backend"]
    if inspect.isroutine(frame.backend):
        follow(frame.backend, begin_backend_ahead_of_time, name_of(frame.backend))
    else:
        follow_method(type(frame.backend), "__call__", begin_backend_ahead_of_time)
    return _request_frame(frame, call)


def _request_frame(frame: Frame, call: HookedCall, **fields: Any) -> StepRequest:
    return StepRequest(
        frame.name,
        "stage",
        handler=frame,
        traits=call.traits,
        callee=call.function.callee,
        source=frame.source,
        model=frame.model,
        own_program=True,
        **fields,
    )


# The graph and the backend


def begin_backend(tree: StepTree, call: HookedCall) -> Request | None:
    frame = tree.calls.directly_in(Frame)
    if frame is None:
        return None
    _add_dynamo_step(tree, frame, call["gm"], call["example_inputs"])
    if isinstance(frame, _FrameAheadOfTime):
        return None
    return _request_backend(frame, call, call.instance.compiler_fn)


def begin_backend_ahead_of_time(tree: StepTree, call: HookedCall) -> Request | None:
    frame = tree.calls.directly_in(_FrameAheadOfTime)
    return None if frame is None else _request_backend(frame, call, frame.backend)


def _request_backend(frame: Frame, call: HookedCall, wrapped_backend: Any) -> StepRequest:
    backend, name = _backend_and_name(wrapped_backend)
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
    frame.cpu_at_begin = CPU_CLOCK.now()
    if isinstance(error, errors.RestartAnalysis):
        reason = f"{backend} had Dynamo trace it again ({type(error).__name__})"
        frame.add_remark(Remark(RESTART, reason, frame.source))
    return isinstance(error, errors.RestartAnalysis | errors.SkipFrame | errors.Unsupported)


def _add_dynamo_step(tree: StepTree, frame: Frame, module: Any, inputs: list[Any]) -> None:
    """The tracing is over by the time that its graph can be seen."""
    examples = examples_of(tree, module, inputs)
    weights = frame.weights()
    for node in module.graph.find_nodes(op="placeholder"):
        id_ = tree.lineage.id_of(node)
        value = examples.get(id_)
        if role := weights.get(id(value)) or _role_in_model(node, value):
            tree.reader.weights.lift(node, id_, role, value)
    graph = TrackedGraph(LiveGraph(module.graph, module))
    tree.tracker.read(graph, graph.live)
    frame.step.graphs = [graph]
    request = StepRequest("Dynamo", "stage", traits=(TRACES, CHANGES_IO), examples=examples)
    step = tree.add_ended_step(request, graph.for_inner_step(), before=None)
    cpu_seconds = CPU_CLOCK.now() - frame.cpu_at_begin
    tree.draft.amend(step.index, seconds=tree.clock - frame.tracing_since, cpu_seconds=cpu_seconds)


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
            reads=(*_EAGER_CALL, "export", "one_graph", "convert_frame_box"),
        ),
        Hook(
            "torch._dynamo.output_graph",
            "OutputGraph.call_user_compiler",
            begin_backend,
            reads=("gm", "example_inputs"),
        ),
        Hook(
            "torch._dynamo.aot_compile",
            "aot_compile_fullgraph",
            begin_frame_ahead_of_time,
            (COMPILES_FRAME,),
            reads=("model", "example_inputs", "backend"),
        ),
        *graph_breaks.hooks(),
        *recompiles.hooks(),
    ]
