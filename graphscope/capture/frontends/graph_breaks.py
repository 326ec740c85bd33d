"""Notes each graph break on its frame: the model's line, Dynamo's reason and its hints."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch

from graphscope.capture.frontends.frames import Frame
from graphscope.capture.hooks.hook import Hook, HookedCall
from graphscope.capture.snapshot.sources import calls_of, printed_stack
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark
from graphscope.model.step import GRAPH_BREAK
from graphscope.model.text import shortened

_SKIPS_ALL = "Dynamo skips this frame, so its own code runs eagerly."
_SKIPS_THE_REST = "Dynamo cannot resume here, so the rest of this frame runs eagerly."


class _Explanation(NamedTuple):
    reason: str
    hints: tuple[str, ...]


@dataclass
class _Explanations:
    """Dynamo's exceptions keep only the message that was made of these."""

    by_message: dict[str, _Explanation] = field(default_factory=dict)


def begin_message(tree: StepTree, call: HookedCall) -> Request | None:
    if tree.calls.around(Frame) is None:
        return None
    reason = f"{call['gb_type'].rstrip('.')}. {_first_paragraph(call['explanation'])}"
    hints = tuple(shortened(hint.strip()) for hint in call["hints"])
    return CallRequest(_Message(tree.state(_Explanations), _Explanation(reason.strip(), hints)))


@dataclass(eq=False)
class _Message(Handler):
    explanations: _Explanations
    explanation: _Explanation

    def returned(self, result: str) -> None:
        self.explanations.by_message[result] = self.explanation


def note_graph_break(tree: StepTree, call: HookedCall) -> None:
    frame = tree.calls.around(Frame)
    if frame is not None and call["exc"] is not None:
        frame.add_remark(_graph_break(call["exc"], frame))


def note_no_resume(tree: StepTree, call: HookedCall) -> None:
    """Dynamo has traced the frame again, and stops at the last safe place before the break."""
    if frame := tree.calls.around(Frame):
        _note_effect(frame, _SKIPS_THE_REST)


def runs_eagerly(frame: Frame, call: HookedCall, error: BaseException) -> bool:
    """Dynamo gives up on a frame by raising, and then runs it as it is, unless that is barred."""
    options = call["convert_frame_box"]
    if call["one_graph"] or (options is not None and options.error_on_graph_break):
        return False
    errors = torch._dynamo.exc
    if not isinstance(error, errors.Unsupported | errors.UserError):
        return False
    if not error.logged:
        frame.add_remark(_graph_break(error, frame))
    _note_effect(frame, _SKIPS_ALL)
    return True


def _note_effect(frame: Frame, effect: str) -> None:
    """It is that of the frame's last break."""
    remarks = frame.tree.draft.steps[frame.step.index].remarks
    breaks = [remark for remark in remarks if remark.topic == GRAPH_BREAK]
    if breaks:
        others = (remark for remark in remarks if remark is not breaks[-1])
        last = replace(breaks[-1], effect=effect)
        frame.tree.draft.amend(frame.step.index, remarks=(*others, last))


def _graph_break(error: BaseException, frame: Frame) -> Remark:
    message = str(getattr(error, "msg", error))
    reason, hints = _explanation_of(message, frame.tree.state(_Explanations))
    stack = getattr(error, "real_stack", None) or torch._guards.TracingContext.extract_stack()
    calls = calls_of(stack)
    dump = shortened(f"{message}\n\n{printed_stack(calls)}".strip())
    return Remark(GRAPH_BREAK, shortened(reason), frame.line_for(calls), hints=hints, dump=dump)


def _explanation_of(message: str, explanations: _Explanations) -> _Explanation:
    """One break may lead to another, as in a loop. Their messages are joined, the cause first."""
    parts = sorted((part for part in explanations.by_message if part in message), key=message.index)
    if not parts:
        return _Explanation(_first_paragraph(message), ())
    chain = [explanations.by_message[part] for part in parts]
    hints = dict.fromkeys(hint for link in chain for hint in link.hints)
    return _Explanation(chain[0].reason, tuple(hints))


def _first_paragraph(text: str) -> str:
    paragraph, _, _ = text.strip().partition("\n\n")
    return " ".join(paragraph.split())


def hooks() -> list[Hook]:
    tracer = "torch._dynamo.symbolic_convert"
    return [
        Hook(
            "torch._dynamo.exc",
            "format_graph_break_message",
            begin_message,
            reads=("gb_type", "explanation", "hints"),
        ),
        Hook(tracer, "InstructionTranslatorBase.log_graph_break", note_graph_break, reads=("exc",)),
        Hook(tracer, "InstructionTranslatorBase.step_graph_break", note_no_resume),
    ]
