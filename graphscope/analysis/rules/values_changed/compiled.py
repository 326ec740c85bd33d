"""The findings on the two ends of `torch.compile`: Dynamo's graph, and the compiled function."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.facts.compiles import GRADIENTS, OTHER_VALUES, is_of_compiler
from graphscope.analysis.facts.settled import checks_in_backend, settled, steps_of_backend
from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.rules.values_changed.words import error
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Check, Finding, Step
from graphscope.model.step import CACHE_HIT
from graphscope.model.traits import CHANGES_IO, GENERATES_KERNELS, SPLITS

_UNTRIED = "This was not tried."
_FOR_DYNAMO = f"Look for code that does otherwise while it is being compiled. {_UNTRIED}"
_FOR_KERNELS = f"Click one of its nodes to read the kernel's source. {_UNTRIED}"
_FOR_CACHE = (
    "Set torch._inductor.config.fx_graph_cache = False and record again, to see the passes and the "
    f"kernels. If the fault then goes, delete Inductor's cache. {_UNTRIED}"
)
_FOR_SIZES = f"Record a first call with those inputs, so that the passes run on them. {_UNTRIED}"
_FOR_VALUES = (
    f"Call the compiled and the eager function on a second input, and compare them. {_UNTRIED}"
)
_FOR_GRADIENT = (
    "Make the backend with aot_autograd. If it is meant for inference alone, call the function "
    f"under torch.no_grad(). {_UNTRIED}"
)
_FOR_BACKEND = (
    f"Call the compiled and the eager function on one input, and compare them. {_UNTRIED}"
)


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    for check in settled(timeline, checks):
        is_wrong_end = check.kind in ("eager", "final") and check.outcome == "differs"
        if not is_wrong_end or check.secondary or not is_of_compiler(timeline, check.step):
            continue
        if check.kind == "eager":
            yield _of_dynamo(check)
        elif GENERATES_KERNELS in timeline.traits(check.step):
            yield _of_kernels(timeline, check)
        else:
            yield _Backend(timeline, check.step, checks).finding(check)


def _of_dynamo(check: Check) -> Finding:
    message = f"What Dynamo traced disagrees with the eager code: {check.description}."
    return replace(error(check.step, check.nodes, message), advice=_FOR_DYNAMO)


def _of_kernels(timeline: Timeline, check: Check) -> Finding:
    culprit = who(timeline, timeline.steps[check.step])
    seen = f"made code that disagrees with its graph{_on(check)}: {check.detail}."
    message = f"{culprit} {seen} {check.node_detail}"
    return replace(error(check.step, check.nodes, message), advice=_FOR_KERNELS)


class _Backend:
    """A backend whose function is wrong, with the steps inside it and their checks."""

    def __init__(self, timeline: Timeline, index: int, checks: Sequence[Check]) -> None:
        self._timeline = timeline
        self._step = timeline.steps[index]
        self._steps = steps_of_backend(timeline, index)
        self._checks = checks_in_backend(timeline, index, checks)

    def finding(self, check: Check) -> Finding:
        """No single step was seen to go wrong, so the fault is put on the span that holds it."""
        if check.refused and check.part == GRADIENTS and not _on(check):
            return self._without_gradients(check)
        seen = f"disagrees with the eager one{_on(check)}: {check.detail}."
        if check.refused:
            seen = f"gives no result{_on(check)}, where the eager one does: {check.detail}."
        advice = _advice(check)
        hits = [step for step in self._steps if _is_cache_hit(step)]
        split = next((step for step in self._steps if _is_split(step)), None)
        if hits:
            step, advice = hits[-1] if check.part == GRADIENTS else hits[0], _FOR_CACHE
            message = f"The compiled function came from the cache, and {seen}"
        elif check.part == GRADIENTS and split is not None:
            step = self._of_backward(split)
            message = f"Only the gradients are wrong after {who(self._timeline, step)}."
            message += f" The compiled function {seen}"
        else:
            step = self._step
            message = f"{who(self._timeline, step)} returned a function that {seen}"
            message += self._unchecked_steps()
        return replace(error(step.index, self._nodes(step, check), message), advice=advice)

    def _without_gradients(self, check: Check) -> Finding:
        step = self._step
        message = (
            f"{who(self._timeline, step)} returned a function that loses all gradients: "
            "none of its results requires one, though the eager results do."
        )
        return replace(error(step.index, self._nodes(step, check), message), advice=_FOR_GRADIENT)

    def _of_backward(self, split: Step) -> Step:
        """The split, unless that was right and a compiler came after whose code is unknown."""
        is_right = any(c.step == split.index and c.outcome == "same" for c in self._checks)
        later = [step for step in self._steps if step.index > split.index]
        later = [step for step in later if step.method == "backward" and step.kind == "pass"]
        is_unknown = later and not any(GENERATES_KERNELS in step.traits for step in later)
        return later[0] if is_right and is_unknown else split

    def _unchecked_steps(self) -> str:
        unchecked = (check.step for check in self._checks if check.outcome == "not checked")
        names = list(dict.fromkeys(self._timeline.steps[index].name for index in unchecked))
        return f" Inside it, {listed(names)} could not be checked." if names else ""

    def _nodes(self, step: Step, check: Check) -> tuple[str, ...]:
        """What became of `check.first`, the node of Dynamo's graph that gives the wrong value."""
        if check.first is None or step.after is None:
            return ()
        first = set(ids_of(self._step.before, (check.first,)))
        made = []
        for prefix, level in step.after.graphs():
            for id_, name in names_by_id(level).items():
                if origins((id_,), self._timeline.lineage, first):
                    made.append(prefix + name)
            if made:
                break
        return tuple(made[-1:])


def _advice(check: Check) -> str:
    if check.inputs == OTHER_VALUES:
        return _FOR_VALUES
    return _FOR_SIZES if _on(check) else _FOR_BACKEND


def _is_cache_hit(step: Step) -> bool:
    return any(remark.topic == CACHE_HIT for remark in step.remarks)


def _is_split(step: Step) -> bool:
    return step.kind == "round" and SPLITS in step.traits and CHANGES_IO in step.traits


def _on(check: Check) -> str:
    return "" if check.inputs in ("", "the example") else f" on {check.inputs}"
