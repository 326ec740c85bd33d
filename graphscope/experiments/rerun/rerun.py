"""Records one call of a pass alone, on a fresh copy of what it was given."""

from dataclasses import dataclass
from typing import Any

from graphscope.capture.hooks.hook import Hook, HookedCall, HookedFunction
from graphscope.capture.hooks.listeners import Listening, run_suspended
from graphscope.capture.recorder import Recorder
from graphscope.capture.steps.instrument import Instrument
from graphscope.capture.steps.requests import CalleeId, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.experiments.copier import Copier
from graphscope.experiments.rerun.keeper import Keeper
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.new_pass import with_new_pass
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.stored_weights import StoredWeights
from graphscope.model import Recording
from graphscope.verify import instruments


@dataclass(frozen=True, slots=True)
class Rerun:
    recording: Recording
    """The pass is its first step."""
    error: Exception | None
    """What the pass raised."""
    kept: dict[int, KeptStep]


def rerun(
    call: PassCall, new_pass: Any = None, *, verify: bool = True, keep: bool = False
) -> Rerun:
    """`call` is left as it is. With `keep`, the new step can be rerun in its turn."""
    weights = StoredWeights()
    own = call.copy(Copier(weights.writable))
    if new_pass is not None:
        own = with_new_pass(own, new_pass)
    own.require_function()
    reruns: list[Rerun] = []

    def record() -> None:
        chosen: list[Instrument] = instruments(verify, first_inputs=own.inputs)
        keeper = Keeper({0}, chosen, weights) if keep else None
        recorder = Recorder([*chosen, keeper] if keeper else chosen)
        error = own.context.run(lambda: _recorded(own, recorder))
        reruns.append(Rerun(recorder.recording(), error, keeper.steps if keeper else {}))

    # A recording that is running must not take this for a part of the user's lowering.
    run_suspended(record)
    return reruns[0]


def _recorded(call: PassCall, recorder: Recorder) -> Exception | None:
    function = call.require_function()
    try:
        with recorder:
            if call.kind == "pass":
                with Listening(_as_step(call)) as listening:
                    listening.result = function(*call.args, **call.kwargs)
            else:
                function(*call.args, **call.kwargs)
    except Exception as error:
        if not recorder.recording().steps:
            raise
        return error
    return None


def _as_step(call: PassCall) -> HookedCall:
    """Many passes are hooked only through the tool that calls them, so the step is made here."""

    def begin(tree: StepTree, hooked: HookedCall) -> StepRequest:
        return hooked.step(
            call.name,
            "pass",
            target=call.target,
            weights=call.program,
            callee_id=CalleeId(id(call.pass_)),
        )

    hook = Hook("", call.name, begin, call.traits)
    function = HookedFunction(hook, call.name, call.callee, original=call.function)
    return HookedCall(function, call.args, call.kwargs)
