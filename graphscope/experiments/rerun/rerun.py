"""Records one call of a pass alone, on a fresh copy of what it was given."""

from dataclasses import dataclass, replace
from typing import Any

from torch import fx

from graphscope.capture.hooks.hook import Hook, HookedCall, HookedFunction
from graphscope.capture.hooks.listeners import Listening, run_suspended
from graphscope.capture.recorder import Recorder
from graphscope.capture.snapshot.targets import live_graph_of, target_of
from graphscope.capture.steps.requests import CalleeId, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.experiments.copier import Copier
from graphscope.experiments.rerun.keeper import Keeper
from graphscope.experiments.rerun.kept import KeptStep, program_around
from graphscope.experiments.rerun.new_pass import with_new_pass
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.stored_weights import StoredWeights
from graphscope.model import Check, Recording
from graphscope.verify import instruments

_UNCHANGED = "the graph is unchanged, so it was not run"


@dataclass(frozen=True, slots=True)
class Rerun:
    recording: Recording
    """The pass is its first step."""
    error: Exception | None
    """What the pass raised."""
    kept: KeptStep | None


def rerun(
    call: PassCall,
    new_pass: Any = None,
    *,
    verify: bool = True,
    keep: bool = False,
    as_program: bool = False,
) -> Rerun:
    """`call` is left as it is. With `keep`, the new step can be rerun in its turn.

    With `as_program`, a pass on a bare graph is shown with a program built around that graph on
    both sides, so that the rules on signatures and writes apply.
    """
    weights = StoredWeights()
    own = call.copy(Copier(weights.writable))
    if new_pass is not None:
        own = with_new_pass(own, new_pass)
    own.require_function()
    untouched = own.copy(Copier(weights.of)) if keep and as_program else None
    batches = own.other_inputs if verify and own.other_inputs else None
    reruns: list[Rerun] = []

    def record() -> None:
        chosen = instruments(verify, data=batches, first_inputs=own.inputs)
        keeper = Keeper({0}, chosen, weights) if keep else None
        recorder = Recorder([*chosen, keeper] if keeper else chosen)
        error = own.context.run(lambda: _recorded(own, recorder, as_program))
        recording = _with_verdict(recorder.recording()) if verify else recorder.recording()
        kept = keeper.steps.get(0) if keeper else None
        if kept is not None and untouched is not None:
            kept = replace(kept, call=untouched)
        reruns.append(Rerun(recording, error, kept))

    # A recording that is running must not take this for a part of the user's lowering.
    run_suspended(record)
    return reruns[0]


def _recorded(call: PassCall, recorder: Recorder, as_program: bool) -> Exception | None:
    function = call.require_function()
    try:
        with recorder:
            if call.kind != "pass":
                function(*call.args, **call.kwargs)
                return None
            target = _as_program(call, call.target) if as_program else call.target
            with Listening(_as_step(call, target)) as listening:
                result = function(*call.args, **call.kwargs)
                listening.result = _as_program(call, result) if as_program else result
    except Exception as error:
        if not recorder.recording().steps:
            raise
        return error
    return None


def _as_program(call: PassCall, result: Any) -> Any:
    """A pass that returns no graph has edited the one that it was given."""
    live = live_graph_of(target_of(result)) or call.live
    if live.program or call.program is None or not isinstance(live.module, fx.GraphModule):
        return live.target
    return program_around(live.module, call.program)


def _as_step(call: PassCall, target: Any) -> HookedCall:
    """Many passes are hooked only through the tool that calls them, so the step is made here."""

    def begin(tree: StepTree, hooked: HookedCall) -> StepRequest:
        callee_id = CalleeId(id(call.pass_))
        return hooked.step(
            call.name, "pass", target=target, weights=call.program, callee_id=callee_id
        )

    hook = Hook("", call.name, begin, call.traits)
    function = HookedFunction(hook, call.name, call.callee, original=call.function)
    return HookedCall(function, call.args, call.kwargs)


def _with_verdict(recording: Recording) -> Recording:
    """A step that changes nothing gets no check in a lowering. Here that is the answer."""
    if not recording.steps or recording.internal_errors:
        return recording
    step = recording.steps[0]
    is_checked = any(check.step == 0 and check.kind == "values" for check in recording.checks)
    if is_checked or step.before is not step.after or step.error:
        return recording
    return replace(recording, checks=(Check(0, "values", "same", _UNCHANGED), *recording.checks))
