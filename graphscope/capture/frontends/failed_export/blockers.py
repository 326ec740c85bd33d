"""Tells from an export's exception, and from what was noted before it, what stood in its way."""

import traceback
from collections.abc import Sequence
from types import FrameType

import torch
from torch import fx
from torch._subclasses import fake_tensor

from graphscope.capture.frontends.failed_export import stacks
from graphscope.capture.frontends.failed_export.call import ExportCall
from graphscope.capture.frontends.failed_export.graph_so_far import GraphSoFar, is_unfinished
from graphscope.capture.frontends.failed_export.sizes import examples_outside, size_blockers
from graphscope.capture.frontends.failed_export.values import question_blocker, value_blocker
from graphscope.capture.frontends.failed_export.watch import (
    Moment,
    Question,
    Watch,
    innermost_module,
)
from graphscope.model import Blocker, ModelLine
from graphscope.model.blocker import CONTENTS, NO_FAKE_KERNEL, RAISED, VALUE

READS_CONTENTS = frozenset({"numpy", "__array__", "data_ptr", "__dlpack__"})
"""The methods of a tensor that hand its memory to code outside torch."""


def blockers_of(
    errors: Sequence[BaseException], watch: Watch, call: ExportCall, graph: GraphSoFar
) -> list[Blocker]:
    """`errors` are the exception and its causes. There is always one blocker at least."""
    from torch.fx.experimental.symbolic_shapes import ConstraintViolationError

    if question := open_question(errors, watch):
        return [question_blocker(question, graph)]
    is_violation = any(isinstance(one, ConstraintViolationError) for one in errors)
    if is_violation and (outside := examples_outside(call.dimensions(), graph)):
        return outside
    needed = graph.line_at(_moment_of(errors, watch))
    if needed.source is None and graph.is_complete:
        return size_blockers(watch.guards, call, graph) or [Blocker(RAISED)]
    if watch.tested in graph.copies:
        return [value_blocker(VALUE, needed, [watch.tested], graph)]
    if (tensor := _tensor_being_read(errors, watch)) in graph.copies:
        return [value_blocker(CONTENTS, needed, [tensor], graph)]
    return [_op_blocker(errors, needed, watch.last_node, graph)]


def open_question(errors: Sequence[BaseException], watch: Watch) -> Question | None:
    """The one that ended the export. torch and the model may have caught earlier ones."""
    if not watch.questions:
        return None
    question = watch.questions[-1]
    if any(question.error is error for error in errors):
        return question
    # Dynamo raises an error of its own in its place.
    end = watch.dynamo_stopped
    if end is not None and end.last_node is question.moment.last_node:
        return (
            question if stacks.line_in(end.stack) == stacks.line_in(question.moment.stack) else None
        )
    return None


def _moment_of(errors: Sequence[BaseException], watch: Watch) -> Moment:
    """Where the model was at the earliest of the errors that passed through it."""
    modules = getattr(watch.tracer, "module_stack", None)
    module = watch.dynamo_stopped.module if watch.dynamo_stopped else innermost_module(modules)
    for error in reversed(errors):
        stack = stacks.python_stack(traceback.walk_tb(error.__traceback__))
        stack += stacks.dynamo_stack(getattr(error, "real_stack", None) or ())
        if stacks.line_in(stack):
            return Moment(stack, module, watch.last_node)
    return watch.dynamo_stopped or Moment([])


def _frames(errors: Sequence[BaseException]) -> list[FrameType]:
    return [frame for error in errors for frame, _line in traceback.walk_tb(error.__traceback__)]


def _tensor_being_read(errors: Sequence[BaseException], watch: Watch) -> fx.Node | None:
    """Without `strict`, each call of a tensor's method passes through torch's function modes."""
    for frame in _frames(errors):
        if frame.f_code.co_name != "__torch_function__":
            continue
        variables = frame.f_locals
        if getattr(variables.get("func"), "__name__", None) in READS_CONTENTS:
            return node_of_tensor(variables["args"][0], watch)
    return None


def node_of_tensor(tensor: object, watch: Watch) -> fx.Node | None:
    tracked = getattr(watch.tracer, "tensor_tracker", {}).get(tensor)
    return None if tracked is None else tracked.proxy.node


def _op_blocker(
    errors: Sequence[BaseException], needed: ModelLine, last: fx.Node | None, graph: GraphSoFar
) -> Blocker:
    if last is None or needed.node is None or not is_unfinished(last):
        return Blocker(RAISED, ModelLine(needed.source, needed.module))
    if any(isinstance(error, fake_tensor.DataDependentOutputException) for error in errors):
        return value_blocker(VALUE, needed, last.all_input_nodes, graph)
    is_unsupported = any(
        isinstance(one, fake_tensor.UnsupportedOperatorException) for one in errors
    )
    if is_unsupported or has_no_fake_kernel(last.target):
        return Blocker(NO_FAKE_KERNEL, needed)
    return Blocker(RAISED, needed)


def has_no_fake_kernel(target: object) -> bool:
    if isinstance(target, torch._ops.OpOverloadPacket):
        target = getattr(target, "default", None)
    if not isinstance(target, torch._ops.OpOverload) or torch._library.utils.is_builtin(target):
        return False
    return not torch._library.utils.has_fake_kernel(target)
